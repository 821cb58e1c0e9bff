import gzip

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import bkit
from bkit.course import contest, output


@pytest.fixture
def prize(ratings, tmp_path):
    return contest.make(ratings, tmp_path / "prize", seed=0)


@pytest.fixture
def answers(prize):
    return pl.read_csv(prize.folder / "answers.csv")


def submit(prize, team, frame):
    frame.select("user", "item", "prediction").write_csv(prize.folder / "submissions" / team)


def test_students_get_everything_but_the_answers(prize, answers, split, tmp_path):
    students = prize.folder / "students"
    known, pairs = bkit.load(students), pl.read_csv(students / "qualifying.csv")
    assert (len(known), len(pairs)) == (len(split.known), len(split.hidden))
    assert pairs.columns == ["user", "item", "date"]
    assert known.frame.join(pairs, ["user", "item"]).is_empty()
    assert sorted(answers.filter("quiz")["rating"]) == sorted(split.quiz.r)

    hidden = pl.Series(split.part >= 2)
    scrambled = split.ratings.frame.with_columns(rating=pl.when(hidden).then(1).otherwise("rating"))
    other = contest.make(bkit.load(scrambled), tmp_path / "other", seed=0)
    for file in students.iterdir():
        assert file.read_bytes() == (other.folder / "students" / file.name).read_bytes()


def test_names_stay_private_and_titles_stay_text(frame, tmp_path):
    named = frame.with_columns(user=pl.format("Ann {}", "user"), item=pl.format("={}+1", "item"))
    students = contest.make(bkit.load(named), tmp_path).folder / "students"
    assert not any(b"Ann" in file.read_bytes() for file in students.iterdir())
    assert pl.read_csv(students / "movies.csv")["title"].str.starts_with("'=").all()


def test_a_contest_is_never_overwritten(prize, ratings, tmp_path):
    with pytest.raises(FileExistsError):
        contest.make(ratings, prize.folder, seed=1)
    with pytest.raises(FileNotFoundError, match="not a contest"):
        contest.Contest(tmp_path).leaderboard()


def test_quiz_ranks_until_test_is_revealed(prize, answers):
    r, quiz = pl.col("rating"), pl.col("quiz")
    submit(prize, "$a$.csv", answers.with_columns(prediction=r + 0.6 - 0.5 * quiz).reverse())
    submit(prize, "b.csv", answers.with_columns(prediction=r - 0.3))
    board = prize.leaderboard()
    assert "test" not in board
    assert board["rank", "team", "quiz"].rows()[:2] == [(1, "$a$", 0.1), (2, "b", 0.3)]
    baseline = np.sqrt(answers.filter("quiz").select(((r - pl.col("baseline")) ** 2).mean()).item())
    assert board["improvement"][0] == pytest.approx(100 * (1 - 0.1 / baseline), abs=0.01)
    final = prize.leaderboard(reveal=True)
    assert final["team", "test"].rows()[:2] == [("b", 0.3), ("$a$", 0.6)]
    merged = prize.merge("$a$", "b", reveal=True)
    assert merged["team", "quiz", "test"].row(0) == ("$a$ + b", 0.1, 0.15)
    with pytest.raises(ValueError, match="a team must be one of"):
        prize.merge("b", "c")


def test_each_bad_submission_gets_its_own_message(prize, answers):
    good = answers.with_columns(prediction=pl.lit("3.5"))
    entries = {
        "2 of .* rows are missing, the first being user": good[2:],
        f"line {len(good) + 2}: the pair is extra": pl.concat(
            [good, good[0].with_columns(pl.col("user") + 999)]
        ),
        f"line {len(good) + 2}: the pair is repeated": pl.concat([good, good[0]]),
        "line 2: the prediction is not a finite number .'nan'": good.with_columns(
            prediction=pl.lit("nan")
        ),
        f"{len(good)} of .* rows are missing": good[:0],
    }
    for n, frame in enumerate(entries.values()):
        submit(prize, f"{n}.csv", frame)
    submit(prize, "good.csv", good)
    folder = prize.folder / "submissions"
    others = {"5.csv": b"", "6.pdf": b"%PDF\xff", "7.xlsx": b"PK", "8.csv": bytes(2 * 10**6)}
    for name, content in others.items():
        (folder / name).write_bytes(content)
    board = prize.leaderboard()
    assert board.drop_nulls("rank")["team"].to_list() == ["baseline", "good"]
    messages = [*entries, "needs a header", "needs a header", "not a workbook", "larger than"]
    for message, problem in zip(messages, board["problem"].drop_nulls(), strict=True):
        assert pl.Series([problem]).str.contains(message).item(), problem
    figure = contest.plot(board)
    assert len(figure.axes[0].patches) == 2
    assert output.png(figure)


def test_the_seed_is_secret_and_kept_with_the_answers(ratings, tmp_path):
    first, second = (contest.make(ratings, tmp_path / name).folder for name in "ab")
    again = contest.make(ratings, tmp_path / "c", int((first / "seed.txt").read_text())).folder
    answers = [(folder / "answers.csv").read_bytes() for folder in (first, second, again)]
    assert answers[0] == answers[2] != answers[1]


def test_a_full_disk_leaves_no_half_contest(ratings, tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(contest, "write_csv", full)
        contest.make(ratings, tmp_path / "p")
    assert [path.name for path in (tmp_path / "p").rglob("*")] == ["submissions"]
    assert len(contest.make(ratings, tmp_path / "p").leaderboard()) == 1


def test_submissions_as_students_save_them(prize, answers):
    entry = answers.select("user", "item", prediction=3.934)
    folder, plain = prize.folder / "submissions", entry.write_csv()
    (folder / "plain.csv").write_text(plain)
    (folder / "commas.csv").write_text(plain.replace(",", ";").replace(".", ","))
    (folder / "unicode.txt").write_text(plain.replace(",", "\t"), "utf-16")
    (folder / "titled.csv").write_text("Équipe 1\n" + plain, "cp1252")
    (folder / "decimals.csv").write_text(entry.cast(float).write_csv(float_precision=3))
    np.savetxt(folder / "bare.txt", entry.to_numpy())
    np.savetxt(folder / "spaced.txt", entry.to_numpy(), header="user item prediction")
    np.savetxt(folder / "numpy.csv", entry.to_numpy(), delimiter=",", header="user,item,prediction")
    teams = prize.leaderboard().filter(pl.col("team") != "baseline")
    assert teams["problem"].to_list() == [None] * 8
    assert teams["quiz"].n_unique() == 1


def test_no_submission_stops_the_others(prize, answers):
    folder = prize.folder / "submissions"
    submit(prize, "good.csv", answers.with_columns(prediction=3))
    with xlsxwriter.Workbook(folder / "stray.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "user")
        sheet.write("XFD1048576", "x")
    (folder / "packed.csv.gz").write_bytes(gzip.compress(bytes(10**7)))
    problems = dict(prize.leaderboard()["team", "problem"].rows())
    assert problems["good"] is None
    assert "stray cell" in problems["stray"] and "larger than" in problems["packed.csv"]
