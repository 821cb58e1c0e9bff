"""Training on several threads."""

import numpy as np
import pytest
from conftest import made_up
from hypothesis import given
from hypothesis import strategies as st

import bkit
from bkit.models.additive import layout
from bkit.models.additive.threads import merge


@given(st.integers(0, 99), st.integers(2, 8), st.floats(1e-4, 1))
def test_a_merge_follows_its_equation(seed, threads, pace):
    rng = np.random.default_rng(seed)
    x, copies = rng.random((6, 3), np.float32), rng.random((threads, 6, 3), np.float32)
    visits, expected = 10 ** rng.uniform(-1, 4, 6), x.copy()
    weight = (1 - np.exp(-pace * visits)) / (threads * (1 - np.exp(-pace * visits / threads)))
    expected[1:5] += (weight[:, None] * (copies - x).sum(axis=0))[1:5]
    merge(x, copies, pace, visits, 1, 5)
    np.testing.assert_allclose(x, expected, atol=1e-5)
    assert (copies[:, 1:5] == x[1:5]).all()


@pytest.mark.slow
@pytest.mark.parametrize("model", [bkit.svd(16), bkit.svdpp3(16)], ids=["SVD", "SVD++(3)"])
def test_threads_agree_with_one(model):
    train, test = bkit.simulate(1_000_000).random_split(0.3)
    one, two, many = (model.fit(train, threads=n).rmse(test) for n in (1, 2, 64))
    assert two != one
    assert two == pytest.approx(one, abs=0.001)
    assert many == pytest.approx(one, abs=0.003)


@pytest.mark.parametrize(
    "model", [bkit.svdpp3(4), bkit.asymmetric_svd(4) + bkit.GlobalNgbr(5, decay=True, sigmoid=True)]
)
def test_a_large_set_gets_two_threads_and_the_same_digits_on_any_machine(model, split, monkeypatch):
    def predictions(**threads):
        return model.fit(split, **threads).predict(split.qualifying)

    monkeypatch.setattr(layout, "THREADED", 0)
    two = predictions(threads=2)
    assert (predictions() != two).any()
    monkeypatch.setattr(layout, "LARGE", 0)
    for cores in (1, 5):
        monkeypatch.setattr(bkit.support.parallel, "cores", lambda cores=cores: cores)
        np.testing.assert_array_equal(predictions(), two)


def test_weights_between_all_films_get_threads_only_when_asked(split, monkeypatch):
    model = bkit.baseline() + bkit.GlobalNgbr()
    one = model.fit(split).rmse(split.test)
    monkeypatch.setattr(layout, "THREADED", 0)
    monkeypatch.setattr(layout, "LARGE", 0)
    assert model.fit(split).rmse(split.test) == one
    assert 0 < abs(model.fit(split, threads=2).rmse(split.test) - one) < 0.01


def test_a_small_set_keeps_to_one_thread(bundled):
    one, two = (bkit.svd(16).fit(bundled, threads=n).predict(bundled) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_a_thread_may_get_no_users(monkeypatch):
    monkeypatch.setattr(layout, "THREADED", 0)
    few = bkit.load(made_up(n_users=5, n_items=200))
    one, eight = (bkit.svd(4).fit(few, threads=n).rmse(few) for n in (1, 8))
    assert eight == pytest.approx(one, abs=0.1)
