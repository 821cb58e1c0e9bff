"""Made-up ratings in the layouts of the Netflix Prize."""

import gzip
import io
import tarfile
import zipfile
from datetime import date

import numpy as np
import polars as pl
import pytest
from conftest import made_up
from hypothesis import given
from hypothesis import strategies as st

import bkit
from bkit import course
from bkit.readers import netflix, parsed

FILMS = {
    10: b"10:\n2649429,2,1999-11-11\n7,1,2004-02-29\n",
    1: b"1:\n30,3,2005-09-06\n7,5,2005-12-31\n8,4,2003-01-01\n",
    2: b"2:\n8,2,2002-06-07\n30,1,2002-06-08\n",
}
OTHERS = {
    "movie_titles.txt": b'1,2003,Caf\xe9, The\n2,NULL,A "B" C\n10,1999,=1+1\n',
    "probe.txt": b"1:\n7\n30\n10:\n7\n",
    "qualifying.txt": b"10:\n8,2005-12-19\n30,2005-01-02\n2:\n7,2005-11-08\n",
}
TRAINING = {f"training_set/mv_{movie:07}.txt": text for movie, text in FILMS.items()}
KAGGLE = {name.replace("titles.txt", "titles.csv"): text for name, text in OTHERS.items()} | {
    "combined_data_1.txt": FILMS[1] + FILMS[2],
    "combined_data_2.txt": FILMS[10],
}


def tar(files, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def original(files=OTHERS):
    inside = {"README": b"", "training_set.tar": tar(TRAINING)} | files
    return tar({f"download/{name}": content for name, content in inside.items()}, "w:gz")


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder / name if len(files) == 1 else folder


LAYOUTS = {
    "archive": {"nf_prize_dataset.tar.gz": original()},
    "half unpacked": OTHERS | {"training_set.tar": tar(TRAINING)},
    "unpacked": OTHERS | TRAINING | {"training_set.tar": tar(TRAINING)},
    "kaggle": KAGGLE,
    "kaggle zip": {"archive.zip": zipped(KAGGLE)},
    "CRLF": {name: text.replace(b"\n", b"\r\n") for name, text in KAGGLE.items()},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("block", [7, 1 << 20])
def test_every_layout_gives_the_same_ratings(tmp_path, layout, block, monkeypatch):
    monkeypatch.setattr(netflix, "BLOCK", block)
    monkeypatch.setattr(parsed, "LARGE", 0)
    source = lay_out(tmp_path / "data", LAYOUTS[layout])
    for _ in "parsed", "cached":
        ratings = bkit.load(source)
        assert ratings.frame.rows() == [
            (30, 1, 3, date(2005, 9, 6)),
            (7, 1, 5, date(2005, 12, 31)),
            (8, 1, 4, date(2003, 1, 1)),
            (8, 2, 2, date(2002, 6, 7)),
            (30, 2, 1, date(2002, 6, 8)),
            (2649429, 10, 2, date(1999, 11, 11)),
            (7, 10, 1, date(2004, 2, 29)),
        ]
        assert ratings.catalog.rows() == [
            (1, "Café, The", 2003),
            (2, 'A "B" C', None),
            (10, "=1+1", 1999),
        ]
        assert np.flatnonzero(ratings.official_probe).tolist() == [0, 1, 6]
        assert ratings.official_qualifying.pairs.row(2) == (7, 2, date(2005, 11, 8))
    assert ratings.prize_split().train.r.tolist() == [4, 2, 1, 2]


def test_a_submission_follows_the_qualifying_file(tmp_path, ratings):
    official = bkit.load(lay_out(tmp_path, KAGGLE))
    fit = bkit.GlobalEffects(2).fit(official)
    bkit.write_submission(fit, official, tmp_path / "out.txt")
    first, a, b, second, c = (tmp_path / "out.txt").read_text().splitlines()
    assert (first, second) == ("10:", "2:")
    expected = fit.predict({"user": [8, 30, 7], "item": [10, 10, 2]})
    np.testing.assert_allclose([float(a), float(b), float(c)], expected, atol=1e-4)
    with pytest.raises(ValueError, match="no official qualifying"):
        bkit.write_submission(fit, ratings, tmp_path / "out.txt")


@pytest.mark.parametrize(
    "line",
    [b"9,6,2005-01-01", b"9,3,2005-02-30", b"9,3,2005-01-1", b"9,3", b"x", b"9,3.5,2005-01-01"],
)
def test_a_malformed_line_is_named(tmp_path, line):
    lay_out(tmp_path, KAGGLE | {"combined_data_2.txt": FILMS[10] + b"\n" + line})
    with pytest.raises(ValueError, match=r"combined_data_2.txt, line 5: .*customer,rating,YYYY"):
        bkit.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("probe.txt", None, "probe.txt is missing"),
        ("qualifying.txt", None, "qualifying.txt is missing"),
        ("movie_titles.csv", None, "movie_titles.txt is missing"),
        ("movie_titles.csv", b"1,2003,A\n", "film 2 is not in the titles"),
        ("movie_titles.csv", b"1,2003,A\nB\n", "line 2: expected id,year,title"),
        ("combined_data_2.txt", None, "1 films have no ratings, the first being 10"),
        ("combined_data_2.txt", b"10:\n8,1,2004-01-01\n", "lists customer 7 under film 10"),
        ("combined_data_2.txt", b"8,1,2004-01-01\n", "line 1: expected a line 'movie:'"),
        ("combined_data_3.txt", FILMS[2], "rates film 2 twice"),
    ],
)
def test_a_missing_or_wrong_part_is_named(tmp_path, name, content, message):
    files = {name: text for name, text in (KAGGLE | {name: content}).items() if text}
    with pytest.raises(ValueError, match=message):
        bkit.load(lay_out(tmp_path, files))


