"""Finding films by title, and matching one person's export."""

import re
import unicodedata
from collections import Counter
from datetime import date

import numpy as np
import polars as pl
import pytest

import bkit

LETTERBOXD = """Date,Name,Year,Letterboxd URI,Rating
2024-01-15,The Matrix,1999,x,4.5
2024-01-16,Amélie,2001,x,5
2024-02-17,Psycho,1998,x,1
2024-02-18,Dune,2021,x,4
"""
IMDB = """Const,Your Rating,Date Rated,Title,Original Title,Title Type,IMDb Rating,Year
tt1,8,2020-03-04,Se7en,Se7en,Movie,8.6,1995
tt2,9,2020-03-04,Fargo,Fargo,TV Series,8.9,1996
tt3,1,2020-03-05,Chihiros Reise,Sen to Chihiro no kamikakushi,Movie,8.6,2001
"""


def typed(title):
    """As on a poster, on an English keyboard: no second name or accents, and the article first."""
    title = re.sub(r"( \([^()]*\))+$", "", title.strip())
    title = re.sub(r"^(.*), (The|An?|L[ae]s?|Il|El|Das|Der)$", r"\2 \1", title)
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", title))


def queries(ratings):
    films = ratings.films.drop_nulls("year").select("item", "title", "year").rows()
    plain = {item: re.sub(r"\W", "", typed(title).lower()) for item, title, _ in films}
    titles, dated = Counter(plain.values()), Counter((plain[i], year) for i, _, year in films)
    return [
        (item, typed(title), f" {year}" * (titles[plain[item]] > 1))
        for item, title, year in films
        if dated[plain[item], year] == 1
    ]


@pytest.mark.parametrize(
    ("text", "title", "year"),
    [
        ("Up", "Up", 2009),
        ("Her", "Her", 2013),
        ("Leon", "Léon: The Professional", 1994),
        ("The Titanic", "Titanic", 1997),
        ("titanic (1953)", "Titanic", 1953),
        ("Wall-E", "WALL·E", 2008),
        ("Spiderman", "Spider-Man", 2002),
        ("Oceans Eleven", "Ocean's Eleven", 2001),
        ("ocean's 11 1960", "Ocean's Eleven", 1960),
        ("Matrix 1999", "Matrix, The", 1999),
        ("godfather 2", "Godfather: Part II, The", 1974),
        ("Il Postino", "Postman, The", 1994),
        ("Pulp Fictoin", "Pulp Fiction", 1994),
        ("shawshenk", "Shawshank Redemption, The", 1994),
        ("termin", "Terminator 2", 1991),
        ("2012", "2012", 2009),
        ("Death Race 2000", "Death Race 2000", 1975),
    ],
)
def test_a_title_as_people_type_it_comes_first(bundled, text, title, year):
    first = bundled.find(text).row(0, named=True)
    assert first["title"].startswith(title) and first["year"] == year


@pytest.mark.parametrize("step", [30, pytest.param(1, marks=pytest.mark.slow)])
def test_every_title_comes_first_and_most_do_with_a_wrong_letter(bundled, step):
    rng, right, tried = np.random.default_rng(0), 0, 0
    for item, title, year in queries(bundled)[::step]:
        assert bundled.find(title + year)["item"][0] == item, title
        if letters := [found.start() for found in re.finditer("[A-Za-z]", title)]:
            k = rng.choice(letters)
            wrong = rng.choice(sorted(set("abcdefghijklmnopqrstuvwxyz") - {title[k].lower()}))
            found = bundled.find(title[:k] + wrong + title[k + 1 :] + year)
            right, tried = right + (item in found["item"][:1]), tried + 1
    assert right >= 0.95 * tried


def test_odd_searches_and_untitled_ratings(bundled, ratings):
    assert bundled.find("zzzzqqqq").columns == bundled.films.columns
    for text in ("zzzzqqqq", "[(*", "東京", "x" * 5000):
        assert bundled.find(text).is_empty()
    assert len(bundled.find("")) == bundled.n_items
    assert ratings.find(14)["item"][0] == 14


