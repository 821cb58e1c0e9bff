"""Work that is done once for several fits must never change what any of them gives."""

import gc
import weakref
from dataclasses import replace

import numpy as np

import bkit
from bkit.core.task import Task
from bkit.models.additive import starts
from bkit.support.lazy import Recent


def test_a_split_is_sorted_once_for_each_choice_of_pairs(ratings):
    split = ratings.prize_split()
    first, again = Task.of(split), Task.of(split, seed=3)
    assert again.data is first.data
    assert again.seed == 3
    assert len(first.data.pairs) == len(split.hidden)
    assert len(Task.of(split, pairs=False).data.pairs) == 0


def test_a_split_that_is_edited_in_place_is_read_again(ratings):
    split = replace(ratings, r=ratings.r.copy()).prize_split()
    before = bkit.baseline().fit(split).predict(split.hidden)
    split.ratings.r[:] += 10
    after = bkit.baseline().fit(split).predict(split.hidden)
    np.testing.assert_allclose(after, before + 10, atol=1e-3)


def test_what_is_kept_goes_with_its_split(ratings):
    split = ratings.prize_split()
    data = weakref.ref((bkit.baseline() + bkit.GlobalNgbr(5)).fit(split).chain.data)
    assert data() is not None
    del split
    gc.collect()
    assert data() is None


def test_models_share_a_search_for_neighbours(ratings, monkeypatch):
    near = bkit.GlobalNgbr(5)
    models = [bkit.baseline() + near, bkit.svd(2) + near, bkit.svd(2) + bkit.GlobalNgbr(7)]
    alone = [model.fit(ratings.prize_split()).predict(ratings) for model in models]
    searches, search, split = [], starts.nearest, ratings.prize_split()
    monkeypatch.setattr(starts, "nearest", lambda *x: searches.append(x[3]) or search(*x))
    np.testing.assert_array_equal([model.fit(split).predict(ratings) for model in models], alone)
    assert searches == [5, 7]


def test_large_results_give_way(ratings):
    recent, owners = Recent(room=100), ratings.prize_splits(3)
    for size, kept in ((30, 3), (500, 1)):
        assert [recent.get(x, size, size, lambda x=x: id(x)) for x in owners] == [*map(id, owners)]
        assert len(recent.kept) == kept
