"""The five live controls. Each is one call, and leaves a picture for readers without a kernel."""

from contextlib import suppress
from functools import cache
from typing import Any

import ipywidgets as w
import numpy as np
import polars as pl

import bkit
from bkit.core.fit import Fit
from bkit.core.task import Task
from bkit.course.live import Drawing, live, tick
from bkit.course.output import escape
from bkit.course.plots import COLOURS, GREY, curves, figure, label, margin, plain, rows
from bkit.ratings.encoding import Rows
from bkit.ratings.ratings import Ratings
from bkit.ratings.splits import Split
from bkit.ratings.titles import Titles
from bkit.support.arrays import Floats, count, rms

LIVELY = 120_000  # the ratings that a model can be trained on while the reader waits


def builder(split: Split) -> None:
    """Tick terms and set f, then see the formula, the parameter count and the RMSE on Probe."""
    everyone, split = len(split.ratings), _some_users(split, LIVELY)
    task, timed = Task.of(split).rehearsal, ("drift", "day", "bins", "drifting", "daily")
    ticks = {
        "own": tick("user factors", True),
        "implicit": tick("implicit feedback", True),
        "asymmetric": tick("asymmetric factors"),
        "drift": tick("user bias drifts"),
        "day": tick("user bias by day"),
        "bins": tick("film bias by period"),
        "drifting": tick("factors drift"),
        "daily": tick("factors by day"),
    }
    for key in timed:
        ticks[key].disabled = not task.data.dated
    f = w.SelectionSlider(options=[1, 2, 5, 10, 20, 50], value=20, description="f")
    f.continuous_update = False
    tried: dict[Any, tuple[int, float]] = {}

    def score(model: Any) -> tuple[int, float]:
        if model not in tried:
            fit = Fit(model, model.train(task))
            tried[model] = fit.n_parameters, fit.rmse(split.probe)
        return tried[model]

    landmarks = {"biases": bkit.baseline(), "SVD": bkit.svd(10), "SVD++": bkit.svdpp(10)}
    if task.data.dated:
        landmarks["SVD++(3)"] = bkit.svdpp3(10)

    def draw() -> Drawing:
        on = {key: box.value for key, box in ticks.items()}
        model = bkit.UserBias(on["drift"], on["day"]) + bkit.ItemBias(30 if on["bins"] else None)
        if any(parts := [on[k] for k in ("own", "implicit", "asymmetric", "drifting", "daily")]):
            model += bkit.Factors(f.value, *parts)
        size, rmse = score(model)
        fig, ax = figure(height=3.2, xscale="log", xlabel="parameters", ylabel="RMSE on Probe")
        label(ax, size, rmse, f"your model: {rmse:.4f}", color=COLOURS[1])
        for name, landmark in landmarks.items():
            label(ax, *score(landmark), name, color=GREY)
        ax.plot(*zip(*tried.values(), strict=True), "o", color=GREY, alpha=0.6)
        ax.plot(size, rmse, "o", color=COLOURS[1], ms=8)
        ax.margins(0.2)
        ax.minorticks_off()
        ax.xaxis.set_major_formatter("{x:,.0f}")
        return fig, f"{model._repr_latex_()} <b>{size:,}</b> parameters, RMSE <b>{rmse:.4f}</b>"

    caption = "Live: build a model, trained without Probe. The named grey ones have f = 10."
    if len(split.ratings) < everyone:
        caption += f" To keep it quick, it uses a sample of {split.ratings.n_users:,} users."
    alt = "RMSE on Probe against number of parameters, for four known models and the chosen one."
    live([*ticks.values(), f], draw, "04-builder", caption, alt)


