"""Compiling with numba, and keeping the compiled code on disk without ever mixing it up.

numba's cache watches only a kernel's own file, and lists all its variants in one unlocked index.
Here a kernel's name covers all that is compiled into it, and each signature has its own index.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile

F = TypeVar("F", bound=Callable[..., Any])

# These two fastmath flags let sums vectorise; the others would hide NaN and infinity.
_njit: Any = partial(numba.njit, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


def kernel(function: F, **options: Any) -> F:
    """Compile on first use. The values that `function` closes over make a variant of it."""
    variant = [cell.cell_contents for cell in function.__closure__ or ()]
    code = _fingerprint(__name__), _fingerprint(function.__module__)
    function.__qualname__ = f"{function.__name__}_{_digest(code, variant, options)}"
    compiled = _njit(**options)(function)
    with suppress(RuntimeError, AttributeError):  # nowhere to write, or compiling is turned off
        compiled._cache = _Cache(compiled.py_func)
    return compiled


def inlined(function: F) -> F:
    """A helper that costs its kernel no call. It cannot allocate, so it counts no references."""
    return _njit(_nrt=False, forceinline=True, no_cpython_wrapper=True)(function)


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            self._turn_to(signature, context.codegen())
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk only costs the next process a compilation
            self._turn_to(signature, compiled.codegen)
            super().save_overload(signature, compiled)

    def _turn_to(self, signature: Any, codegen: Any) -> None:
        name = f"{self._impl.filename_base}-{_digest(signature, codegen.magic_tuple())}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, source_stamp=0)


@cache
def _fingerprint(name: str) -> str:
    """Of a module's source, of the constants that it imports, and of the compiled code likewise."""
    module = sys.modules[name]
    parts: list[Any] = [Path(module.__file__ or "").read_bytes()]
    for value in list(vars(module).values()):
        if isinstance(value, int | float | np.number | np.ndarray):
            parts.append(np.asarray(value).tolist())
        elif (home := _home(value)).partition(".")[0] == name.partition(".")[0] and home != name:
            parts.append(_fingerprint(home))
    return _digest(*parts)


def _home(value: Any) -> str:
    """The module behind something that numba would compile into a kernel, or else nothing."""
    if isinstance(value, ModuleType):
        return value.__name__ if any(map(_is_compiled, vars(value).values())) else ""
    named_tuple = isinstance(value, type) and issubclass(value, tuple)
    return value.__module__ if named_tuple or _is_compiled(value) else ""


def _is_compiled(value: Any) -> bool:
    return type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__")


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
