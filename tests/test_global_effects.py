import numpy as np
import polars as pl
import pytest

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
    steps = [
        (i, one, 3), (u, one, 3), (u, time_u, 550), (u, time_i, 150), (i, time_i, 4000),
        (i, time_u, 500), (u, mean_i / (n_i + 25), 90), (u, n_i**0.5, 90),
        (i, mean_u / (n_u + 7), 50), (i, n_u**0.5, 50),
    ]  # fmt: skip
    for k, (owner, variable, alpha) in enumerate(steps, 1):
        centred = variable - (variable is not one) * each(
            owner, lambda own, v=variable: v[own].mean()
        )
        for own in (owner == o for o in set(owner)):
            x = centred[own]
            left[own] -= (left[own] @ x) / (x @ x + alpha * np.mean(centred**2)) * x
        fit = bkit.GlobalEffects(k, shrinkage=1).fit(ratings)
        np.testing.assert_allclose(fit.predict(ratings, clip=False), r - left, atol=1e-4)


def test_undated_ratings_get_no_time_effects(frame):
    undated = bkit.load(frame.drop("date"))
    two, six = (bkit.GlobalEffects(k).fit(undated).predict(undated) for k in (2, 6))
    np.testing.assert_array_equal(two, six)


def test_a_new_user_is_treated_like_an_old_one(frame, ratings):
    fit, theirs = bkit.GlobalEffects().fit(ratings), frame.filter(user=103)
    twin = fit.with_user(1, theirs).predict(theirs.with_columns(user=pl.lit(1)))
    np.testing.assert_allclose(twin, fit.predict(theirs), atol=1e-4)


def test_there_are_only_ten():
    with pytest.raises(ValueError, match="effects must be"):
        bkit.GlobalEffects(11)
