"""The workbench's plots show the ratings' own numbers, whatever the ratings lack."""

import numpy as np
import polars as pl
import pytest

import bkit
from bkit.course import plotted, workbench

SMALL = {
    "3 by 3": {"user": [1, 1, 2, 2, 3, 3], "item": [*"abbcac"], "rating": [5, 2, 4, 3, 1, 5]},
    "a rating each": {"user": [1, 2, 3, 4], "item": [*"abab"], "rating": [1, 2, 3, 4.5]},
    "one day": {"user": [1, 1, 2, 2, 3, 3], "item": [1, 2] * 3, "rating": [-5, -2, 4, 3, 1, 9],
                "date": ["2020-01-01"] * 6, "year": [1999, None] * 3, "genres": ["War", None] * 3},
}  # fmt: skip


def points(figure, series):
    return plotted.values(figure).filter(series=series).select("x", "y").to_numpy()


def test_the_plots_draw_what_a_group_by_gives(frame):
    frame = frame.with_columns(year=1990 + pl.col("item") % 4)
    ratings = bkit.load(frame)
    shares = frame.group_by("rating").agg(100 * pl.len() / len(frame)).sort("rating")
    assert points(workbench.distribution(ratings), "share") == pytest.approx(shares.to_numpy())
    users = frame["user"].value_counts()["count"].sort(descending=True)
    assert points(workbench.supports(ratings), "users")[:, 1].tolist() == users.to_list()
    month, age = (
        pl.col("date").dt.truncate("1mo").cast(int),
        pl.col("date").dt.year() - pl.col("year"),
    )
    for plot, x in ((workbench.by_date, month), (workbench.by_age, age)):
        means = frame.group_by(x=x).agg(pl.mean("rating")).sort("x")
        assert points(plot(ratings), "mean") == pytest.approx(means.to_numpy())
    table = bkit.compare(workbench.usual_models(ratings), ratings.prize_splits(), by="film support")
    drawn = points(workbench.errors(ratings, "film support"), "SVD")[:, 0]
    assert drawn == pytest.approx(table.filter(model="SVD")["rmse"].to_numpy())


def test_many_distinct_ratings_get_a_histogram(frame):
    ratings = bkit.load(frame.with_columns(rating=np.linspace(-10, 10, len(frame))))
    shares = points(workbench.distribution(ratings), "share")[:, 1]
    assert len(shares) == 40 and shares.sum() == pytest.approx(100)


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_every_plot_shows_itself_on_tiny_ratings(name):
    ratings = bkit.load(SMALL[name])
    plots = ("distribution", "supports", "by_date", "by_age", "ladder")
    figures = [getattr(workbench, plot)(ratings) for plot in plots]
    figures += [workbench.errors(ratings, by) for by in ("user support", "genre", "date")]
    assert all(figure._repr_png_()[0].startswith(b"\x89PNG") for figure in figures)
    assert sum(not figure.axes for figure in figures) == (0 if ratings.dated else 4)


def test_a_large_set_is_sampled_and_the_plot_says_so(ratings, monkeypatch):
    monkeypatch.setattr(workbench, "QUICK", len(ratings) / 2)
    assert "of 30 users" in workbench.ladder(ratings).axes[0].get_title("left")
    assert workbench.trials(ratings, whole=True)[0][0].ratings is ratings
