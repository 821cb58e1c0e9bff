"""A first look at any ratings. Each plot is one call, and returns a matplotlib figure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import bkit
from bkit.course.output import DPI, png
from bkit.course.plots import COLOURS, GREY, MARKERS, curves, figure, forest, margin, plain, rows
from bkit.course.source import splits
from bkit.ratings.ratings import Ratings, catalogued
from bkit.support.arrays import count

QUICK, SHARE = 120_000, 50  # models train on about so many ratings, or on one in so many if more
PERIODS = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}
SLICES = 30  # the most that are drawn


def distribution(ratings: Ratings) -> Figure:
    """How often each rating is given."""
    fig, ax = figure(height=3.2, xlabel="rating", ylabel="% of ratings", title=plain(ratings.name))
    values = np.unique(ratings.r[:: 1 + len(ratings) // 10**6])
    if len(values) <= 25:
        values, n = pl.Series("r", ratings.r).value_counts().sort("r").to_numpy().T
        width = 0.8 * np.diff(values).min(initial=np.ptp(ratings.r) or 1)
        ax.set_xticks(values[:: 1 + len(values) // 12])
    else:
        n, edges = np.histogram(ratings.r, 40)
        values, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    ax.bar(values, 100 * n / len(ratings), width, label="share")
    return _shown(fig)


def supports(ratings: Ratings) -> Figure:
    """How many ratings each user and each film has, from the most to the fewest."""
    fig, axes = figure(2, height=3.2, xscale="log", yscale="log", ylabel="ratings")
    for ax, side, codes in zip(axes, ("users", "films"), (ratings.u, ratings.i), strict=True):
        n = np.sort(count(codes, codes.max() + 1))[::-1]
        n = n[n > 0]
        rank = np.unique(np.geomspace(1, len(n), 300).round().astype(int))
        ax.plot(rank, n[rank - 1], marker="o" if len(n) < 40 else "", label=side)
        ax.set(xlabel="rank", title=f"{len(n):,} {side}, median {np.median(n):,g} ratings")
        ax.set(xlim=(0.9, max(1.1 * len(n), 10)), ylim=(0.9, max(1.2 * n[0], 10)))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter("{x:,.0f}")
        ax.minorticks_off()
    return _shown(fig)


def by_date(ratings: Ratings) -> Figure:
    """The mean rating and the number of ratings over time, in about a hundred steps at most."""
    if ratings.t is None:
        return _lacking(ratings, "dates")
    days = _totals(pl.Series(ratings.t).cast(pl.Date), ratings)
    name = next(
        (n for n, p in PERIODS.items() if days["x"].dt.truncate(p).n_unique() <= 100), "year"
    )
    fig = _trend(days.with_columns(pl.col("x").dt.truncate(PERIODS[name])), name)
    if np.ptp(ratings.t) < 7:  # or the axis would show hours
        fig.axes[0].set_xlim(ratings.t.min() - 4, ratings.t.max() + 4)
    return fig


def by_age(ratings: Ratings) -> Figure:
    """The mean rating and the number of ratings by the film's age when it was rated."""
    films = catalogued(ratings.items, ratings.catalog)
    if ratings.t is None or "year" not in films or not films["year"].count():
        return _lacking(ratings, "release years" if ratings.dated else "dates")
    age = pl.Series(ratings.t).cast(pl.Date).dt.year() - films["year"].gather(ratings.i)
    return _trend(_totals(age, ratings), "film's age in years")


def trials(ratings: Ratings, whole: bool = False) -> tuple[list[Any], str]:
    """Splits for `bkit.compare`, and what they are. Unless `whole`, a large set is sampled."""
    name, most = plain(ratings.name, 32), max(QUICK, len(ratings) / SHARE)
    if len(ratings) > most and not whole:
        sample = ratings.sample_users(max(round(ratings.n_users * most / len(ratings)), 1))
        return [sample.prize_split()], f"Quiz and Test of {sample.n_users:,} users of {name}"
    try:
        found = splits(ratings)
    except ValueError:  # too few users have two ratings
        n = min(5, len(ratings))
        return ratings.folds(n), f"{n} folds of {name}"
    if len(found) > 1:  # in a tiny survey, a split may leave nothing but equal ratings to learn
        found = [split for split in found if np.ptp(split.known.r)] or found
    return found, f"Quiz and Test of {name}" + f", {len(found)} splits" * (len(found) > 1)


def usual_models(ratings: Ratings) -> dict[str, Any]:
    """The report's ladder at 20 factors, as far as the ratings allow."""
    models = {"biases": bkit.baseline(), "SVD": bkit.svd(20), "SVD++": bkit.svdpp(20)}
    return models | ({"SVD++(3)": bkit.svdpp3(20)} if ratings.dated else {})