def test_a_cut_archive_is_refused(tmp_path):
    for name, whole in ("a.tar.gz", original()), ("a.zip", zipped(KAGGLE)):
        for size in (*range(0, len(whole), 37), len(whole) - 1):
            with pytest.raises(ValueError, match="cut off or damaged"):
                bkit.load(lay_out(tmp_path, {name: whole[:size]}))


def test_nothing_is_unpacked(tmp_path):
    source = lay_out(tmp_path / "a", {"a.tar.gz": original(OTHERS | {"../../out.txt": b"!"})})
    assert len(bkit.load(source)) == 7
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [source]


lines = st.tuples(st.integers(1, 5), st.dates(date(1900, 1, 1), date(2099, 12, 31)))


@given(st.dictionaries(st.integers(0, 2_649_429), lines, min_size=1))
def test_one_training_file_reads_as_plain_python_reads_it(tmp_path_factory, rated):
    text = "5:\n" + "".join(f"{user},{r},{day}\n" for user, (r, day) in rated.items())
    ratings = bkit.load(lay_out(tmp_path_factory.mktemp("one"), {"mv_05.txt": text.encode()}))
    assert ratings.frame.rows() == [(user, 5, r, day) for user, (r, day) in rated.items()]
    assert ratings.official_probe is None


@pytest.fixture(scope="module")
def prize():
    """Made-up ratings by film, in the order of the files, with the set that each is in."""
    split = bkit.load(made_up()).prize_split()
    table = split.ratings.frame.with_columns(pl.col("rating").cast(int), part=split.part)
    return table.sort(pl.col("item").cast(str), "date")


def blocks(table, *fields):
    films = table.partition_by("item")
    lines = (f"{f['item'][0]}:\n" + f.select(fields).write_csv(include_header=False) for f in films)
    return "".join(lines).encode()


def release(table):
    return {
        "combined_data_1.txt": blocks(table.filter(pl.col("part") < 2), "user", "rating", "date"),
        "probe.txt": blocks(table.filter(part=1), "user"),
        "qualifying.txt": blocks(table.filter(pl.col("part") >= 2), "user", "date"),
        "movie_titles.txt": "".join(f"{i},2000,F{i}\n" for i in table["item"].unique()).encode(),
    }


def judging(table):
    return blocks(table.filter(pl.col("part") >= 2), "rating", pl.col("part") - 2)


def qual_ratings(table):
    hidden = table.filter(pl.col("part") >= 2)
    return hidden.select("rating", is_test=pl.col("part") - 2).write_csv().encode()


def answered(folder, table):
    return bkit.load(lay_out(folder, release(table) | {"qual_ratings.csv": qual_ratings(table)}))


