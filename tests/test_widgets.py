"""The live controls, moved from Python, on small data with awkward ids."""

import polars as pl
import pytest

import bkit
from bkit.course import live, widgets

pytestmark = pytest.mark.slow


@pytest.fixture
def panels(monkeypatch):
    found = []
    monkeypatch.setattr(live, "show", lambda *_, live: found.append(live))
    return found


@pytest.fixture(scope="module")
def survey(frame):
    film = pl.format("<b>${} a $day", "item")
    return bkit.load(frame.select("rating", user=pl.format("p{}", "user"), item=film))


def parts(panels):
    grid, note, picture = panels[-1].children
    return {control.description: control for control in grid.children}, note, picture


def test_the_builder_scores_the_ticked_model_on_probe(panels, split):
    widgets.builder(split)
    controls, note, _ = parts(panels)
    controls["implicit feedback"].value, controls["f"].value = False, 5
    fit = bkit.svd(5).fit(split.train, pairs=pl.concat([split.probe.pairs, split.qualifying]))
    assert f"{fit.n_parameters:,}" in note.value
    assert float(note.value.split("<b>")[-1][:6]) == pytest.approx(fit.rmse(split.probe), abs=0.002)
    controls["user factors"].value = False
    assert "q_i" not in note.value


def test_the_builder_samples_whole_users_of_a_large_set_and_says_so(split, monkeypatch):
    captions, sample = [], widgets._some_users(split, len(split.ratings) // 3)
    assert 0.33 <= len(sample.ratings) / len(split.ratings) < 0.4
    theirs = pl.col("user").is_in(sample.ratings.frame["user"].implode())
    for part in ("train", "probe", "test"):
        assert getattr(sample, part).frame.equals(getattr(split, part).frame.filter(theirs))
    monkeypatch.setattr(widgets, "LIVELY", len(split.ratings) // 3)
    monkeypatch.setattr(live, "show", lambda *texts, live: captions.append(texts[2]))
    widgets.builder(split)
    assert f"a sample of {sample.ratings.n_users} users" in captions[0]


def test_the_builder_offers_no_time_without_dates(panels, survey):
    widgets.builder(survey.prize_split())
    assert sum(control.disabled for control in parts(panels)[0].values()) == 5


def test_the_timeline_shows_users_and_films(panels, frame):
    widgets.timeline(bkit.load(frame.with_columns(date=pl.col("date").min())).prize_split())
    controls, note, picture = parts(panels)
    before = picture.value
    controls["user or film"].index = len(controls["user or film"].options) - 1
    assert picture.value != before
    assert note.value.endswith("on 1 day")


def test_the_map_searches_for_text_as_typed(panels, survey):
    widgets.film_map(bkit.svd(1).fit(survey))
    controls, note, _ = parts(panels)
    controls["search"].value = "<B>$21 a"
    assert note.value.startswith("3 films")
    assert "<B>" not in note.value
    controls["search"].value = "(none"
    assert note.value.startswith("0 films")


def test_the_rater_asks_for_a_rating_and_recovers(panels, survey):
    widgets.rater(bkit.svdpp(2).fit(survey), survey)
    controls, note, picture = parts(panels)
    assert len(controls) == 10
    for box in controls.values():
        box.index = 0
    assert (note.value, picture.layout.visibility) == ("Rate at least one film.", "hidden")
    box.index = 1
    assert note.value.startswith("From 1 of")
    assert picture.layout.visibility is None


def test_the_blender_scores_the_ticked_predictors(panels, split):
    models = {str(n): bkit.GlobalEffects(n) for n in (0, 1, 2, 10)}
    probe, hidden = bkit.probe_predictions(models, split), bkit.predictions(models, split)
    widgets.blender(probe, split.probe, hidden, split.hidden)
    controls, note, _ = parts(panels)
    controls["0"].value = False
    blended = bkit.mix(probe.select("1", "2"), split.probe).predict(hidden)
    assert f"{bkit.score({'blend': blended}, split.hidden)['rmse'][0]:.4f}" in note.value
