"""A prize for a class, run on files: hand out ratings, score submissions, reveal Test."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import bkit
from bkit.course import plots
from bkit.course.output import write_csv
from bkit.ratings import columns
from bkit.ratings.ratings import QUIZ, Ratings
from bkit.readers import archives
from bkit.readers.options import Options
from bkit.readers.tables import cells, grids, headers
from bkit.support import checks
from bkit.support.arrays import Floats, digest, rms
from bkit.support.disk import atomic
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


def make(ratings: Ratings, folder: Folder, seed: int = 0, baseline: Any = None) -> "Contest":
    """Write `students/` to hand out, `answers.csv` to keep, and an empty `submissions/`.

    Users and films get new numbers, and users in a random order, so that a survey's names stay
    private. `baseline` is the model to improve on: by default, a bias per user and per film.
    """
    folder = Path(folder).expanduser()
    students, answers = folder / "students", folder / "answers.csv"
    if students.exists() or answers.exists():
        raise FileExistsError(f"{folder} already holds a contest; choose another folder")
    split = ratings.prize_split(seed)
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
    students.mkdir(parents=True)
    (folder / "submissions").mkdir(exist_ok=True)
    numbered(known).sort("user", "item").write_csv(students / "ratings.csv")
    hidden.drop("rating", "baseline", "quiz").write_csv(students / "qualifying.csv")
    write_csv(films, students / "movies.csv")
    (students / "README.txt").write_text(RULES, encoding="utf-8")
    with atomic(answers) as draft:  # last, so that half a contest is never taken for a whole one
        hidden.write_csv(draft)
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
            except (ValueError, OSError, MemoryError) as error:
                problems[team] = str(error)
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
        if file.stat().st_size > (limit := 10**6 + 200 * len(self._answers)):
            raise ValueError(f"{file.name} is larger than the limit of {limit:,} bytes")
        with archives.intact(file.name):
            sheets = grids.read(file, Options())
        for grid in sheets:
            if (row := headers.find(grid, Options(), list(NAMES), NAMES)) is not None:
                table = headers.select(*headers.below(grid, row), Options(), NAMES)
                with table.located():
                    return self._match(table.cells, file.name)
        raise ValueError(f"{file.name} needs a header with user, item and prediction")

    def _match(self, table: pl.DataFrame, name: str) -> Floats:
        values = columns.values(cells.numbers(table["prediction"])) if len(table) else np.empty(0)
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
        return {file.stem if taken.count(file.stem) == 1 else file.name: file for file in files}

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


def _pairs(table: pl.DataFrame) -> pl.Series:
    user, item = (pl.col(c).cast(pl.String).str.strip_suffix(".0") for c in ("user", "item"))
    return table.select(pair=pl.format("user {}, item {}", user, item)).to_series()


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
