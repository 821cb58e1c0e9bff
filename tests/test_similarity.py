import numpy as np
import polars as pl
import pytest
import shapes
from conftest import made_up
from hypothesis import given
from hypothesis import strategies as st

import bkit
from bkit.models.similarity import measures
from bkit.models.similarity.matrix import Lists
from bkit.models.similarity.measures import SHRINKAGE, Similarity
from bkit.models.similarity.nearest import nearest
from bkit.models.similarity.top_k import choose
from bkit.ratings.encoding import Data
from bkit.support.arrays import unit_length

KINDS = [kind for kind in SHRINKAGE if kind not in ("edit", "factors")]


@pytest.fixture(scope="module")
def data():
    return Data.of(bkit.load(made_up(25, 18, 0.3)))


def dense(data, values, by="item"):
    """Items by raters, NaN where there is no rating."""
    table = np.full((data.n_items, data.n_users), np.nan)
    table[data.i, data.u] = values
    return table if by == "item" else table.T


def plain_similarity(table, kind, shrinkage):
    rated = ~np.isnan(table)
    common = rated.astype(float) @ rated.T
    np.fill_diagonal(common, 0)
    s, big = np.zeros(common.shape), common.sum(1)
    for i, j in zip(*np.nonzero(common), strict=True):
        both, n = rated[i] & rated[j], common[i, j]
        x, y, c = table[i, both], table[j, both], n / (n + shrinkage)
        a, b = x - np.nanmean(table[i]), y - np.nanmean(table[j])
        spread = np.sqrt((a @ a) * (b @ b))
        rho = c * (a @ b) / spread if spread > 1e-6 else 0
        expected = np.mean(big[i] * big[j] / (big.sum() - big[[i, j]]))
        s[i, j] = {
            "pearson": rho,
            "corr": max(rho, 0) ** 2 / (1 - rho**2),
            "cosine": c * (x @ y) / np.sqrt(np.nansum(table[i] ** 2) * np.nansum(table[j] ** 2)),
            "mse": (n + shrinkage) / (shrinkage + (x - y) @ (x - y) / (2 * np.nanvar(table))),
            "support": c * n / expected,
            "naive support": c * n / (rated[i].sum() * rated[j].sum() / rated.sum()),
        }[kind]
    return s


