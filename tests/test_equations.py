import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from bkit.models.least_squares.equations import Equations
from bkit.ratings.sparse import Lists
from bkit.support.arrays import offsets, single


def made_up(seed, f, sizes=(0, 1, 3, 9, 40)):
    rng, n = np.random.default_rng(seed), sum(sizes)
    side = Lists(
        offsets(sizes), rng.integers(30, size=n, dtype=np.int32), single(rng.normal(size=n))
    )
    v, offset = rng.normal(size=(30, f)), rng.normal(size=30)
    return Equations(side, v, rng.uniform(1, 3, f), 0.1, offset, rng.uniform(0, 2, n))


def plainly(eq):
    """Each owner's A and b."""
    for low, high in zip(eq.side.start, eq.side.start[1:], strict=False):
        j, w = eq.side.member[low:high], eq.weight[low:high]
        penalty = eq.ridge + (high - low) * eq.growth
        b = eq.v[j].T @ (w * (eq.side.value[low:high] - eq.offset[j]))
        yield eq.v[j].T * w @ eq.v[j] + np.diag(penalty), b


@given(st.integers(0, 99), st.integers(1, 20))
def test_both_solvers_satisfy_the_normal_equations(seed, f):
    eq = made_up(seed, f)
    expected = [np.linalg.solve(a, b) for a, b in plainly(eq)]
    np.testing.assert_allclose(eq.solve(), expected, atol=1e-4)
    x = np.ones((5, f), np.float32)
    eq.descend(x, sweeps=500)
    np.testing.assert_allclose(x, eq.solve(), atol=1e-3)


@pytest.mark.parametrize("lasso", [0, 0.7])
def test_a_floor_gives_non_negative_least_squares(lasso):
    eq, x = made_up(0, 6), np.ones((5, 6), np.float32)
    eq.descend(x, sweeps=300, floor=0, lasso=lasso)
    for found, (a, b) in zip(x, plainly(eq), strict=True):
        root = np.linalg.cholesky(a)
        np.testing.assert_allclose(
            found, nnls(root.T, np.linalg.solve(root, b - lasso))[0], atol=1e-4
        )


def test_lists_multiply_like_a_matrix():
    eq, dense = made_up(0, 4), np.zeros((5, 30))
    np.add.at(dense, (np.repeat(range(5), np.diff(eq.side.start)), eq.side.member), eq.side.value)
    np.testing.assert_allclose(eq.side.times(eq.v), dense @ eq.v, atol=1e-4)
    with pytest.raises(IndexError, match="members"):
        eq.side.times(eq.v[:3])
