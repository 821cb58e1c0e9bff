import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import bkit


@pytest.fixture(scope="module")
def fit(split):
    return bkit.svdpp3(4).fit(split)


def test_importing_loads_no_plots_and_no_kernels():
    code = (
        "import sys, bkit; assert not {'matplotlib', 'pooch'} & set(sys.modules);"
        "assert not bkit.support.arrays._place.signatures"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_ids_of_the_wrong_type_are_refused(fit, frame):
    with pytest.raises(TypeError, match="user id '103' has the wrong type"):
        fit.predict(pl.DataFrame({"user": ["103"], "item": [7]}))
    text = bkit.baseline().fit(bkit.load(frame.with_columns(pl.col("item").cast(str))))
    with pytest.raises(TypeError, match="item id 7 has the wrong type"):
        text.explain(103, 7)
    with pytest.raises(TypeError, match="wrong type"):
        fit.recommend("103")


def test_a_number_is_an_id_whatever_its_type(fit):
    def predict(user, dtype):
        return fit.predict(pl.DataFrame({"user": pl.Series([user], dtype=dtype), "item": [7]}))[0]

    assert predict(103, pl.Int64) == predict(103, pl.UInt8) == predict(103.0, pl.Float64)
    assert predict(103.5, pl.Float64) == predict(-1, pl.Int64) != predict(103, pl.Int64)


def test_a_stranger_gets_the_terms_that_are_known(ratings):
    fit = bkit.svd(4).fit(ratings)
    b_u, b_i = fit.arrays["users"]["b_u"][1], fit.arrays["items"]["b_i"][1]
    got = fit.predict(pl.DataFrame({"user": [103, -1, -1], "item": [-1, 7, -1]}))
    np.testing.assert_allclose(got, fit.mean + np.array([b_u, b_i, 0]), atol=1e-5)


def test_a_split_is_known_ratings_with_qualifying_pairs(fit, split):
    model = fit.model
    by_hand = model.fit(split.known, pairs=split.qualifying).predict(split.test)
    np.testing.assert_array_equal(by_hand, fit.predict(split.test))
    without = model.fit(split, pairs=False).predict(split.test)
    np.testing.assert_array_equal(without, model.fit(split.known).predict(split.test))
    assert (without != by_hand).any()


def test_pairs_do_not_move_a_model_that_has_no_use_for_them(split):
    pairs = split.qualifying.with_columns(pl.col("item") + 1)  # films that nobody has rated
    fits = (bkit.svd(4).fit(split.known, pairs=given) for given in (pairs, None))
    np.testing.assert_array_equal(*(fit.predict(split.test) for fit in fits))


def test_pairs_count_once(fit, split):
    repeats = pl.concat([split.qualifying, split.qualifying, split.known.pairs])
    again = fit.model.fit(split.known, pairs=repeats)
    np.testing.assert_array_equal(again.predict(split.test), fit.predict(split.test))


def test_a_stage_adds_no_second_mean_and_clipping_comes_last(ratings):
    first = bkit.svd(8).using(rate=0.1, penalty=0, shrinkage=0)
    idle = bkit.UserBias().using(rate=0)
    alone, staged = (m.fit(ratings).predict(ratings, clip=False) for m in (first, first.then(idle)))
    np.testing.assert_array_equal(staged, alone)
    assert alone.max() > 5


def test_many_users_get_the_lists_they_would_get_alone(fit):
    more = fit.with_user(1, pl.DataFrame({"item": [0, 7], "rating": [5, 1]}))
    table = more.recommend([106, 1, 109, 100], 3)
    assert table["user"].unique(maintain_order=True).to_list() == [106, 1, 109, 100]
    for user in (106, 1, 109):
        assert table.filter(user=user).drop("user").equals(more.recommend(user, 3))
    assert len(more.recommend(1, 1000)) == 38


def test_similar_films_leave_out_the_film_itself(bundled):
    empire, star_wars = (
        bundled.find(f"star wars episode {n} ")["item"][0] for n in ("v empire", "iv")
    )
    similar = bkit.svd(20).fit(bundled).similar(star_wars, 5)["item"]
    assert empire in similar and star_wars not in similar


@pytest.mark.parametrize(
    ("user", "items", "stars", "message"),
    [
        (1, [7, 8, 9], [3, 3, 3], r"unknown items: \[8, 9\]"),
        (1, [7, 7], [3, 3], "already rated"),
        (1, [7, 14], [3, 9], "row 1: the rating is off the scale 1 to 5"),
        (1, [], [], "empty"),
        (103, [7], [3], "already has ratings"),
    ],
)
def test_a_bad_new_user_is_reported(fit, user, items, stars, message):
    with pytest.raises(ValueError, match=message):
        fit.with_user(user, pl.DataFrame({"item": items, "rating": stars}))


def test_a_new_user_may_give_stars_that_nobody_else_gave(frame):
    fit = bkit.GlobalEffects().fit(bkit.load(frame.filter(pl.col("rating").is_between(2, 4))))
    pair = {"user": [1], "item": [21]}
    low, high = (fit.with_user(1, {"item": [7], "rating": [r]}).predict(pair) for r in (1, 5))
    assert low < fit.predict(pair) < high
    for stars in (0, 6):
        with pytest.raises(ValueError, match="off the scale"):
            fit.with_user(1, {"item": [7], "rating": [stars]})


def test_a_list_for_an_unknown_user_is_refused_with_the_near_matches():
    frame = {"user": ["Ann", "Ann", "Bo"], "item": [1, 2, 1], "rating": [5, 3, 1]}
    fit = bkit.GlobalEffects(2).fit(bkit.load(frame))
    for users in ("ann", "ANNE", ["Bo", "Ann "]):
        with pytest.raises(ValueError, match=r"there is no user .* Did you mean 'Ann'\?"):
            fit.recommend(users)
    with pytest.raises(ValueError, match=r"no user 'Zed'\. fit.with_user"):
        fit.recommend("Zed")
    assert 1 <= fit.predict({"user": ["ann"], "item": [1]})[0] <= 5


def test_equal_ratings_leave_nothing_to_predict(frame):
    ratings = bkit.Ratings.of(frame.with_columns(rating=4))
    for source in (ratings, ratings.prize_split()):
        with pytest.raises(ValueError, match="every rating is 4, so there is nothing to predict"):
            bkit.svd(2).fit(source)


def test_a_title_in_place_of_an_id_gets_its_near_matches(bundled):
    with pytest.raises(ValueError, match=r"Did you mean 1 for Toy Story \(1995\)"):
        bkit.svd(2).fit(bundled).similar("Toy Stroy")
    survey = bkit.load({"user": [1, 1, 2], "item": ["Alien", "Heat", "Heat"], "rating": [1, 2, 3]})
    with pytest.raises(ValueError, match="Did you mean 'Alien'"):
        bkit.baseline().fit(survey).with_user(3, {"item": ["Alein"], "rating": [2]})