def test_exports_are_matched_and_converted(bundled, tmp_path, caplog):
    (tmp_path / "a.csv").write_text(LETTERBOXD, "utf-8")
    (tmp_path / "b.csv").write_text(IMDB, "utf-8")
    assert bundled.match(tmp_path / "a.csv").rows() == [
        (2571, "The Matrix", 4.5, date(2024, 1, 15)),
        (4973, "Amélie", 5, date(2024, 1, 16)),
        (2389, "Psycho", 1, date(2024, 2, 17)),
        (None, "Dune", 4, date(2024, 2, 18)),
    ]
    assert "1 of 4" in caplog.text and "Dune (2021); nearest: Dune (1984)" in caplog.text
    fit = bkit.baseline().fit(bundled).with_user(0, bundled.match(tmp_path / "a.csv"))
    assert len(fit.guests[0].data) == 3
    found = bundled.match(tmp_path / "b.csv").select("item", "rating").rows()
    assert found == [(47, 4), (None, 4.5), (5618, 0.5)]
    for name in ("a.csv", "b.csv"):
        with pytest.raises(ValueError, match=r"one person's.*ratings\.match"):
            bkit.load(tmp_path / name)


def test_doubt_is_never_guessed(bundled):
    given = {"Psycho": 5, "Psycho (1960)": 4, "The Batman": 3, "Pulp Fictoin": 2, "Matrix": 1}
    assert bundled.match(given)["item"].to_list() == [None, 1219, None, None, 2571]
    survey = bkit.load({"user": [1, 1, 2], "item": ["Dune", "Up", "Up"], "rating": [1, 5, 3]})
    mine = {"title": ["Dune", "Dune", "Up", "Up"], "year": [1984, 2021, 2009, 2009]}
    mine |= {"rating": [1, 2, 3, 4], "date": [f"2020-01-0{day}" for day in (1, 2, 4, 3)]}
    assert survey.match(mine).select("item", "rating").rows() == [(None, 1), (None, 2), ("Up", 3)]


def test_a_list_s_scale_is_shown_or_asked_for():
    tens = bkit.load({"user": [1, 1, 2], "item": ["Heat", "Up", "Up"], "rating": [1, 10, 6]})
    assert tens.match({"Heat": 3, "Up": 9})["rating"].to_list() == [3, 9]
    assert tens.match({"Heat": 30, "Up": 90})["rating"].to_list() == [3, 9]
    assert tens.match({"Heat": 3, "Up": 5}, scale=(1, 5))["rating"].to_list() == [6, 10]
    with pytest.raises(ValueError, match=r"several scales.*scale=\(1, 5\)"):
        tens.match({"Heat": 3, "Up": 5})
    with pytest.raises(ValueError, match="row 1: the rating is off the scale 1 to 5"):
        tens.match({"Heat": 3, "Up": 7}, scale=(1, 5))
    with pytest.raises(ValueError, match="no columns called title and rating"):
        tens.match(pl.DataFrame({"a": ["Up"], "b": [1]}))


def test_no_film_is_wrong_among_500_with_remakes_and_unknown_films(bundled):
    years = dict(bundled.films.select("item", "year").rows())
    known = queries(bundled)
    remade, single = [q for q in known if q[2]][:150], [q for q in known if not q[2]][::24]
    rows = [(item, title, years[item]) for item, title, _ in remade + single[:250]]
    rows += [(None, title, 2023) for _, title, _ in single[250:300]]  # later remakes
    rows += [(None, f"{title} Forever 9", years[item]) for item, title, _ in single[300:350]]
    items, titles, years = zip(*rows, strict=True)
    found = bundled.match({"Name": titles, "Year": years, "Rating": [4] * 500})
    assert found["item"].to_list() == list(items)
