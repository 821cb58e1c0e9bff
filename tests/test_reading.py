"""The readers show their work, ask where a file is in doubt, and give advice that works."""

import argparse
import os
import re
import shlex
from datetime import date

import numpy as np
import pytest

import bkit
from bkit import course
from bkit.cli import main
from bkit.course import flags

STARS = [1, 2, 3, 4, 5, 4, 3, 5] * 10
FILMS = "Alien,Heat,Up"
ANSWERS = "Ann,9,3,7", "Bo,4,10,2", "Cy,1,6,6"
RATED = [
    (row.split(",")[0], film, int(mark))
    for row in ANSWERS
    for film, mark in zip(FILMS.split(","), row.split(",")[1:], strict=True)
]


def table(*ratings, separator=","):
    rows = [("user", "item", "rating"), *((n, 1, r) for n, r in enumerate(ratings))]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def rows(*ratings):
    return [(n, 1, r) for n, r in enumerate(ratings)]


def survey(*column, films=FILMS):
    """The three answers, with one more column if its header and cells are given."""
    lines = [f"Name,{films}", *ANSWERS]
    return "\n".join(map(",".join, zip(lines, map(str, column), strict=True)) if column else lines)


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.chdir(tmp_path)

    def save(content):
        (tmp_path / "r.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return str(tmp_path / "r.csv")

    return save


HARSH = [1] * 120 + [2] * 50 + [3] * 20 + [4] * 8 + [5] * 2
SHARES = [n / 32 for n in range(33)]
TURNED = ",Ann,Bo,Cy\nAlien,9,4,1\nHeat,3,10,6\nUp,7,2,6"
DATED = "user,item,rating,date\n1,1,3,{}\n"
# A file, which of the message's pieces of advice to follow, and the right result.
DOUBTS = {
    "a typo": (table(*STARS, 44), 0, rows(*STARS)),
    "meant after all": (table(*STARS, 44), 1, rows(*STARS, 44)),
    "markers": (table(*STARS, *[99] * 200, -1), 0, rows(*STARS)),
    "minus one": (table(*STARS, -1, -1), 0, rows(*STARS)),
    "nine": (table(*STARS, *[9] * 30), 0, rows(*STARS)),
    "among ones and zeros": (table(0, 1, 0, 99), 0, rows(0, 1, 0)),
    "words and blanks": (table(4, 5, "didn't say", "", "-"), 0, rows(4, 5)),
    "thousands": (table(1500, "1.200", separator=";"), 1, rows(1500, 1200)),
    "decimals": (table(3, "1.200", separator=";"), 0, rows(3, 1.2)),
    "repeated pair": (table(3) + "0,1,4", 0, rows(4)),
    "one film": ("user,item,rating\n1,Up,3\n2,UP.,4", 0, [(1, "Up", 3), (2, "Up", 4)]),
    "two users": ("user,item,rating\naB,1,3\nAb,1,4", 1, [("aB", 1, 3), ("Ab", 1, 4)]),
    "comments": (survey("Notes", "fun", 10, "long"), 0, RATED),
    "cp1252": ("user,item,rating\nZoë,1,3".encode("cp1252"), 0, [("Zoë", 1, 3)]),
    "month first": (DATED.format("01/02/2024"), 1, [(1, 1, 3, date(2024, 1, 2))]),
    "day first": (DATED.format("15/01/20"), 0, [(1, 1, 3, date(2020, 1, 15))]),
    "year first": (DATED.format("24-01-05 10:00"), 1, [(1, 1, 3, date(2024, 1, 5))]),
    "rounded time": (DATED.format("1.70E+09"), 0, [(1, 1, 3)]),
    "no header": ("1 10 40\n2 10 30\n", 0, [(1, 10, 40), (2, 10, 30)]),
    "UTF-16 without a mark": (table(3).encode("utf-16-le"), 0, rows(3)),
    "a typo among harsh stars": (table(*HARSH, 44), 0, rows(*HARSH)),
    "stars among shares": (table(*SHARES, 5), 0, rows(*SHARES)),
    "an unseen space": ("user,item,rating\nA,1,3\nA\u200b,2,4", 0, [("A", 1, 3), ("A", 2, 4)]),
    "thousands in an id": (
        'user,item,rating\n1234,1,3\n"1,234",2,4', 0, [("1234", 1, 3), ("1234", 2, 4)]
    ),
    "markers in a small file": (table(1, 1, 1, 1, 2, 3, 4, 5, 99), 0, rows(1, 1, 1, 1, 2, 3, 4, 5)),
    "two rating columns": ("user,item,Rating,rating\n0,1,4,2", 0, rows(4)),
    "age": (survey("Alter", 19, 18, 20), 0, RATED),
    "question": (survey("How often do you go?", 1, 3, 2), 0, RATED),
    "average": (survey("Schnitt", 6.3, 5.3, 4.3), 0, RATED),
    "a title with a question mark": (
        survey(films="Alien,Heat,Up?"), 1, [(u, i.replace("Up", "Up?"), r) for u, i, r in RATED]
    ),
    "a row per film": (
        survey().replace("Name", "Film"), 1, [(i, u, r) for u, i, r in RATED]
    ),
    "a row per song": (
        survey().replace("Name", "Song"), 1, [(i, u, r) for u, i, r in RATED]
    ),
    "a row per person after all": (survey().replace("Name", "Schüler"), 0, RATED),
    "films under no header": (TURNED, 1, sorted(RATED, key=lambda rated: rated[1])),
    "films under Name": ("Name" + TURNED, 1, sorted(RATED, key=lambda rated: rated[1])),
    "a last film that nobody rated": (survey("Jaws", "", "", ""), 0, RATED),
    "a statement": (survey("I enjoy horror", 1, 3, 2), 0, RATED),
    "ages that reach the scale": (
        "Name,A,B,C,D,Alter\nAnn,10,10,,,9\nBo,,,10,,11\nCy,,,,1,12",
        0,
        [("Ann", "A", 10), ("Ann", "B", 10), ("Bo", "C", 10), ("Cy", "D", 1)],
    ),
    "a survey's marker": (survey("Jaws", 99, 99, 8), 0, [*RATED, ("Cy", "Jaws", 8)]),
}  # fmt: skip
VALUE = r"""(?:"[^"]*"|\[.*?\]|\(.*?\)|[\w.-]+)"""
KEYWORDS = rf"\w+={VALUE}(?:, \w+={VALUE})*"
FLAG = r"""--[a-z-]+(?:="[^"]*"|=[\w.-]*| -?\d+ \d+)?"""


@pytest.mark.parametrize("doubt", DOUBTS)
def test_the_librarys_advice_works_the_first_time(save, doubt):
    content, which, right = DOUBTS[doubt]
    with pytest.raises(ValueError) as refusal:
        bkit.load(save(content))
    advice = eval(f"dict({re.findall(KEYWORDS, str(refusal.value))[which]})")
    assert bkit.load(save(content), **advice).frame.rows() == right


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_commands_advice_works_the_first_time(save, doubt, capsys):
    content, which, right = DOUBTS[doubt]
    assert main(["prize", "make", "prize", "--data", save(content)]) == 1
    advice = re.findall(f"{FLAG}(?: {FLAG})*", capsys.readouterr().err)[which]
    parser = argparse.ArgumentParser()
    flags.add(parser)
    flags.export(parser.parse_args(shlex.split(advice)))
    assert course.ratings().frame.rows() == right  # as a notebook's first cell gets them


def test_a_command_says_how_it_read(save, capsys):
    content = "user,item,rating\n" + "".join(
        f"{n // 9},{n},{r}\n" for n, r in enumerate([*STARS, 99])
    )
    assert main(["prize", "make", "a", "--data", save(content), "--missing", "99"]) == 0
    assert "Dropped as missing: 1 of" in capsys.readouterr().out
    assert main(["prize", "make", "b", "--data", save(content)]) == 1  # the flag is not remembered
    del os.environ["BKIT_DATA"]
    assert main(["prize", "make", "b", "--missing", "99"]) == 1
    assert "--missing needs --data" in capsys.readouterr().err


def test_a_notebook_reads_a_corrected_file_again(save):
    os.environ["BKIT_DATA"] = save(table(1, 2))
    os.utime("r.csv", (0, 0))
    assert course.ratings() is course.ratings()
    save(table(1, 3))
    assert course.ratings().r.tolist() == [1, 3]


def test_the_reading(save):
    text = "Club\nMember,Film,Stars,Mood\n1,Up,4,x\n1,Up,5,x\n2,Up,99.0,x\n3,Up,1,x\n"
    assert bkit.load(save(text), missing=99, keep="latest").reading.splitlines() == [
        "Read r.csv: 2 ratings from 1 to 5, undated.",
        "Left out above the header: 1 of the rows.",
        "A row per rating: user from 'Member', item from 'Film', rating from 'Stars'.",
        "Columns left out: 'Mood'.",
        "Dropped as missing: 1 of the ratings.",
        "Replaced by later ones: 1 of the ratings.",
    ]
    assert bkit.load(save(survey("Avg", 6.3, 5.3, 4.3))).reading.splitlines()[1:] == [
        "A row per user, from 'Name'.",
        "A column per item: 'Alien', 'Heat', 'Up'.",
        "Columns left out: 'Avg'.",
    ]


def test_two_ids_and_stars_need_no_header(save):
    ratings = bkit.load(save("1 10 4\n2 10 3.5\n"))
    assert ratings.frame.rows() == [(1, 10, 4), (2, 10, 3.5)]
    assert "user from column 0, item from column 1" in ratings.reading
    assert bkit.load(save("1\t10\t4\t1579131000")).frame.rows() == [(1, 10, 4, date(2020, 1, 15))]
    for doubtful in "1,4,10\n2,3,11", "1,10,4,5":  # the rating comes second; a decimal comma
        with pytest.raises(ValueError, match="if there is no header"):
            bkit.load(save(doubtful))


def test_a_declared_scale_refuses_and_never_drops(save):
    with pytest.raises(ValueError, match=r"line 4: the rating is outside the declared scale .'6'"):
        bkit.load(save(table(1, 5, 6)), scale=(1, 5))
    assert bkit.load(save(table(1, 5, 6)), scale=(1, 5), missing=6).r.tolist() == [1, 5]


@pytest.mark.parametrize("n", [300, 10_000])
@pytest.mark.parametrize("seed", range(10))
def test_scales_that_are_plainly_meant_load(n, seed):
    rng = np.random.default_rng(seed)
    shapes = [np.ceil(rng.lognormal(1, 1.8, n)), rng.lognormal(0, 1, n), rng.geometric(0.2, n)]
    shapes += [rng.normal(3, 1, n), rng.uniform(-10, 10, n), rng.random(n) < 0.02]
    steps = [1, 2, 4, 5], [-1, 1], [-1, 0, 1], [-2, -1, 0, 1, 2], [0, 25, 50, 100], range(11)
    for r in shapes + [rng.choice(scale, n) for scale in steps]:
        assert len(bkit.load({"user": range(n), "item": [0] * n, "rating": r})) == n


@pytest.mark.parametrize("prompt", ["Rating ", "How much did you like these? ", ""])
def test_a_forms_export(save, prompt):
    header = ",".join(f"{prompt}[{film}]" for film in FILMS.split(","))
    answers = "Ann,5 - Loved it,Haven't seen it,2\nBo,Haven’t seen it,1 (Awful),0 - Not seen"
    right = [("Ann", "Alien", 5), ("Ann", "Up", 2), ("Bo", "Heat", 1)]
    assert bkit.load(save(f"Name,{header}\n{answers}\nCy,,,3")).frame.rows()[:3] == right


def test_one_option_picks_the_films(save):
    path = save(survey("Mood", 1, 2, 3))
    for films in "Alien..Up", FILMS.split(","):
        assert bkit.load(path, films=films).frame.rows() == RATED
    with pytest.raises(ValueError, match="no column 'Jaws'"):
        bkit.load(path, films="Jaws")


def test_who_is_one_person(save):
    named = f"First name,Last name,{FILMS}\nAnn,Lee,1,,\nAnn,Roy,,2,\nBo,Lee,,,3"
    assert bkit.load(save(named)).users.to_list() == ["Ann Lee", "Ann Roy", "Bo Lee"]
    classes = f"Class,Nickname,{FILMS}\n" + "\n".join(f"A,{row}" for row in ANSWERS)
    assert bkit.load(save(classes)).frame.rows() == RATED
    nameless = save(f"{FILMS},Your favourite\n1,2,3,Big\n3,2,1,Jaws")
    assert bkit.load(nameless, wide=True).users.to_list() == [2, 3]  # the line numbers
    mixed = bkit.load(save("user,item,rating\n6,2.0,3\n6.0,Up,4\nguest,Up,5"))
    assert (mixed.users.to_list(), mixed.items.to_list()) == (["6", "guest"], ["2.0", "Up"])
