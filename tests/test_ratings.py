from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from conftest import made_up
from hypothesis import given
from hypothesis import strategies as st

import bkit
from bkit import Ratings
from bkit.support.arrays import count, sort_by

CLEAN = {"user": [1, 1, 2], "item": ["a", "b", "a"], "rating": [3.7, 4.0, 1.0]}


def test_the_bundled_set(bundled):
    assert (len(bundled), bundled.n_users, bundled.n_items) == (100_004, 671, 9_066)
    assert bundled.frame.row(0) == (1, 31, 2.5, date(2009, 12, 14))
    assert bundled.find("STORY toy")["title"][0] == "Toy Story"


def test_ids_ratings_and_order_come_back_as_given():
    frame = pl.DataFrame(CLEAN).reverse()
    assert Ratings.of(frame).frame.equals(frame)
    assert Ratings.of(frame.to_pandas()).pairs.equals(frame.drop("rating"))


def test_times_and_iso_text_become_days():
    for when in (datetime(2001, 2, 3, 23, 59), "2001-02-03", "2001-02-03T23:59:00"):
        assert Ratings.of(CLEAN | {"date": [when] * 3}).frame["date"][0] == date(2001, 2, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rating": [1.0, None, None]}, "row 1: the rating is missing"),
        ({"rating": [1.0, 2.0, float("nan")]}, "row 2: the rating is not a finite"),
        ({"rating": [float("inf"), 2.0, 3.0]}, "row 0: the rating is not a finite"),
        ({"rating": ["1", "good", "2"]}, "row 1: the rating is not a finite number .'good'"),
        ({"user": [1, None, 2]}, "row 1: the user id is missing"),
        ({"user": [1.0, 1.0, float("nan")]}, "row 2: the user id is missing"),
        ({"item": ["a", " ", "a"]}, "row 1: the item id is missing"),
        ({"user": [1, 1, 1]}, "row 2: user 1 already rated item 'a' in row 0.*keep="),
        ({"date": [date(2001, 1, 1), None, None]}, "row 1: the date is missing"),
        ({"date": ["2001-01-01", "2001-02-30", "x"]}, "row 1: the date is not of the form"),
        ({"user": [], "item": [], "rating": []}, "empty"),
    ],
)
def test_bad_input_names_its_cause_and_row(change, message):
    with pytest.raises(ValueError, match=message):
        Ratings.of(CLEAN | change)


@given(st.integers(0, 10**6), st.floats(0.1, 0.9))
def test_the_prize_split_holds_out_each_users_last_ratings(seed, density):
    ratings = Ratings.of(made_up(20, 30, density, seed))
    split = ratings.prize_split(seed)
    held = pl.concat([split.probe.frame, split.quiz.frame, split.test.frame])
    whole = pl.concat([split.train.frame, held]).sort("user", "item")
    assert whole.equals(ratings.frame.sort("user", "item"))
    assert 0 <= len(split.probe) - len(split.test) <= 1
    assert len(split.known) == len(split.train) + len(split.probe)
    assert split.qualifying.columns == ["user", "item", "date"]
    for (user,), all_theirs in ratings.frame.group_by("user"):
        theirs = held.filter(user=user)
        assert len(theirs) == min(9, len(all_theirs) // 2)
        assert (theirs["date"] >= split.train.frame.filter(user=user)["date"].max()).all()


def test_splits_depend_on_the_seed_and_not_on_row_order(frame):
    def held(rows, seed):
        ratings = Ratings.of(rows)
        parts = ratings.prize_split(seed).quiz, ratings.random_split(0.1, seed)[1]
        return [set(part.pairs.rows()) for part in parts]

    assert held(frame, 0) == held(frame.sample(fraction=1, shuffle=True, seed=1), 0)
    assert all(a != b for a, b in zip(held(frame, 0), held(frame, 1), strict=True))


def test_ties_within_a_day_are_broken_at_random(frame):
    split = Ratings.of(frame.with_columns(date=date(2001, 1, 1))).prize_split()
    assert split.hidden.frame["item"].mean() == pytest.approx(frame["item"].mean(), rel=0.1)


def test_a_split_that_would_be_empty_is_refused():
    with pytest.raises(ValueError, match="too few"):
        Ratings.of(CLEAN).prize_split()
    with pytest.raises(ValueError, match="leaves a side empty"):
        Ratings.of(CLEAN).random_split(0.01)


def test_a_sample_of_users_keeps_their_histories(frame, ratings):
    sample = ratings.sample_users(7)
    assert sample.n_users == 7
    assert sample.name == f"7 users of {ratings.name}"
    assert ratings.sample_users(ratings.n_users).name == ratings.name
    assert sample.frame.equals(
        frame.join(sample.frame, on="user", how="semi", maintain_order="left")
    )


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 50))))
def test_sorting_by_keys_is_lexsort(rows):
    a, b = np.array(rows, np.int32).reshape(-1, 2).T.copy()
    np.testing.assert_array_equal(sort_by(a, b), np.lexsort((b, a)))


def test_an_index_out_of_range_never_reaches_a_kernel():
    with pytest.raises(IndexError):
        count(np.array([0, 5], np.int32), 5)


def test_the_lectures_dcg_example():
    viewed = set("AEBFGJ")
    assert bkit.dcg("AECHI", viewed) == 2
    assert bkit.dcg("CDBFG", viewed) == pytest.approx(1.56, abs=0.005)
    assert bkit.ndcg("AEBFG", viewed) == 1
    assert bkit.ndcg("AB", {"A": 1, "C": 3}) == 0.25
    assert bkit.ndcg("AB", set()) == 0
    assert bkit.ndcg("AB", {"B"}) == 1
    assert bkit.ndcg("AB", {"B"}, lecture=False) == pytest.approx(1 / np.log2(3))