@pytest.mark.parametrize("by", ["item", "user"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_follows_its_formula(data, kind, by):
    s = plain_similarity(dense(data, data.r, by), kind, 3)
    for power in (1, 2.5):
        table = Similarity(kind, 3, power).of(data, data.r, by)
        expected = np.sign(s) * np.abs(s) ** power
        np.testing.assert_allclose(table.stored(2).matrix, expected, rtol=1e-4, atol=1e-5)
        np.testing.assert_array_equal(table.rows([4, 2]), table.stored().rows([4, 2]))


@pytest.mark.parametrize("kind", KINDS)
def test_listing_the_pairs_with_a_common_rater_gives_what_whole_rows_give(kind, monkeypatch):
    data, found = Data.of(shapes.sparse()), []
    for thin in (0, 0.02, np.inf):  # no row, some rows, every row
        monkeypatch.setattr(measures, "THIN", thin)
        similarity = Similarity(kind, 3, 1.5)
        rows = similarity.of(data, data.r).rows(np.arange(data.n_items)[::-7])
        index, score = nearest(data, data.r, similarity, 5, 1)
        ours = np.take_along_axis(rows, index[::-7], 1) * (index[::-7] >= 0)
        np.testing.assert_allclose(score[::-7], ours, rtol=1e-5)
        found.append((rows, score))
    for other in found[1:]:
        for x, y in zip(found[0], other, strict=True):
            np.testing.assert_allclose(x, y, rtol=1e-3, atol=1e-4)


def test_films_that_share_few_raters_need_no_whole_rows(monkeypatch):
    n = np.arange(6000)
    chain = pl.DataFrame({"user": n // 2, "item": (n + 1) // 2, "rating": 1 + n % 5})
    data = Data.of(bkit.load(chain))
    monkeypatch.delattr(measures.Sparse, "sums")
    index, _ = nearest(data, data.r, Similarity("support"), 3, 1)
    assert [set(row) for row in index[:3]] == [{1, -1}, {0, 2, -1}, {1, 3, -1}]


@pytest.mark.parametrize("by", ["item", "user"])
def test_at_full_rank_the_factors_give_the_cosine_of_who_rated_what(data, by):
    rated = unit_length(1.0 * ~np.isnan(dense(data, data.r, by)))
    s = Similarity("factors").of(data, data.r, by).stored().matrix
    np.testing.assert_allclose(s, rated @ rated.T * (1 - np.eye(len(s))), atol=1e-3)


def edit_distance(a, b):
    row = list(range(len(b) + 1))
    for n, x in enumerate(a, 1):
        above, row = row, [n]
        for m, y in enumerate(b):
            row.append(min(above[m] + (x != y), above[m + 1] + 1, row[m] + 1))
    return row[-1]


@given(st.lists(st.text("abc ", max_size=63), min_size=3, max_size=3))
def test_edit_similarity_follows_its_formula(titles):
    frame = pl.DataFrame({"user": 1, "item": [0, 1, 2], "rating": [1.0, 2, 3]})
    catalog = pl.DataFrame({"item": [0, 1, 2], "title": titles, "year": [1990, 1993, None]})
    data = Data.of(bkit.Ratings.of(frame, catalog))
    s = Similarity("edit").of(data, data.r).stored().matrix
    for j, gap in ((1, 3), (2, 0)):
        a, b = titles[0], titles[j]
        prefix = max(n for n in range(min(len(a), len(b)) + 1) if a[:n] == b[:n])
        d = edit_distance(a, b) / (max(len(a), len(b), 1) * np.clip(prefix / 3, 1, 5))
        shared = len({*a.split()} & {*b.split()})
        expected = (max(0.2 * gap + d, 0.01) * 0.7**shared) ** -0.3
        assert [s[0, j], s[j, 0]] == pytest.approx([expected] * 2, rel=1e-4)
    assert not s[3].any() and not s[:, 3].any()


def test_edit_similarity_needs_no_titles_but_does_need_items(data):
    assert (Similarity("edit").of(data, data.r).rows([0])[0, 1:-1] > 0).all()
    with pytest.raises(ValueError, match="by must be one of 'item', not 'user'"):
        Similarity("edit").of(data, data.r, "user")


@pytest.mark.parametrize("kind", KINDS)
def test_no_common_rater_or_no_variance_gives_zero(kind):
    frame = {"user": [1, 1, 2, 2, 3], "item": [0, 1, 0, 1, 2], "rating": [3.3, 1, 3.3, 5, 2]}
    data = Data.of(bkit.load(pl.DataFrame(frame)))
    s = Similarity(kind, 0, 12).of(data, data.r).stored().matrix
    assert np.isfinite(s).all() and not s[2:].any()
    assert (s[0, 1] == 0) == (kind in ("pearson", "corr"))


@given(
    st.lists(st.sampled_from([-1, 0, 1e-30, 0.25, 0.5, 0.50000006, 7]), max_size=150),
    st.integers(1, 90),
    st.sampled_from([0, 0.25, 0.5]),
)
def test_choosing_agrees_with_a_stable_sort(values, k, threshold):
    s, zero = np.array([values], np.float32), np.zeros(1, np.int32)
    lists = Lists(np.array([0, len(values)]), np.arange(len(values), dtype=np.int32), s[0])
    (places,), (scores,) = choose(s, zero, lists, zero, k, threshold)
    best = sorted(j for j in np.argsort(-s[0], kind="stable")[:k] if s[0, j] > threshold)
    assert places.tolist() == best + [-1] * (k - len(best))
    assert scores.tolist() == s[0, best].tolist() + [0] * (k - len(best))


@pytest.mark.parametrize("k", [1, 5, 40])
def test_nearest_lists_the_best_first(data, k):
    s = Similarity().of(data, data.r).stored().matrix
    index, score = nearest(data, data.r, Similarity(), k, 2)
    for i, row in enumerate(s):
        best = [j for j in np.argsort(-row, kind="stable")[:k] if row[j] > 0]
        assert index[i].tolist() == best + [-1] * (k - len(best))
        assert score[i].tolist() == row[best].tolist() + [0] * (k - len(best))


def test_bad_input_is_refused(data, monkeypatch):
    with pytest.raises(ValueError, match="kind must be one of"):
        Similarity("jaccard")
    with pytest.raises(ValueError, match="one value for each"):
        Similarity().of(data, data.r[1:])
    with pytest.raises(IndexError):
        Similarity().of(data, data.r).rows([data.n_items])
    monkeypatch.setattr(bkit.support.checks, "free_memory", lambda: 100)
    with pytest.raises(MemoryError, match="19 x 19 similarities"):
        Similarity().of(data, data.r).stored()
