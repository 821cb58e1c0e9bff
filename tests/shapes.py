"""Small sets of ratings unlike those that the defaults were tuned on. All but one are made up."""

import numpy as np
import polars as pl

import bkit


def _scores(n_users, n_items, density, seed, bias=0.6, taste=0.7, noise=0.5):
    """(user, item, score): two biases, two tastes and noise, around 0."""
    rng = np.random.default_rng(seed)
    u, i = np.nonzero(rng.random((n_users, n_items)) < density)
    table = rng.normal(0, taste, (n_users, 2)) @ rng.normal(0, taste, (2, n_items))
    table += rng.normal(0, bias, (n_users, 1)) + rng.normal(0, bias, n_items)
    return u, i, table[u, i] + rng.normal(0, noise, len(u))


def _ratings(u, i, r, dated=True):
    """Each user rates on three days. `Ratings.of` lets in an outlier that `load` would query."""
    rng = np.random.default_rng(0)
    days = rng.integers(12000, 12900, (u.max() + 1, 3))[u, rng.integers(0, 3, len(u))]
    frame = pl.DataFrame({"user": u, "item": i, "rating": r.astype(float)})
    return bkit.Ratings.of(
        frame.with_columns(date=pl.Series(days).cast(pl.Date)) if dated else frame
    )


def survey(seed=0):
    """30 people and 20 films, 70% rated, undated: rank-2 taste and noise of .5, in whole stars."""
    u, i, x = _scores(30, 20, 0.7, seed, bias=0.3, taste=0.8)
    return _ratings(u, i, np.round(3 + x).clip(1, 5), dated=False)


def two_each(seed=0):
    """1,500 users with two ratings each, of 20 films. The stars are pure chance."""
    n = np.arange(3000)
    return _ratings(n // 2, n % 20, np.random.default_rng(seed).integers(1, 6, len(n)))


def dense(seed=0):
    """Everyone scores everything, on a continuous scale of about -10 to 10."""
    u, i, x = _scores(80, 40, 1, seed)
    return _ratings(u, i, 3 * x)


def rare_ones(seed=0):
    """0 or 1, with 2% ones."""
    u, i, x = _scores(150, 80, 0.4, seed, noise=1)
    return _ratings(u, i, x > np.quantile(x, 0.98))


def counts(seed=0):
    """Heavy-tailed counts, like plays of a song: ceil(lognormal(1, 1.8))."""
    u, i, x = _scores(150, 80, 0.4, seed, noise=1)
    return _ratings(u, i, np.ceil(np.exp(1 + 1.8 * x / x.std())))


def one_typo(seed=0):
    """Half stars from 0.5 to 5, and one 55."""
    u, i, x = _scores(150, 80, 0.4, seed)
    r = (np.round(2 * (3.3 + x)) / 2).clip(0.5, 5)
    r[len(r) // 2] = 55
    return _ratings(u, i, r)


def sparse(seed=0):
    """A random 4% of the bundled set, in which most films have one rating or two."""
    return bkit.load().random_split(0.04, seed)[1]


SHAPES = (survey, two_each, dense, rare_ones, counts, one_typo, sparse)
