import numpy as np
import polars as pl
import pytest
import shapes

import bkit

CONTRACT = [bkit.GlobalEffects()]


def test_the_ten_effects_match_plain_regressions(ratings):
    u, i, t, r = ratings.u, ratings.i, ratings.t, ratings.r.astype(float)

    def each(owner, statistic):
        return np.array([statistic(owner == o) for o in owner])

    one, left = np.ones(len(r)), r - r.mean()
    time_u, time_i = (np.sqrt(t - each(o, lambda own: t[own].min())) for o in (u, i))
    n_u, n_i = each(u, np.sum), each(i, np.sum)
    mean_u, mean_i = (each(o, lambda own: left[own].sum()) for o in (u, i))
    own = left.copy()
    steps = [
        (i, one, 3), (u, one, 3), (u, time_u, 550), (u, time_i, 150), (i, time_i, 4000),
        (i, time_u, 500), (u, mean_i / (n_i + 25), 90), (u, n_i**0.5, 90),
        (i, mean_u / (n_u + 7), 50), (i, n_u**0.5, 50),
    ]  # fmt: skip
    without_own = {7: (mean_i - own) / (n_i + 24), 9: (mean_u - own) / (n_u + 6)}
    predicted = np.full(len(r), r.mean())
    for k, (owner, variable, alpha) in enumerate(steps, 1):
        fitted = without_own.get(k, variable)
        centre = (k > 2) * each(owner, lambda own, v=fitted: v[own].mean())
        v = max(np.mean((fitted - centre) ** 2), k not in without_own)
        for own in (owner == o for o in set(owner)):
            x = (fitted - centre)[own]
            theta = (left[own] @ x) / (x @ x + alpha * v)
            left[own] -= theta * x
            predicted[own] += theta * (variable - centre)[own]
        fit = bkit.GlobalEffects(k, shrinkage=1).fit(ratings)
        np.testing.assert_allclose(fit.predict(ratings, clip=False), predicted, atol=1e-4)


@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_no_effect_costs_more_than_noise(shape):
    train, test = shape().random_split(0.25)
    rmse = [bkit.GlobalEffects(k).fit(train).rmse(test) for k in range(2, 11)]
    assert np.diff(np.log(rmse)).max() < 0.01


def test_a_support_that_hardly_varies_is_not_extrapolated():
    train, test = shapes.two_each().random_split(0.03)
    nine, ten = (bkit.GlobalEffects(k).fit(train).rmse(test) for k in (9, 10))
    assert ten == pytest.approx(nine, abs=0.002)


def test_undated_ratings_get_no_time_effects(frame):
    undated = bkit.load(frame.drop("date"))
    two, six = (bkit.GlobalEffects(k).fit(undated).predict(undated) for k in (2, 6))
    np.testing.assert_array_equal(two, six)


def test_a_new_user_is_treated_like_an_old_one(frame, ratings):
    fit, theirs = bkit.GlobalEffects(6).fit(ratings), frame.filter(user=103)
    twin = fit.with_user(1, theirs).predict(theirs.with_columns(user=pl.lit(1)))
    np.testing.assert_allclose(twin, fit.predict(theirs), atol=1e-4)


def test_a_new_user_is_regressed_on_whole_film_averages(ratings):
    """Their ratings are in no film's average, so there is nothing to leave out."""
    theirs = pl.DataFrame({"item": [0, 7, 14, 21], "rating": [5.0, 1, 4, 2], "date": "2004-01-01"})
    fits = [bkit.GlobalEffects(k).fit(ratings).with_user(1, theirs) for k in (6, 7)]
    six, seven = (fit.predict(theirs.with_columns(user=1), clip=False) for fit in fits)
    effects = fits[1].chain.stages[0]
    x = effects.facts["average i"][:4] - effects.facts["average i"][:4].mean()
    theta = (theirs["rating"].to_numpy() - six) @ x / (x @ x + effects.ridges[6])
    np.testing.assert_allclose(seven - six, theta * x, atol=1e-5)


def test_there_are_only_ten():
    with pytest.raises(ValueError, match="effects must be"):
        bkit.GlobalEffects(11)
