import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bkit
from bkit.models.bayesian.gibbs import PRIOR, Coefficients, Noise, State, Vectors

CONTRACT = [bkit.bayesian(3, 30), bkit.bayesian(16, 30, 8, flipped=False, personal_noise=False)]


def problem(f, seed, n_users=4, n_items=6):
    """Users' vectors under fixed films, with the state and the (u, i, v) that they fit."""
    rng = np.random.default_rng(seed)
    u, i = np.array(np.nonzero(rng.random((n_users, n_items)) < 0.7), np.int32)
    side = Vectors(u, i, n_users, f, fixed=1)
    side.add_implicit(u, i, n_items)
    side.lam[:], side.lam_y[:] = rng.uniform(1, 4, (2, len(side.lam)))
    v = np.zeros((n_items, side.x.shape[1]), np.float32)
    v[:, 0], v[:, 2 : f + 2] = 1, rng.normal(0, 0.7, (n_items, f))
    e, tau = np.float32([rng.normal(size=len(u)), rng.uniform(0.5, 2, len(u))])
    return side, State(e, tau, rng), u, i, v


def implicit_matrix(u, i, shape):
    rated = np.zeros(shape)
    rated[u, i] = 1
    return rated / np.sqrt(rated.sum(axis=1, keepdims=True).clip(1))


@given(st.integers(1, 35), st.integers(0, 99))
def test_a_sweep_keeps_the_errors_and_the_prior_mean_current(f, seed):
    side, state, u, i, v = problem(f, seed)
    r = state.e.copy()
    for _ in range(3):
        side.draw(state, v)
    np.testing.assert_allclose(state.e, r - (side.x[u] * v[i]).sum(axis=1), atol=1e-4)
    parts = side.m + implicit_matrix(u, i, (4, 6)) @ side.y + side.own
    np.testing.assert_allclose(side.x * side.free, parts, atol=1e-4)
    assert (side.x[:, 1] == 1).all()


@pytest.mark.parametrize("omega", [1.0, 1.6])
def test_the_draws_have_the_exact_posterior(omega):
    """With the films and precisions fixed, the users' vectors are jointly normal."""
    side, state, u, i, v = problem(1, seed=0)
    state.omega, free, sums = omega, [0, 2], implicit_matrix(u, i, (4, 6))
    prior = sum(
        np.kron(
            1 / PRIOR + sums @ sums.T / side.lam_y[k] + np.eye(4) / side.lam[k], np.diag(free == k)
        )
        for k in np.array(free)
    )
    design = (np.eye(4)[u][:, :, None] * v[i][:, None, free]).reshape(len(u), -1)
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T * state.tau @ design)
    mean = covariance @ (design.T * state.tau @ state.e)
    draws = []
    for _ in range(6000):
        side.draw(state, v)
        draws.append(side.x[:, free].ravel())
    np.testing.assert_allclose(np.mean(draws, axis=0), mean, atol=0.04)
    np.testing.assert_allclose(np.cov(draws, rowvar=False), covariance, atol=0.04)


def test_an_effect_has_its_exact_posterior():
    _, state, u, _, _ = problem(1, seed=0)
    x, r = state.normal(len(u)), state.e.copy()
    effect = Coefficients(5, u, x)
    for _ in range(3000):
        effect.lam = 2.0
        effect.draw(state)
        effect.keep()
    variance = 1 / (2 + np.bincount(u, state.tau * x * x))
    mean = variance * np.bincount(u, state.tau * x * r)
    np.testing.assert_allclose(effect.summary()[:, :4], [mean, variance], atol=0.03)
    assert effect.summary()[0, 4] == 0 < effect.summary()[1, 4]


def test_precisions_are_recovered():
    rng = np.random.default_rng(0)
    u, deviation = np.repeat(np.arange(3, dtype=np.int32), 5000), np.array([0.5, 1, 2])
    e = rng.normal(0, deviation[u]).astype(np.float32)
    state = State(e, np.empty_like(e), rng)
    np.testing.assert_allclose(state.precision(e.reshape(3, -1).T), deviation**-2, rtol=0.1)
    variance = Noise(u, np.bincount(u), personal=True).draw(state)
    np.testing.assert_allclose(variance, deviation**2, rtol=0.1)
    np.testing.assert_allclose(state.tau, deviation[u] ** -2, rtol=0.1)


def test_intervals_nest_and_a_stranger_gets_a_wider_one(split):
    fit = bkit.bayesian(3, 60).fit(split)
    half, most = (fit.interval(split.hidden, level) for level in (0.5, 0.9))
    centre = fit.predict(split.hidden)
    assert (
        np.diff([most["low"], half["low"], centre, half["high"], most["high"]], axis=0).min() >= 0
    )
    low, high = fit.interval(pl.DataFrame({"user": [100, -1], "item": 7}), 0.3)
    assert (high - low)[1] > (high - low)[0]


def test_undated_ratings_leave_out_the_time_terms(frame):
    fit = bkit.bayesian(2, 10).fit(bkit.load(frame.drop("date")))
    assert fit.explain(100, 7)["term"].to_list() == ["mean", "user bias", "film bias", "factors"]


@pytest.mark.parametrize(("epochs", "draws", "kept"), [(1, None, 1), (30, 5, 5), (400, None, 128)])
def test_draws_are_thinned(ratings, epochs, draws, kept):
    fit = bkit.bayesian(2, epochs, draws).fit(ratings)
    assert fit.chain.stages[0].p.shape[1] == kept and len(fit.history) == epochs


@pytest.mark.parametrize("setting", [{"factors": 0}, {"epochs": 0}, {"draws": 1.5}, {"flipped": 2}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        bkit.bayesian(**setting)


@pytest.mark.slow
def test_on_real_ratings_it_beats_descent_and_its_intervals_cover(bundled):
    split = bundled.prize_split()
    fit = bkit.bayesian(epochs=60).fit(split.train, pairs=split.probe.pairs)
    descent = bkit.svdpp3(14).fit(split.train, pairs=split.probe.pairs)
    assert fit.rmse(split.probe) < descent.rmse(split.probe)
    low, high = fit.interval(split.probe).to_numpy().T
    assert 0.87 < np.mean((low <= split.probe.r) & (split.probe.r <= high)) < 0.93
