import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from conftest import made_up
from hypothesis import given
from hypothesis import strategies as st

import bkit
from bkit.core import choice
from bkit.core.choice import Choice, liking

EFFECTS = bkit.GlobalEffects(2)
VERSION_1 = Path(__file__).parent / "fixtures" / "version-1"


@pytest.fixture(autouse=True)
def no_shared_choice():
    choice._latest.clear()


@pytest.fixture(scope="module")
def svdpp3(bundled):
    return bkit.svdpp3(20).fit(bundled)


def with_genres(frame):
    items = frame["item"].unique().sort()
    genres = [["A", "A| B", None, "C", ""][n % 5] for n in range(len(items))]
    return bkit.Ratings.of(frame, pl.DataFrame({"item": items, "genres": genres}))


def plain_choice(data):
    """(choice_ui, x_uj, c as [j, i]), straight from the equations."""
    X, liked, x = np.zeros((3, data.n_users - 1, data.n_items - 1))
    for u, j, t, r in zip(data.u, data.i, data.t, data.r, strict=True):
        X[u, j], liked[u, j] = 1, liking(r - data.mean + 1)
        x[u, j] = liked[u, j] * (1 + choice.RECENCY / (4 + (data.t[data.u == u] >= t).sum()))
    n_u, n_i = X.sum(axis=1), X.sum(axis=0)
    W = np.diag((n_u / n_u.mean()) ** -choice.DAMPING)
    P = np.linalg.inv(X.T @ W @ X + np.diag(choice.PENALTY + choice.PER_RATING * n_i))
    c = -P / np.diag(P)
    G = np.array([[g in (text or "") for g in "ABC"] for text in data.films["genres"]])
    taste = (liked @ G / n_u[:, None] - n_i @ G / n_i.sum()).clip(0) ** 2
    popularity = choice.POPULARITY * n_i / (len(X) + choice.PENALTY)
    return ((x @ c).clip(0) + popularity) * (1 + choice.TASTE * taste @ G.T), x, c


@pytest.mark.parametrize("shape", [(60, 40), (25, 70)], ids=["more users", "more films"])
def test_lists_follow_the_equations(shape):
    ratings = with_genres(made_up(*shape))
    fit = EFFECTS.fit(ratings)
    data = fit.chain.data
    scores, x, c = plain_choice(data)
    users, items = (np.arange(n, dtype=np.int32) for n in scores.shape)
    found = Choice.of(data).scores(data, users, items)
    np.testing.assert_allclose(found[x == 0], scores[x == 0], rtol=1e-3)
    for u in (0, 7):
        pairs = data.items.to_frame().with_columns(user=data.users[u])
        like = liking(1.5 * (fit.predict(pairs, clip=False) / data.unit - data.mean - 0.2))
        for by, score in (("choice", scores[u]), ("both", scores[u] * like)):
            best = np.argsort(-score * (x[u] == 0))[:5]
            top = fit.recommend(data.users[u], 5, by=by)
            assert top["item"].equals(data.items[best])
            fair = np.isin(items, data.i[(data.u == u) & (data.r >= data.mean - 1)])
            reasons = ((x[u] * fair)[:, None] * c[:, best]).argmax(axis=0)
            assert top["because"].equals(data.films["title"][reasons])


def test_a_disliked_film_is_never_the_reason(bundled, svdpp3):
    loved, hated = (bundled.find(title)["item"][0] for title in ("Amelie", "Star Wars"))
    fit = svdpp3.with_user(0, {"item": [loved, hated], "rating": [5, 1]})
    title = bundled.films.filter(item=loved)["title"][0]
    assert set(fit.recommend(0, 30)["because"].drop_nulls()) == {title}


def test_the_choice_model_waits_for_a_list_and_is_shared(ratings, monkeypatch):
    learnt, learn = [], choice._learn
    monkeypatch.setattr(choice, "_learn", lambda data: learnt.append(1) or learn(data))
    first, second = EFFECTS.fit(ratings), bkit.GlobalEffects(1).fit(ratings)
    assert first.recommend(103, by="rating").columns == ["item", "title", "prediction"]
    assert not learnt
    for fit in (first, second, first.with_user(1, {"item": [7], "rating": [5]})):
        assert fit.recommend(103).columns == ["item", "title", "prediction", "because"]
    assert len(learnt) == 1


