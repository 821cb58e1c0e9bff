"""A prize for a class, run on files: hand out ratings, score submissions, reveal Test."""

import os
import secrets
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import bkit
from bkit.course import plots
from bkit.course.output import write_csv
from bkit.files import archives, grids, headers
from bkit.files.options import Options
from bkit.ratings import columns
from bkit.ratings.ratings import Ratings
from bkit.ratings.splits import QUIZ, Split
from bkit.support import checks
from bkit.support.arrays import Floats, digest, rms
from bkit.support.lazy import lazy

Folder = str | os.PathLike[str]
NAMES = {
    "user": headers.NAMES["user"],
    "item": headers.NAMES["item"],
    "prediction": ("prediction predictions predicted pred", "rating score"),
}
RULES = """\
Predict the rating of every row of qualifying.csv, from ratings.csv and movies.csv.
Hand in one file, named after your team, with the columns user, item and prediction:

    import bkit, polars as pl

    ratings, pairs = bkit.load("students"), pl.read_csv("students/qualifying.csv")
    fit = bkit.svd(20).fit(ratings, pairs=pairs)
    pairs.with_columns(prediction=fit.predict(pairs)).write_csv("our team.csv")

The leaderboard shows the RMSE on a secret half of the rows. The other half decides the prize.
"""


def make(
    ratings: Ratings, folder: Folder, seed: int | None = None, baseline: Any = None
) -> "Contest":
    """Write `students/` to hand out, `answers.csv` and `seed.txt` to keep, and `submissions/`.

    Users and films get new numbers, and users in a random order, so that a survey's names stay
    private. `baseline` is the model to improve on: by default, a bias per user and per film.
    Whoever has the ratings and the seed can tell Quiz from Test, so by default it is random.
    """
    folder = Path(folder).expanduser()
    students, answers = folder / "students", folder / "answers.csv"
    if students.exists() or answers.exists():
        raise FileExistsError(f"{folder} already holds a contest; choose another folder")
    seed = secrets.randbits(63) if seed is None else seed
    checks.integer("the seed", seed, 0)
    split = Split.dealt(ratings, ratings.official_probe, seed)  # Netflix's answers are no secret
    model = bkit.GlobalEffects(2) if baseline is None else baseline
    predicted = bkit.predictions({"baseline": model}, split)["baseline"]
    known = split.known
    secret = int(digest(known.u, known.i, known.r), 16)  # a mere seed would let a class undo it
    alias = 1 + np.random.default_rng(secret).permutation(len(ratings.users))

    def numbered(part: Ratings) -> pl.DataFrame:
        return part.frame.with_columns(user=alias[part.u], item=part.i + 1)

    quiz = split.part[split.part >= QUIZ] == QUIZ
    hidden = numbered(split.hidden).with_columns(baseline=predicted, quiz=quiz).sort("user", "item")
    films = ratings.films.drop("ratings")
    films = films.with_columns(item=columns.codes(films["item"], ratings.items) + 1)
    (folder / "submissions").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:  # whole, or not at all
        draft = Path(scratch, "students")
        draft.mkdir()
        numbered(known).sort("user", "item").write_csv(draft / "ratings.csv")
        hidden.drop("rating", "baseline", "quiz").write_csv(draft / "qualifying.csv")
        write_csv(films, draft / "movies.csv")
        (draft / "README.txt").write_text(RULES, encoding="utf-8")
        Path(scratch, "seed.txt").write_text(f"{seed}\n", encoding="utf-8")
        hidden.write_csv(Path(scratch, "answers.csv"))
        for name in ("seed.txt", "students", "answers.csv"):
            Path(scratch, name).replace(folder / name)
    return Contest(folder)