@pytest.mark.parametrize("source", ["", "all.tar.gz", "all.zip", "unpacked"])
@pytest.mark.parametrize("form", ["qual_ratings.csv.gz", "judging.txt", "grand_prize.tar.gz"])
def test_answers_give_the_scores_of_a_plain_script(tmp_path, monkeypatch, prize, source, form):
    monkeypatch.setattr(parsed, "LARGE", 0)
    files, folder = release(prize), tmp_path / "data"
    packed = {"all.zip": zipped(files)} if "zip" in source else {"all.tar.gz": tar(files, "w:gz")}
    lay_out(folder, files if source == "unpacked" else packed)
    source = folder / source.replace("unpacked", "")
    assert not bkit.load(source).prize_split().official  # and the cache must notice the new file
    content = {
        "qual_ratings.csv.gz": gzip.compress(qual_ratings(prize)),
        "judging.txt": b"\xef\xbb\xbf" + judging(prize).replace(b"\n", b"\r\n") + b"\r\n",
        "grand_prize.tar.gz": tar({"grand_prize/judging.txt": judging(prize)}, "w:gz"),
    }
    lay_out(folder, {form: content[form]})

    known = prize.filter(pl.col("part") < 2)  # all of Probe rejoins training
    mu = known["rating"].mean()
    b_i = known.group_by("item").agg(b=(pl.col("rating") - mu).sum() / (25 + pl.len()))
    left = known.join(b_i, on="item").with_columns(e=pl.col("rating") - mu - pl.col("b"))
    b_u = left.group_by("user").agg(c=pl.col("e").sum() / (10 + pl.len()))
    errors = prize.join(b_i, on="item").join(b_u, on="user")
    errors = errors.with_columns(e=(mu + pl.col("b") + pl.col("c")).clip(1, 5) - pl.col("rating"))

    def plain(*parts):
        return pytest.approx((errors.filter(pl.col("part").is_in(parts))["e"] ** 2).mean() ** 0.5)

    for _ in "parsed", "cached":
        split = bkit.load(source).prize_split(seed=3)
        fit = bkit.FixedBiases().fit(split)
        assert split.official and fit.rmse(split.probe) == plain(1)
        assert bkit.compare(bkit.FixedBiases(), split)["rmse"][0] == plain(2, 3)
        halves = dict(bkit.compare(bkit.FixedBiases(), split, by="half")["half", "rmse"].rows())
        if form.startswith("qual"):
            assert halves == {"Quiz": plain(2), "Test": plain(3)}
            assert (fit.rmse(split.quiz), fit.rmse(split.test)) == (plain(2), plain(3))
        else:
            assert halves == {"Quiz and Test": plain(2, 3)}
            with pytest.raises(ValueError, match="score them together"):
                fit.rmse(split.quiz)


def test_test_reaches_nothing_and_quiz_only_the_quiz_blend(tmp_path, prize):
    def run(part):
        stars = pl.col("rating")
        scrambled = pl.when(part=part).then(stars % 5 + 1).otherwise(stars)
        ratings = answered(tmp_path / str(part), prize.with_columns(rating=scrambled))
        split, members = ratings.prize_split(), [bkit.svdpp(2), bkit.GlobalEffects(2)]
        x = bkit.predictions([*members, bkit.blend(members)], split)
        rmses = bkit.score(x.filter(split.part[split.part >= 2] == 2), split.quiz)["rmse"]
        quiz = bkit.quiz_blend(x, rmses, split.quiz.r.mean(), split.quiz.r.var())
        x = x.with_columns(plain=members[0].fit(ratings).predict(split.qualifying))
        return x, quiz.predict(x).tolist()

    (x, blended), (quiz_x, quiz_blended), (test_x, test_blended) = map(run, (-1, 2, 3))
    assert x.equals(test_x) and x.equals(quiz_x)
    assert blended == test_blended != quiz_blended


def test_only_prize_split_gives_the_answers_out(tmp_path, prize):
    ratings, bare = (
        answered(tmp_path / "a", prize),
        bkit.load(lay_out(tmp_path / "b", release(prize))),
    )
    assert ratings.frame.equals(bare.frame)
    assert not any(part.prize_split().official for part in ratings.random_split())
    some = ratings.sample_users(9)
    theirs = prize.filter(pl.col("user").is_in(some.frame["user"].implode()), part=2)
    assert some.prize_split().quiz.frame.rows() == theirs.drop("part").rows()


def test_the_course_knows_whether_scores_are_official(tmp_path, monkeypatch, prize):
    cases = {
        "bare": ({}, [True, False, True]),
        "unmarked": ({"qual_ratings.csv": qual_ratings(prize).replace(b",1", b",2")}, [1, 1, 0]),
        "marked": ({"qual_ratings.csv": qual_ratings(prize)}, [True, True, True]),
    }
    assert not course.has("netflix") and not course.caveat()
    for name, (files, expected) in cases.items():
        monkeypatch.setenv("BKIT_DATA", str(lay_out(tmp_path / name, release(prize) | files)))
        assert [course.has(x) for x in ("netflix", "answers", "quiz")] == expected
        assert (".005 to .011" in course.caveat()) == (name == "bare")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"judging.txt": b"10:\n1\n2\n"}, "2 answers for the 3 pairs"),
        ({"judging.txt": b"2:\n1\n10:\n2\n3\n"}, "does not list the films as"),
        ({"judging.txt": b"10:\n1\n6,0\n2:\n3\n"}, "answer 2: expected a rating of 1 to 5"),
        ({"judging.txt": b""}, "judging.txt is no list of ratings"),
        ({"qual_ratings.csv": b"1,0\n2,1\n3,0\n"}, "qual_ratings.csv is no list of ratings"),
        (
            {"qual_ratings.csv": b"rating\n1\n2\n4\n", "judging.txt": b"10:\n1\n2\n2:\n3\n"},
            "differ",
        ),
        ({"judging.txt": b"2:\n2\n", "qualifying.txt": b"2:\n8,2005-01-01\n"}, "no fair test"),
    ],
)
def test_answers_that_do_not_fit_are_refused(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        bkit.load(lay_out(tmp_path, KAGGLE | files))
