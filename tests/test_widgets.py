"""The live controls, moved from Python, on small data with awkward ids."""

import html
import re
from datetime import UTC, datetime

import polars as pl
import pytest

import bkit
from bkit.course import live, personal, widgets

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


def run(note, **names):
    """The result of the line of code that a control shows."""
    line = re.sub("</?span>", "", re.search("<pre.*?>(.*)</pre>", note.value)[1])
    return eval(html.unescape(line), {"bkit": bkit, "widgets": widgets} | names)


def send(button, name, text):
    content = memoryview(text.encode())
    if isinstance(button.value, dict):  # ipywidgets 7
        button.set_trait("value", {name: {"content": content}})
    else:
        facts = {"type": "", "size": len(content), "last_modified": datetime.now(UTC)}
        button.value = ({"name": name, "content": content, **facts},)


def test_the_builder_scores_the_ticked_model_as_a_cell_would(panels, split):
    widgets.builder(split)
    controls, note, _ = parts(panels)
    controls["user bias by day"].value, controls["f"].value = True, 5
    fit = (bkit.UserBias(daily=True) + bkit.ItemBias() + bkit.Factors(5, implicit=True)).fit(
        split.train
    )
    assert f"{fit.n_parameters:,}" in note.value and f"{fit.rmse(split.probe):.4f}" in note.value
    assert run(note, split=split) == fit.rmse(split.probe)
    controls["user factors"].value = controls["implicit feedback"].value = False
    assert "q_i" not in note.value


def test_the_builder_samples_whole_users_of_a_large_set_and_says_so(split, monkeypatch):
    monkeypatch.setattr(widgets, "LIVELY", len(split.ratings) // 3)
    captions, sample = [], widgets.sample(split)
    assert 0.33 <= len(sample.ratings) / len(split.ratings) < 0.4
    theirs = pl.col("user").is_in(sample.ratings.frame["user"].implode())
    for part in ("train", "probe", "test"):
        assert getattr(sample, part).frame.equals(getattr(split, part).frame.filter(theirs))
    monkeypatch.setattr(live, "show", lambda *texts, live: captions.append(texts[2]))
    widgets.builder(split)
    assert f"a sample of {sample.ratings.n_users} users" in captions[0]


def test_the_builder_offers_no_time_without_dates(panels, survey):
    widgets.builder(survey.prize_split())
    assert sum(control.disabled for control in parts(panels)[0].values()) == 5


def test_the_timeline_shows_users_and_films(panels, frame):
    split = bkit.load(frame.with_columns(date=pl.col("date").min())).prize_split()
    widgets.timeline(split)
    controls, note, picture = parts(panels)
    before = picture.value
    controls["user or film"].index = len(controls["user or film"].options) - 1
    assert picture.value != before
    controls["or any"].value = "103"
    assert run(note, split=split).equals(theirs := split.known.frame.filter(user=103))
    assert note.value.startswith(f"{len(theirs)} ratings on 1 day<")
    controls["or any"].value = "nobody"
    assert note.value == "No user or title is like nobody."


def test_the_map_searches_for_text_as_typed(panels, survey):
    widgets.film_map(bkit.svd(1).fit(survey))
    controls, note, _ = parts(panels)
    controls["search"].value = "<B>$21 a"
    assert note.value.startswith("3 films") and len(run(note, ratings=survey)) == 3
    assert "<B>" not in note.value
    controls["search"].value = "(none"
    assert note.value.startswith("0 films")


def test_the_rater_starts_empty_and_takes_a_search_or_an_export(panels, bundled):
    widgets.rater(fit := bkit.baseline().fit(bundled), bundled)
    controls, note, _ = parts(panels)
    assert "rated nothing yet" in note.value
    controls["search"].value = "the shinning"
    controls["your rating"].value = 5
    assert "You have rated 1. Shining, The (1980): 5" in note.value
    assert set(run(note, fit=fit)["because"]) == {"Shining, The"}
    controls["search"].value = "alien"
    assert controls["your rating"].value is None and "You have rated 1." in note.value
    send(controls["Your export"], "a.csv", "Name,Year,Rating\nAlien,1979,4.2\nDune,2021,3\n")
    assert "Matched 1 of the export&#x27;s 2 titles. Left out: Dune" in note.value
    assert "You have rated 2. Alien (1979): 4.2;" in note.value
    send(controls["Your export"], "b.csv", "nonsense")
    assert "b.csv has no columns" in note.value and "You have rated 2." in note.value
    controls["your rating"].value = None
    assert "You have rated 1." in note.value


def test_the_rater_copes_with_someone_who_has_seen_everything(panels):
    tiny = bkit.load({"user": ["a", "a", "b"], "item": ["<b>$", "Up", "Up"], "rating": [1, 2, 3]})
    widgets.rater(bkit.baseline().fit(tiny), tiny)
    controls, note, _ = parts(panels)
    controls["film"].index, controls["your rating"].value = 1, 3
    assert "You have rated 1. &lt;b&gt;" in note.value and "<b>" not in note.value
    controls["film"].index, controls["your rating"].value = 0, 3
    assert "rated every film" in note.value


def test_an_upload_is_returned_when_its_cell_runs_again(monkeypatch):
    buttons, make = [], personal.w.FileUpload
    monkeypatch.setattr(personal, "_uploads", [])
    monkeypatch.setattr(
        personal.w, "FileUpload", lambda **x: buttons.append(make(**x)) or buttons[-1]
    )
    assert widgets.upload() is None
    send(buttons[0], "club.csv", "user,item,rating\n1,2,3\n")
    assert repr(bkit.load(widgets.upload())).startswith("<club.csv: 1 ratings")


def test_the_blender_scores_the_ticked_predictors(panels, split):
    models = {str(n): bkit.GlobalEffects(n) for n in (0, 1, 2, 10)}
    probe, hidden = bkit.probe_predictions(models, split), bkit.predictions(models, split)
    widgets.blender(probe, split.probe, hidden, split.hidden)
    controls, note, _ = parts(panels)
    controls["0"].value = controls["10"].value = False
    blended = bkit.mix(probe.select("1", "2"), split.probe).predict(hidden)
    assert f"{bkit.score({'blend': blended}, split.hidden)['rmse'][0]:.4f}" in note.value
    assert f"{run(note, split=split, probe=probe, hidden=hidden)['rmse'][0]:.4f}" in note.value