@dataclass(frozen=True)
class Contest:
    """A folder that `make` wrote."""

    folder: Folder

    def leaderboard(self, submissions: Folder | None = None, reveal: bool = False) -> pl.DataFrame:
        """rank, team, quiz, improvement, problem: a row per file, and one for the baseline.

        `improvement` is in percent of the baseline's RMSE. `reveal` adds Test and ranks by it.
        """
        predictions, problems = {}, {}
        for team, file in self._files(submissions).items():
            try:
                predictions[team] = self.read(file)
            except (Exception, pl.exceptions.PanicException) as error:  # the others still count
                problems[team] = _printable(str(error) or repr(error))
        failed = pl.DataFrame(list(problems.items()), {"team": str, "problem": str}, orient="row")
        return pl.concat([self._score(predictions, reveal), failed], how="diagonal")

    def merge(
        self, first: str, second: str, submissions: Folder | None = None, reveal: bool = False
    ) -> pl.DataFrame:
        """The leaderboard of two teams and of the plain average of their predictions."""
        files = self._files(submissions)
        for team in (first, second):
            checks.choice("a team", team, files)
        a, b = self.read(files[first]), self.read(files[second])
        return self._score({first: a, second: b, f"{first} + {second}": (a + b) / 2}, reveal)

    def read(self, file: Path) -> Floats:
        """One submission's predictions, in the order of the answers."""
        if not file.is_file():
            raise ValueError(f"{file.name} is not a file")
        limit = 10**6 + 200 * len(self._answers)
        with archives.intact(file.name):
            with archives.opened(file) as stream:
                if len(stream.read(limit + 1)) > limit:
                    raise ValueError(f"{file.name} is larger than the limit of {limit:,} bytes")
            sheets = grids.read(file, Options(encoding="latin-1"))  # only the digits matter
        for grid in sheets:
            if (row := headers.find(grid, Options(), list(NAMES), NAMES)) is not None:
                table = headers.select(*headers.below(grid, row), Options(), NAMES)
            elif grid.cells.width == 3 and len(grid.cells) == len(self._answers):  # no header
                table = headers.select(list(NAMES), grid, Options(), NAMES)
            else:
                continue
            with table.located():
                return self._match(table.cells, file.name)
        raise ValueError(f"{file.name} needs a header with user, item and prediction")

    def _match(self, table: pl.DataFrame, name: str) -> Floats:
        written = table["prediction"]
        if self._answers["rating"].abs().lt(1000).all():  # then 3,934 cannot mean thousands
            written = written.str.replace(",", ".")
        values = columns.values(written.replace("", None))
        given, asked = _pairs(table), _pairs(self._answers)
        columns.refuse(~given.is_in(asked.implode()), given, "is extra: qualifying.csv lacks it")
        columns.refuse(~given.is_first_distinct(), given, "is repeated")
        if len(missing := asked.filter(~asked.is_in(given.implode()))):
            counts = f"{len(missing):,} of {len(asked):,} rows are missing"
            raise ValueError(f"{name}: {counts}, the first being {missing[0]}")
        return values[columns.codes(asked, given)].astype(float)

    @lazy
    def _answers(self) -> pl.DataFrame:
        path = Path(self.folder, "answers.csv").expanduser()
        if not path.is_file():
            raise FileNotFoundError(f"{self.folder} is not a contest: it has no answers.csv")
        return pl.read_csv(path.read_bytes())

    def _files(self, submissions: Folder | None) -> dict[str, Path]:
        """By team: the file's name, with its ending only where that tells two apart."""
        self._answers  # noqa: B018  (without them, the fault is no team's)
        folder = Path(submissions or Path(self.folder, "submissions")).expanduser()
        files = sorted(f for f in folder.iterdir() if not f.name.startswith((".", "~$")))
        taken = ["baseline", *(file.stem for file in files)]
        return {_printable(f.stem if taken.count(f.stem) == 1 else f.name): f for f in files}

    def _score(self, predictions: dict[str, Floats], reveal: bool) -> pl.DataFrame:
        """RMSEs have four decimals, as in the Prize: more would give away more of the answers."""
        r, quiz = self._answers["rating"].to_numpy(), self._answers["quiz"].to_numpy()
        everyone = [self._answers["baseline"].to_numpy(), *predictions.values()]
        halves = {"quiz": quiz, "test": ~quiz} if reveal else {"quiz": quiz}
        board = pl.DataFrame({"team": ["baseline", *predictions]}).with_columns(
            pl.Series(name, [rms((p - r)[rows]) for p in everyone]).round(4)
            for name, rows in halves.items()
        )
        rmse = pl.col("test" if reveal else "quiz")
        return board.select(
            rmse.rank("min").alias("rank"),
            pl.all(),
            improvement=(100 * (1 - rmse / rmse.first())).fill_nan(0).round(2),
            problem=pl.lit(None, pl.String),
        ).sort("rank", maintain_order=True)


def _printable(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return text.encode(errors="backslashreplace").decode()


def _pairs(table: pl.DataFrame) -> pl.Series:
    """A contest's ids are small whole numbers, so 1, 1.00 and 1e+00 are one."""
    ids = []
    for column in table["user"], table["item"]:
        number = column.cast(pl.String).str.replace(r",0{1,2}$", "").cast(float, strict=False)
        columns.refuse((number % 1 != 0).fill_null(True), column, "id is not a whole number")
        ids.append(number.cast(pl.String).str.strip_suffix(".0"))
    return ("user " + ids[0] + ", item " + ids[1]).alias("pair")


def plot(board: pl.DataFrame) -> Figure:
    """A leaderboard as bars of improvement, with each team's RMSE beside its name."""
    half = "test" if "test" in board else "quiz"
    board = board.drop_nulls("rank")
    fig, ax = plots.figure(
        height=1.2 + 0.32 * len(board), xlabel=f"improvement on {half.title()} over the baseline, %"
    )
    gains = board["improvement"].to_numpy()
    names = [f"{plots.plain(team, 32)}   {rmse:.4f}" for team, rmse in board["team", half].rows()]
    reach = max(gains.max(), 5)  # one wild entry must not flatten the rest
    colours = [plots.COLOURS[int(gain < 0)] for gain in gains]
    bars = ax.barh(range(len(board)), gains.clip(-2 * reach), 0.6, color=colours)
    ax.bar_label(bars, [f"{gain:+z.2f}%" for gain in gains], padding=4)
    ax.set_yticks(range(len(board)), names)
    ax.axvline(0, color=plots.GREY, lw=1)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)
    ax.invert_yaxis()
    return fig
