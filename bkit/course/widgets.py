"""The live controls. Each is one call, and leaves a picture for readers without a kernel."""

import re
from functools import cache
from typing import Any

import ipywidgets as w
import numpy as np
import polars as pl

import bkit
from bkit.core.fit import Fit
from bkit.course.live import Drawing, code, live, tick, written
from bkit.course.output import escape
from bkit.course.personal import newcomer, rater, upload
from bkit.course.plots import COLOURS, GREY, curves, figure, label, plain, rows
from bkit.ratings.encoding import Data, Rows
from bkit.ratings.ratings import Ratings
from bkit.ratings.splits import Split
from bkit.ratings.titles import Titles, with_year
from bkit.support.arrays import Floats, count, rms

__all__ = ["blender", "builder", "film_map", "newcomer", "rater", "sample", "timeline", "upload"]
LIVELY = 120_000  # the ratings that a model can be trained on while the reader waits
MARKED = 8  # of the films that a search finds on the map


def builder(split: Split) -> None:
    """Tick terms and set f, then see the formula, the parameter count and the RMSE on Probe."""
    name, everyone, split = written(split, "split"), len(split.ratings), sample(split)
    name = name if len(split.ratings) == everyone else f"widgets.sample({name})"
    train, timed = split.train, ("drift", "day", "bins", "drifting", "daily")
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
        ticks[key].disabled = not train.dated
    f = w.SelectionSlider(options=[1, 2, 5, 10, 20, 50], value=20, description="f")
    f.continuous_update = False
    tried: dict[Any, tuple[int, float]] = {}

    def score(model: Any) -> tuple[int, float]:
        if model not in tried:
            fit = model.fit(train)
            tried[model] = fit.n_parameters, fit.rmse(split.probe)
        return tried[model]

    landmarks = {"biases": bkit.baseline(), "SVD": bkit.svd(10), "SVD++": bkit.svdpp(10)}
    if train.dated:
        landmarks["SVD++(3)"] = bkit.svdpp3(10)

    def draw() -> Drawing:
        on = {key: box.value for key, box in ticks.items()}
        model = bkit.UserBias(on["drift"], on["day"]) + bkit.ItemBias(30 if on["bins"] else None)
        if any(parts := [on[k] for k in ("own", "implicit", "asymmetric", "drifting", "daily")]):
            model += bkit.Factors(f.value, *parts)
        size, rmse = score(model)
        fig, ax = figure(height=3.2, xscale="log", xlabel="parameters", ylabel="RMSE on Probe")
        label(ax, size, rmse, f"your model: {rmse:.4f}", color=COLOURS[1])
        for title, landmark in landmarks.items():
            label(ax, *score(landmark), title, color=GREY)
        ax.plot(*zip(*tried.values(), strict=True), "o", color=GREY, alpha=0.6)
        ax.plot(size, rmse, "o", color=COLOURS[1], ms=8)
        ax.margins(0.2)
        ax.minorticks_off()
        ax.xaxis.set_major_formatter("{x:,.0f}")
        terms = re.sub(r"\b[A-Z]\w+\(", r"bkit.\g<0>", repr(model))
        said = f"{model._repr_latex_()} <b>{size:,}</b> parameters, RMSE <b>{rmse:.4f}</b>"
        return fig, said + code(f"({terms}).fit({name}.train).rmse({name}.probe)")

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
    titles, by_name = _titles(data), {str(user): u for u, user in enumerate(data.users)}
    films = [(titles.label(int(i)), ("i", int(i))) for i in _most(data.item_support, 100)]
    who = w.Dropdown(options=users + films, description="user or film")
    search = w.Text(description="or any", placeholder="user id or title", continuous_update=False)
    who.observe(lambda _: setattr(search, "value", ""), "value")

    def chosen() -> tuple[str, int]:
        if not (text := search.value.strip()):
            return who.value
        if (user := text.removeprefix("user ")) in by_name:
            return "u", by_name[user]
        if not (found := titles.search(text)):
            raise ValueError(f"No user or title is like {text}.")
        return "i", found[0]

    def draw() -> Drawing:
        side, place = chosen()
        role, id_ = ("user", data.users[place]) if side == "u" else ("item", data.items[place])
        name = f"user {id_}" if side == "u" else titles.label(place)
        if not len(every := np.flatnonzero(getattr(data, side) == place)):
            raise ValueError(f"All the ratings of {name} are hidden.")
        theirs = every[:: len(every) // 5000 + 1]
        rated = data.take(theirs)

        def alone(t: Any) -> Floats:
            """The predictions with a stranger on the other side, who adds nothing."""
            codes = {"u": data.n_users - 1, "i": data.n_items - 1} | {side: place}
            u, i = (np.full(len(t), codes[key], np.int32) for key in "ui")
            return chain.predict(Rows(u, i, t)) * data.unit

        other = "film" if side == "u" else "user"
        left = (data.r[theirs] - chain.predict(rated)) * data.unit + alone(rated.t)
        fig, ax = figure(ylabel=f"rating, less the {other}'s bias", title=plain(name))
        ax.plot(rated.t.astype("M8[D]"), left, ".", color=GREY, alpha=0.35, mew=0)
        seen, span = np.unique(rated.t), np.arange(rated.t.min() - 4, rated.t.max() + 5)
        t = span.astype(np.int32)
        if side == "u":  # a day without ratings has no day effect, so it shows the drift alone
            asked = data.pairs.t[data.pairs.u == place]
            t = np.setdiff1d(t, np.append(seen, asked))
            curves(ax, {"with the day": (seen.astype("M8[D]"), alone(seen))}, ls="", marker="o")
        trend = "drift" if side == "u" else "by period"
        curves(ax, {trend: (t.astype("M8[D]"), alone(t))}, lw=2.5, marker="")
        said = f"{_count(every, 'rating')} on {_count(np.unique(data.t[every]), 'day')}"
        return fig, said + code(f"{written(split, 'split')}.known.frame.filter({role}={id_!r})")

    caption = (
        f"Live: the list has the {len(users)} users whose days differ most and the {len(films)} "
        "most rated films; type for any other. Grey dots are ratings, and the rest is the fit."
    )
    alt = "Ratings over time as grey dots, with a fitted trend and each day's effect around it."
    live([who, search], draw, "02-timeline", caption, alt)


def film_map(fit: Fit) -> None:
    """Films placed by their factors, with a search by title."""
    data = fit.chain.data
    q, support = fit.chain.last_with("item_vectors")[:-1], data.item_support[:-1]
    popular, titles = _most(support, 400), _titles(data)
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
        fig, ax = figure(height=4.6, xlabel=f"factor {across.value}", ylabel=f"factor {up.value}")
        ax.plot(*xy[popular].T, ".", color=GREY, alpha=0.35, mew=0, zorder=1)
        ax.margins(0.12)
        words = search.value.strip()
        found = titles.search(words)
        named = found[:MARKED] if words else _apart(xy, popular[:120], 12).tolist()
        ax.plot(*xy[named].T, "o", color=COLOURS[bool(words)])
        for i in named:  # a long title gives way, but never its year
            title, year = with_year(titles.label(i)) if words else (data.films["title"][i], None)
            short = title if len(title) <= 28 else f"{title[:27]}…"
            label(ax, xy[i, 0], xy[i, 1], f"{short} ({year})" if year else short, fontsize=11)
        said = _count(found, "film") + (f" found for {escape(words)}" if words else "")
        said += f"; the first {MARKED} are marked" * (bool(words) and len(found) > MARKED)
        return fig, said + code(f"ratings.find({words!r})" if words else "ratings.films")

    caption = "Live: search the map. Dots are the most rated films, on the factors' principal axes."
    alt = "A scatter of films by two factors, with well-known titles labelled across it."
    live([search, across, up], draw, "03-film-map", caption, alt)


def blender(probe: pl.DataFrame, truth: Ratings, hidden: pl.DataFrame, answers: Ratings) -> None:
    """Choose predictors. Their weights come from `probe` and `truth`, and RMSE from the others."""
    boxes = [tick(name, True) for name in probe.columns]
    called = [
        written(*pair)
        for pair in zip(
            (probe, truth, hidden, answers),
            ("probe", "split.probe", "hidden", "split.hidden"),
            strict=True,
        )
    ]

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
        said = f"Blend of {len(chosen)}: <b>{blended:.4f}</b>; its best member: {best:.4f}"
        call = "bkit.score({{'blend': bkit.mix({1}.select({0}), {2}).predict({3})}}, {4})"
        return fig, said + code(call.format(chosen, *called))

    caption = "Live: choose predictors. Up to ten of them are drawn, those with the most weight."
    alt = "The RMSE of each chosen predictor and of their blend, beside bars for their weights."
    live(boxes, draw, "10-blender", caption, alt)


def sample(split: Split) -> Split:
    """Random users with about `LIVELY` ratings. Each stays in its part, so Test is unseen."""
    ratings = split.ratings
    if len(ratings) <= LIVELY:
        return split
    users = np.random.default_rng(0).permutation(len(ratings.users))
    enough = np.searchsorted(count(ratings.u, len(users))[users].cumsum(), LIVELY)
    rows = np.isin(ratings.u, users[: enough + 1], kind="table")
    return split.take(rows)


def _titles(data: Data) -> Titles:
    return Titles(data.films.with_columns(ratings=data.item_support[:-1]))


def _most(counts: Any, n: int) -> Any:
    """The places of the `n` largest counts, leaving out any that are 0."""
    return np.argsort(-counts, kind="stable")[: min(n, np.count_nonzero(counts))]


def _apart(xy: Floats, among: Any, n: int) -> Any:
    """`n` points that spread over the map: each is the farthest from those before it."""
    points, chosen = xy[among] / np.maximum(xy[among].std(axis=0), 1e-9), [0]
    for _ in range(n - 1):
        chosen.append(int(np.linalg.norm(points[:, None] - points[chosen], axis=2).min(1).argmax()))
    return among[np.unique(chosen)]


def _count(things: Any, noun: str) -> str:
    return f"{len(things):,} {noun}{'s' * (len(things) != 1)}"