def timeline(split: Split) -> None:
    """One user's or film's ratings over time, with the drift, bins and day effects fitted."""
    fit = (bkit.UserBias(drift=True, daily=True) + bkit.ItemBias(bins=30)).fit(split)
    chain, data = fit.chain, fit.chain.data
    moods = fit.arrays["days"].group_by("user").agg(swing=(pl.col("b_ut") ** 2).sum())
    moody = moods.sort("swing", "user", descending=True)["user"].head(100)
    users = [(f"user {user}", ("u", data.users.index_of(user))) for user in moody]
    films = [(data.films["title"][int(i)], ("i", i)) for i in _most(data.item_support, 100)]
    who = w.Dropdown(options=users + films, description="user or film")

    def draw() -> Drawing:
        side, code = who.value
        theirs = np.flatnonzero(getattr(data, side) == code)
        theirs = theirs[:: len(theirs) // 5000 + 1]
        rated = data.take(theirs)

        def alone(t: Any) -> Floats:
            """The predictions with a stranger on the other side, who adds nothing."""
            codes = {"u": data.n_users - 1, "i": data.n_items - 1} | {side: code}
            u, i = (np.full(len(t), codes[key], np.int32) for key in "ui")
            return chain.predict(Rows(u, i, t)) * data.unit

        other = "film" if side == "u" else "user"
        left = (data.r[theirs] - chain.predict(rated)) * data.unit + alone(rated.t)
        fig, ax = figure(ylabel=f"rating, less the {other}'s bias", title=plain(who.label))
        ax.plot(rated.t.astype("M8[D]"), left, ".", color=GREY, alpha=0.35, mew=0)
        seen, span = np.unique(rated.t), np.arange(rated.t.min() - 1, rated.t.max() + 2)
        t = span.astype(np.int32)
        if side == "u":  # a day without ratings has no day effect, so it shows the drift alone
            asked = data.pairs.t[data.pairs.u == code]
            t = np.setdiff1d(t, np.append(seen, asked))
            curves(ax, {"with the day": (seen.astype("M8[D]"), alone(seen))}, ls="", marker="o")
        trend = "drift" if side == "u" else "by period"
        curves(ax, {trend: (t.astype("M8[D]"), alone(t))}, lw=2.5, marker="")
        return fig, f"{_count(theirs, 'rating')} on {_count(seen, 'day')}"

    caption = "Live: pick a user or a film. Grey dots are ratings, and the rest is what was fitted."
    alt = "Ratings over time as grey dots, with a fitted trend and each day's effect around it."
    live([who], draw, "02-timeline", caption, alt)


def film_map(fit: Fit) -> None:
    """Films placed by their factors, with a search by title."""
    data = fit.chain.data
    q, support = fit.chain.last_with("item_vectors")[:-1], data.item_support[:-1]
    popular, titles = _most(support, 400), data.films["title"]
    # Any rotation of the factors predicts the same, so turn them to show the most spread.
    q = q - q[popular].mean(axis=0)
    places = q @ np.linalg.svd(q[popular], full_matrices=False)[2].T
    places *= np.where(places[popular[0]] < 0, -1, 1)
    search = w.Text(description="search", placeholder="words of a title, then Enter")
    search.continuous_update = False
    choices = range(1, min(places.shape[1], 10) + 1)
    across = w.Dropdown(options=choices, description="across")
    up = w.Dropdown(options=choices, value=min(2, len(choices)), description="up")

    def draw() -> Drawing:
        xy = places[:, [across.value - 1, up.value - 1]]
        fig, ax = figure(height=6, xlabel=f"factor {across.value}", ylabel=f"factor {up.value}")
        ax.plot(*xy[popular].T, ".", color=GREY, alpha=0.35, mew=0, zorder=1)
        ax.margins(0.12)
        words = search.value.strip()
        found = np.array(Titles(data.films).search(words), int)
        named = found[_most(support[found], 8)] if words else _apart(xy, popular[:120], 16)
        ax.plot(*xy[named].T, "o", color=COLOURS[bool(words)])
        for i in named:
            label(ax, xy[i, 0], xy[i, 1], titles[int(i)], fontsize=8.5)
        return fig, _count(found, "film") + (f" found for {escape(search.value)}" if words else "")

    caption = "Live: search the map. Dots are the most rated films, on the factors' principal axes."
    alt = "A scatter of films by two factors, with well-known titles labelled across it."
    live([search, across, up], draw, "03-film-map", caption, alt)


def rater(fit: Fit, ratings: Ratings) -> None:
    """Rate ten films that many have seen and that divide opinion, and get recommendations."""
    data = fit.chain.data
    spread = ratings.frame.group_by("item").agg(split=pl.col("rating").std(ddof=0) * pl.len())
    asked = spread.join(data.films, on="item").sort("split", "item", descending=True)
    asked = asked.head(min(10, len(asked) // 2))
    steps = np.unique(ratings.r)
    steps = steps if len(steps) <= 11 else np.linspace(data.low, data.high, 11)
    scale = [("not seen", None), *((f"{step:g}", float(step)) for step in steps[::-1])]
    boxes = [w.Dropdown(options=scale, description=_short(title)) for title in asked["title"]]
    for box, index in zip(boxes, (1, len(steps), 1), strict=False):  # an example to start from
        box.index = index
    last: Any = data.users.max()
    you = f"{last} and you" if isinstance(last, str) else last + 1

    def draw() -> Drawing:
        given = asked.with_columns(rating=pl.Series([box.value for box in boxes], dtype=pl.Float64))
        if (given := given.drop_nulls("rating")).is_empty():
            raise ValueError("Rate at least one film.")
        yours = fit.with_user(you, given.select("item", "rating"))
        best = yours.recommend(you, 6)
        fig, ax = figure(height=3.2, xlabel="predicted rating")
        rows(best["title"], ax)
        ax.plot(best["prediction"], range(len(best)), "o", ms=8)
        ax.margins(x=0.2)
        liked = given.filter(pl.col("rating") > fit.mean)["item"]
        margin(ax, [_reason(yours, you, item, liked) for item in best["item"]], fontsize=8.5)
        return fig, f"From {len(given)} of your ratings, the top pick is {escape(best['title'][0])}"

    caption = "Live: rate what you have seen. Beside each film is the term that raises it most."
    alt = "Six recommended films, each with its predicted rating and the reason for it."
    live(boxes, draw, "13-rater", caption, alt)


def blender(probe: pl.DataFrame, truth: Ratings, hidden: pl.DataFrame, answers: Ratings) -> None:
    """Choose predictors. Their weights come from `probe` and `truth`, and RMSE from the others."""
    boxes = [tick(name, n < 3) for n, name in enumerate(probe.columns)]

    @cache
    def rmse(name: str) -> float:
        return rms(hidden[name].to_numpy().clip(truth.r.min(), truth.r.max()) - answers.r)

    def draw() -> Drawing:
        if not (chosen := [n for n, box in zip(probe.columns, boxes, strict=True) if box.value]):
            raise ValueError("Tick at least one predictor.")
        mix = bkit.mix(probe.select(chosen), truth)
        weights = mix.weights.filter(pl.col("member").is_in(chosen))
        top = weights[np.sort(_most(weights["weight"].abs().to_numpy() + 1, 10))]
        blended, alone = rms(mix.predict(hidden) - answers.r), [rmse(n) for n in top["member"]]
        fig, (left, right) = figure(2, height=1.6 + 0.25 * len(top), sharey=True)
        rows([*top["member"], "the blend"], left).set_xlabel("RMSE on Quiz and Test")
        left.plot(alone, range(len(top)), "o", ms=7)
        left.plot(blended, len(top), "D", color=COLOURS[1], ms=8)
        left.axvline(blended, color=COLOURS[1], lw=1)
        right.barh(range(len(top)), top["weight"], 0.6)
        right.set_xlabel("weight, learnt on Probe")
        best = min(map(rmse, chosen))
        return fig, f"Blend of {len(chosen)}: <b>{blended:.4f}</b>; its best member: {best:.4f}"

    caption = "Live: choose predictors. Up to ten of them are drawn, those with the most weight."
    alt = "The RMSE of each chosen predictor and of their blend, beside bars for their weights."
    live(boxes, draw, "10-blender", caption, alt)


def _some_users(split: Split, most: int) -> Split:
    """Random users with about `most` ratings. Each rating stays in its part, so Test is unseen."""
    ratings = split.ratings
    if len(ratings) <= most:
        return split
    users = np.random.default_rng(0).permutation(len(ratings.users))
    enough = np.searchsorted(count(ratings.u, len(users))[users].cumsum(), most)
    rows = np.isin(ratings.u, users[: enough + 1], kind="table")
    return split.take(rows)


def _most(counts: Any, n: int) -> Any:
    """The places of the `n` largest counts, leaving out any that are 0."""
    return np.argsort(-counts, kind="stable")[: min(n, np.count_nonzero(counts))]


def _apart(xy: Floats, among: Any, n: int) -> Any:
    """`n` points that spread over the map: each is the farthest from those before it."""
    points, chosen = xy[among] / np.maximum(xy[among].std(axis=0), 1e-9), [0]
    for _ in range(n - 1):
        chosen.append(int(np.linalg.norm(points[:, None] - points[chosen], axis=2).min(1).argmax()))
    return among[np.unique(chosen)]


def _reason(fit: Fit, user: Any, item: Any, liked: pl.Series) -> str:
    """The largest term that not every film shares, and the nearest film that the user liked."""
    shared = ["mean", "user bias", "user drift", "user day"]
    parts = fit.explain(user, item).filter(~pl.col("term").is_in(shared))
    lines = [f"{value:+.2f} from {plain(t, 34)}" for t, value in parts.top_k(1, by="value").rows()]
    with suppress(TypeError):  # biases alone have no notion of similar films
        near = fit.similar(item, fit.chain.data.n_items).filter(pl.col("similarity") > 0.2)
        near = near.filter(pl.col("item").is_in(liked.implode()))
        lines += [f"like {plain(title, 34)}" for title in near["title"].head(1)]
    return "\n".join(lines)


def _count(things: Any, noun: str) -> str:
    return f"{len(things):,} {noun}{'s' * (len(things) != 1)}"


def _short(title: str) -> str:
    return title if len(title) <= 28 else f"{title[:27]}…"