def ladder(
    ratings: Ratings, models: Mapping[str, Any] | None = None, whole: bool = False
) -> Figure:
    """Each model's RMSE on held-out ratings, and its difference from the first's."""
    held_out, where = trials(ratings, whole)
    fig = forest(bkit.compare(models or usual_models(ratings), held_out).drop_nulls("rmse"))
    fig.axes[0].set_title(where)
    return _shown(fig)


def errors(
    ratings: Ratings, by: str, models: Mapping[str, Any] | None = None, whole: bool = False
) -> Figure:
    """Where the models err: by "user support", "film support", "genre" or "date"."""
    held_out, where = trials(ratings, whole)
    table = bkit.compare(models or usual_models(ratings), held_out, by=by)
    if set(table[by]) == {"unknown"}:
        return _lacking(ratings, f"{by}s")
    fig = slices(table)
    fig.suptitle(where, x=0.01, ha="left", fontsize=12)
    return fig


def slices(table: pl.DataFrame) -> Figure:
    """A table of `compare(by=)`: each model's score, and the last one's gain with its interval."""
    by, _, metric = table.columns[:3]
    table = table.drop_nulls(metric)
    last = table.filter(model=table["model"][-1])
    first = table.filter(difference=0)["model"][0]
    largest = last.filter(pl.col("ratings").rank("ordinal", descending=True) <= SLICES)
    cut = f": the {SLICES} largest of {len(last):,}" * (len(last) > SLICES)
    fig, (left, right) = figure(2, height=2.1 + 0.25 * len(largest), sharey=True)
    rows(largest[by], left).set(xlabel=metric.upper(), ylabel=by + cut)
    y, drawn = np.arange(len(largest)), table.filter(pl.col(by).is_in(largest[by].implode()))
    for n, ((name,), scores) in enumerate(drawn.group_by("model", maintain_order=True)):
        left.plot(
            scores[metric], y, MARKERS[n % len(MARKERS)], label=plain(name, 24), ms=6, mfc="none"
        )
    fig.legend(loc="outside lower center", ncols=4)
    right.hlines(y, largest["low"].to_numpy(), largest["high"].to_numpy(), color=GREY, label="95%")
    right.plot(largest["difference"], y, "o", color=COLOURS[-1], label="difference")
    right.axvline(0, color=GREY, lw=1)
    right.set_xlabel(f"{plain(last['model'][0], 16)} minus {plain(first, 16)}, 95% interval")
    right.tick_params(left=False)
    margin(right, [f"{n:,}" for n in largest["ratings"]], "ratings")
    return _shown(fig)


def learning(history: pl.DataFrame) -> Figure:
    """A fit's `history`: its RMSE by epoch, on the training and on any validation ratings."""
    fig, ax = figure(height=3.2, xlabel="epoch", ylabel="RMSE")
    named = history.rename({"rmse": "training"})
    curves(ax, {name: (named["epoch"], named[name]) for name in named.columns[1:]})
    return _shown(fig)


def _totals(x: pl.Series, ratings: Ratings) -> pl.DataFrame:
    groups = pl.LazyFrame({"x": x, "r": ratings.r}).group_by("x")
    return groups.agg(total=pl.col("r").cast(float).sum(), n=pl.len()).collect().drop_nulls()


def _trend(totals: pl.DataFrame, xlabel: str) -> Figure:
    x, total, n = totals.group_by("x").sum().sort("x")
    fig, (left, right) = figure(2, height=3.2, xlabel=xlabel, sharex=True)
    # A mean of few ratings is noisy, so each dot's area shows how many it stands for.
    share = n.to_numpy() / n.to_numpy().max()
    mean = np.where(share < 0.002, np.nan, total / n)  # or a lone rating would set the axis
    left.scatter(x, mean, 6 + 90 * share, alpha=0.7, lw=0, label="mean")
    right.plot(x, n, ".", color=GREY, label="ratings")
    left.set_title("Mean rating")
    right.set(title="Number of ratings", ylim=(0, None))
    right.yaxis.set_major_formatter("{x:,.0f}")
    return _shown(fig)


def _lacking(ratings: Ratings, what: str) -> Figure:
    fig = Figure((8, 0.6))
    fig.text(0.01, 0.4, f"Nothing to draw: {plain(ratings.name)} has no {what}.", color=GREY)
    return _shown(fig)


def _shown(fig: Figure) -> Figure:
    """As a cell's last line, the figure shows itself without pyplot."""
    vars(fig)["_repr_png_"] = lambda: (png(fig), {"width": round(fig.get_figwidth() * DPI / 2)})
    return fig
