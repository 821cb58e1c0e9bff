"""Sixteen float32 factors as one number, so that a plain loop uses whole vector registers.

numba's own vectoriser pays off only from 64 factors, and gives up on a loop that updates several
arrays. LLVM maps this type to whatever registers the processor has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # callers do not pass its first argument
LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A scalar, repeated in every lane."""
    if isinstance(kind, Lanes):
        return value
    index, scalar = ir.IntType(32), context.cast(builder, value, kind, types.float32)
    one = builder.insert_element(_VECTOR(None), scalar, index(0))
    return builder.shuffle_vector(one, one, ir.VectorType(index, LANES)(None))


def _define(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            x, y = (_widen(context, builder, *pair) for pair in zip(args, (a, b), strict=True))
            return getattr(builder, instruction)(x, y, flags=["contract", "nsz"])

        return Lanes()(a, b), generate

    def choose(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202  (numba compares them)
        return (lambda a, b: apply(a, b)) if Lanes() in (a, b) else None

    for op in operators:  # LLVM inlines it; numba's inliner would drop stores to a `lanes` view
        overload(op, jit_options={"forceinline": True})(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul)


@intrinsic
def lanes(_: Any, matrix: Any) -> Any:
    """The same float32 matrix with 16 columns to an element."""
    kind = types.Array(Lanes(), 2, "C", aligned=False)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        from numba.np.arrayobj import populate_array  # slow to import

        old = context.make_array(matrix)(context, builder, args[0])
        rows, columns = (builder.extract_value(old.shape, axis) for axis in (0, 1))
        size, new = rows.type(4 * LANES), context.make_array(kind)(context, builder)
        populate_array(
            new,
            data=builder.bitcast(old.data, new.data.type),
            shape=[rows, builder.udiv(columns, rows.type(LANES))],
            strides=[builder.extract_value(old.strides, 0), size],
            itemsize=size,
            meminfo=None,
        )
        return new._getvalue()

    return kind(matrix), generate


@intrinsic
def zero(_: Any) -> Any:
    return Lanes()(), lambda *_: _VECTOR(None)


@intrinsic
def nonzero(_: Any, x: Any) -> Any:
    """1 in each lane that is not 0."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.uitofp(builder.fcmp_unordered("!=", args[0], _VECTOR(None)), _VECTOR)

    return x(x), generate


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        add = builder.module.declare_intrinsic("llvm.vector.reduce.fadd.v16f32", fnty=kind)
        return builder.call(add, [ir.FloatType()(-0.0), args[0]], fastmath=["reassoc"])

    return types.float32(x), generate


@intrinsic
def fetch(_: Any, row: Any) -> Any:
    """Start bringing a row of 4-byte numbers into the cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, flag = context.make_array(row)(context, builder, args[0]), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        size = array.nitems
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(LANES)) as (k, _):
            line = builder.bitcast(builder.gep(array.data, [k]), cgutils.voidptr_t)
            builder.call(prefetch, [line, flag(0), flag(3), flag(1)])  # to read, to keep, data

    return types.void(row), generate


@intrinsic
def add_four(_: Any, array: Any, n: Any, x: Any, y: Any) -> Any:
    """array[n] += x * y for rows of four, as one vector instruction, which numba will not find."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        four = ir.VectorType(ir.FloatType(), 4)
        x = y = ir.Constant(four, None)
        for k in range(4):
            x = builder.insert_element(x, builder.extract_value(args[2], k), ir.IntType(32)(k))
            y = builder.insert_element(y, builder.extract_value(args[3], k), ir.IntType(32)(k))
        first = context.make_array(signature.args[0])(context, builder, args[0]).data
        row = builder.gep(builder.bitcast(first, four.as_pointer()), [args[1]])
        builder.store(builder.fadd(builder.load(row, align=4), builder.fmul(x, y)), row, align=4)

    return types.void(array, n, x, y), generate


@intrinsic
def zero_like(_: Any, array: Any) -> Any:
    """A zero of the array's own kind. A float's is -0, as adding that costs no instruction."""
    value = None if isinstance(array.dtype, Lanes | types.Integer) else -0.0
    return array.dtype(array), lambda context, *_: context.get_value_type(array.dtype)(value)


@intrinsic
def only(_: Any, arrays: Any, bits: Any) -> Any:
    """A tuple of arrays, without rows where `bits` has a 0. The compiler then drops their code."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result, bit = args[0], args[1].type
        for n, kind in enumerate(arrays):
            array = context.make_array(kind)(context, builder, builder.extract_value(result, n))
            rows = builder.mul(
                builder.extract_value(array.shape, 0),
                builder.and_(builder.lshr(args[1], bit(n)), bit(1)),
            )
            array.shape = builder.insert_value(array.shape, rows, 0)
            result = builder.insert_value(result, array._getvalue(), n)
        return result

    return arrays(arrays, types.int64), generate
