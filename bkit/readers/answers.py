"""The ratings of the Netflix Prize's qualifying pairs, which were released after it ended."""

from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from bkit.ratings import columns
from bkit.ratings.ratings import Ratings
from bkit.ratings.splits import QUIZ, QUIZ_OR_TEST, Split

NAMES = ("qual_ratings.csv", "qual_ratings.csv.gz", "judging.txt", "judging.txt.gz",
         "grand_prize.tar", "grand_prize.tar.gz")  # fmt: skip
MAX_BYTES = 1 << 28


def beside(archive: Path) -> list[Path]:
    """The files of answers in an archive's folder, packed or unpacked."""
    near = (archive.parent / folder / name for folder in ("", "grand_prize") for name in NAMES)
    return [file for file in near if file.is_file()]


def read(stream: IO[bytes], name: str) -> pl.DataFrame:
    """A row per answer: rating, and any of item and is_test."""
    try:
        content = stream.read(MAX_BYTES)
        if name.startswith("qual_ratings"):
            table = pl.read_csv(content, infer_schema=False).select(pl.all().str.strip_chars())
            table = table.filter(pl.any_horizontal(pl.all() != ""))
        else:  # what follows a rating's comma is documented nowhere, so it marks nothing
            line = pl.col("line").str.strip_chars()
            film = line.str.extract(r"^(\d{1,8}):$").cast(pl.Int64)
            table = (
                pl.read_csv(content, has_header=False, separator="\0", new_columns=["line"],
                            infer_schema=False)
                .with_columns(item=film.forward_fill(), rating=line.str.extract("^([^,]*)"))
                .filter(film.is_null(), line != "")
            )  # fmt: skip
        stars = table["rating"].cast(pl.Float32, strict=False)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{name} is no list of ratings: {str(error).splitlines()[0]}") from None
    if len(bad := np.flatnonzero(~np.isin(stars.to_numpy(), range(1, 6)))):
        seen = table["rating"][int(bad[0])]
        raise ValueError(f"{name}, answer {bad[0] + 1}: expected a rating of 1 to 5, not {seen!r}")
    return table.with_columns(stars)


def added(ratings: Ratings, sheets: dict[str, pl.DataFrame]) -> Ratings:
    """The ratings with the answers that were read, if any, put away for `prize_split`."""
    if not sheets or (pairs := ratings.official_qualifying) is None:
        return replace(ratings, reading=f"{ratings.reading} Found no Qualifying answers.")
    r, part = next(iter(sheets.values()))["rating"], np.full(len(pairs), QUIZ_OR_TEST, np.uint8)
    for name, sheet in sheets.items():
        if len(sheet) != len(pairs):
            raise ValueError(
                f"{name} has {len(sheet):,} answers for the {len(pairs):,} pairs of qualifying.txt"
            )
        if name.startswith("judging") and not sheet["item"].equals(pairs.pairs["item"]):
            raise ValueError(f"{name} does not list the films as qualifying.txt does")
        if not sheet["rating"].equals(r):
            raise ValueError(f"{' and '.join(sheets)} hold different answers; remove one")
        if "is_test" in sheet and set(sheet["is_test"].unique()) == {"0", "1"}:
            part = (QUIZ + (sheet["is_test"] == "1").to_numpy()).astype(np.uint8)
    u = columns.codes(pairs.users, ratings.users)[pairs.u]
    i = columns.codes(pairs.items, ratings.items)[pairs.i]
    hidden = Split(Ratings(ratings.users, ratings.items, u, i, pairs.t, r.to_numpy()), part)
    halves = "apart" if hidden.marked else "together, as they are not marked"
    found = f"The answers in {' and '.join(sheets)} let Quiz and Test be scored {halves}."
    return replace(ratings, _answers=hidden, reading=f"{ratings.reading} {found}")