def test_held_out_pairs_have_no_say_in_the_choice(split):
    users = split.known.frame["user"].unique().sort()
    told, untold = (
        EFFECTS.fit(split, pairs=p).recommend(users, by="choice") for p in (None, False)
    )
    assert told.drop("prediction").equals(untold.drop("prediction"))


@given(st.floats(0.01, 100), st.floats(-50, 50))
def test_a_list_is_the_same_on_any_scale(frame, stretch, shift):
    other = bkit.Ratings.of(frame.with_columns(pl.col("rating") * stretch + shift))
    a, b = (EFFECTS.fit(r).recommend(103, 5) for r in (bkit.Ratings.of(frame), other))
    assert a.drop("prediction").equals(b.drop("prediction"))


@pytest.mark.parametrize("by", ["both", "rating", "choice", "popularity"])
def test_among_limits_the_offer(ratings, by):
    fit = EFFECTS.fit(ratings)
    everything = fit.recommend(103, 1000, by=by)
    seen = ratings.frame.filter(user=103)["item"]
    assert len(everything) + len(seen) == ratings.n_items
    some = everything[[2, 5, 11]]
    for among in (some, some["item"], {*some["item"], seen[0]}, [*some["item"]] * 2):
        assert fit.recommend(103, by=by, among=among).equals(some)
    assert fit.recommend(103, by=by, among=[]).equals(some[:0])
    assert fit.recommend([], by=by).is_empty()
    with pytest.raises(ValueError, match=r"unknown items: \[8\]"):
        fit.recommend(103, by=by, among=[7, 8])


def test_a_large_catalogue_keeps_its_most_rated_films(ratings, monkeypatch, caplog):
    monkeypatch.setattr(choice, "SIDE", 12)
    fit, films = (
        EFFECTS.fit(ratings),
        ratings.films.sort("ratings", "item", descending=[True, False]),
    )
    offered = fit.recommend(ratings.users, 100)["item"]
    assert "the 12 most rated of the 40 films" in caplog.text
    assert set(offered) == set(films["item"][:12])
    rest = fit.recommend(103, 3, among=films[12:])
    assert len(rest) == 3 and rest["because"].null_count() == 3


@pytest.mark.slow
def test_memory_is_bounded_at_200_000_films(caplog):
    item = np.arange(600_000)
    rng = np.random.default_rng(0)
    user = (rng.integers(3000, size=len(item)) * 3 + item // 200_000).astype(np.int32)
    fit = EFFECTS.fit(bkit.Ratings.of({"user": user, "item": item % 200_000, "rating": item % 7}))
    tracemalloc.start()
    assert len(fit.recommend(range(100))) == 1000
    assert "6,000 most rated of the 200,000" in caplog.text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500e6


@pytest.mark.parametrize("genre", ["Horror", "Children", "Musical", "Sci-Fi", "Documentary"])
def test_a_fan_gets_their_genre_and_a_hater_does_not(bundled, svdpp3, genre):
    films = bundled.films.filter(pl.col("genres").str.contains(genre))
    ten = films.sort("ratings", "item", descending=True)[:10]
    fan, hater = (svdpp3.with_user(0, ten.select("item", rating=r)).recommend(0) for r in (5, 1))
    assert len(fan.join(films, "item")) >= 5 > len(hater.join(films, "item"))
    assert set(fan["because"]) <= set(ten["title"])


def test_similar_films_rest_on_enough_ratings(bundled, svdpp3):
    films = bundled.films.sort("ratings", "item", descending=True)
    near = pl.concat(svdpp3.similar(item) for item in films["item"][:100]).join(films, "item")
    assert (near["ratings"] <= 5).mean() <= 0.02
    assert "Toy Story 2" in svdpp3.similar(1)["title"]


@pytest.mark.parametrize(
    "model",
    [bkit.bayesian(3, 40), bkit.RBM(), bkit.blend([EFFECTS, bkit.SimuFctr(2)])],
    ids=["bayesian", "RBM", "blend"],
)
def test_a_film_is_like_its_twin(model):
    frame = made_up(400, 20, 0.7)
    fit = model.fit(
        bkit.load(pl.concat([frame, frame.filter(item=7).with_columns(item=1000 + pl.col("item"))]))
    )
    assert fit.similar(7)["item"][0] == 1007
    assert 1007 in fit.similar(7, 3, by="rating")["item"]


@pytest.mark.parametrize("dated", [True, False])
def test_a_bayesian_guest_is_predicted_nearly_as_well_as_a_member(dated):
    frame = made_up(150, 40, 0.6)
    train, test = bkit.load(frame if dated else frame.drop("date")).random_split(0.3)
    late, model = pl.col("user") < 160, bkit.bayesian(4, 60)
    test, fit = test.frame.filter(late), model.fit(bkit.load(train.frame.filter(~late)))
    as_strangers = fit.rmse(test)
    for (user,), theirs in train.frame.filter(late).group_by("user"):
        fit = fit.with_user(user, theirs)
    assert fit.rmse(test) < model.fit(train).rmse(test) + 0.03 < as_strangers - 0.2
    ends = fit.interval(test)
    assert 0.85 < test["rating"].is_between(ends["low"], ends["high"]).mean() < 0.98
    assert (ends["high"] - ends["low"]).mean() < 2 * 1.65 * (as_strangers - 0.2)


def test_a_bayesian_fit_of_version_1_takes_a_guest_and_saves_it(tmp_path):
    fit = bkit.load_fit(VERSION_1 / "40-Bayesian.bkit")
    kind, harsh = (fit.with_user(1, {"item": [0, 7, 14], "rating": [r] * 3}) for r in (5, 1))
    pair = {"user": [1], "item": [21]}
    assert harsh.predict(pair) < fit.predict(pair) < kind.predict(pair)
    kind.save(tmp_path / "fit.bkit")
    assert bkit.load_fit(tmp_path / "fit.bkit").recommend(1).equals(kind.recommend(1))
    assert len(fit.similar(7, 3)) == 3


@pytest.mark.parametrize("by", ["both", "rating"])
def test_compare_lists_scores_what_recommend_offers(ratings, by):
    train, test = ratings.random_split(0.3)
    table = bkit.compare_lists({"ours": EFFECTS}, (train, test), 5, by=by, liked=4)
    assert table["model"].to_list() == ["most popular", "choice alone", "ours"]
    fit, held = EFFECTS.fit(train), test.frame
    liked = dict(held.filter(pl.col("rating") >= 4).group_by("user").agg("item").rows())
    for row, order in zip(table.to_dicts(), ("popularity", "choice", by), strict=True):
        lists = fit.recommend(train.users, 5, by=order)
        mine = {user: lists.filter(user=user)["item"].to_list() for user in liked}
        stars = lists.join(held, ["user", "item"])["rating"]
        expected = {
            "ndcg": np.mean([bkit.ndcg(mine[u], liked[u], lecture=False) for u in liked]),
            "recall": np.mean([len({*mine[u]} & {*liked[u]}) / len(liked[u]) for u in liked]),
            "stars": stars.mean(),
            "disliked": (stars <= train.r.mean() - train.r.std()).mean(),
            "films": lists["item"].n_unique(),
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)
        assert row["low"] <= row["difference"] <= row["high"]
        assert row["difference"] == pytest.approx(row["ndcg"] - table["ndcg"][0])


def test_compare_lists_shows_no_model_the_held_out_pairs(split):
    seen = []

    class Spy(bkit.Model):
        def learn(self, task, parent):
            seen.append((len(task.data), len(task.data.pairs)))
            return EFFECTS.learn(task, parent)

    bkit.compare_lists([Spy()], [split, (split.known, split.hidden)])
    assert seen == [(len(split.known), 0)] * 2


def test_compare_lists_names_what_is_wrong(split):
    for options, message in [({"by": "stars"}, "by must be"), ({"liked": 6}, "that they liked")]:
        with pytest.raises(ValueError, match=message):
            bkit.compare_lists(EFFECTS, split, **options)
    with pytest.raises(ValueError, match="always has a row 'most popular'"):
        bkit.compare_lists({"most popular": EFFECTS}, split)


def test_default_lists_beat_the_most_popular_films_by_far(bundled):
    table = bkit.compare_lists(EFFECTS, bundled.random_split(0.2))
    popular, _, ours = table.to_dicts()
    assert ours["low"] > 0.8 * popular["ndcg"] and ours["disliked"] < popular["disliked"]
