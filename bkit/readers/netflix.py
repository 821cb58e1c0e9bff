"""The Netflix Prize data, as first released or as Kaggle has it, and its submission file."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from bkit.files import archives
from bkit.files.archives import File
from bkit.files.options import Options
from bkit.ratings.pairs import MAX_ROWS, Pairs
from bkit.ratings.ratings import Ratings
from bkit.readers import answers
from bkit.support import checks, parallel
from bkit.support.arrays import Ints
from bkit.support.disk import atomic
from bkit.support.jit import kernel

TRAINING = re.compile(r"mv_\d+\.txt|combined_data_\d+\.txt|training_set\.tar")
OTHERS = re.compile(r"(movie_titles|probe|qualifying)\.(?:txt|csv)")
# The lines below each "movie:". N is a number of up to 8 digits, and d is one digit.
FORMS = {
    "training": ("N,d,dddd-dd-dd", "customer,rating,YYYY-MM-DD with a rating from 1 to 5"),
    "probe": ("N", "a customer's number"),
    "qualifying": ("N,dddd-dd-dd", "customer,YYYY-MM-DD"),
}
BLOCK, MAX_TITLES = 1 << 22, 1 << 25  # bytes
NUMBER, DIGIT, COLON, COMMA, NEWLINE, ZERO = b"Nd:,\n0"
NO_DAY = -(2**31)
Blocks = dict[int, list[Ints]]  # by movie: arrays whose rows are customer[, rating][, day]


def parts(files: list[File]) -> list[File]:
    """The files that matter. An unpacked training set makes its tar redundant."""
    wanted = [f for f in files if TRAINING.fullmatch(f.name) or OTHERS.fullmatch(f.name)]
    unpacked = any(f.name.startswith(("mv_", "combined_")) for f in wanted)
    return [f for f in wanted if not (unpacked and archives.is_tar(f))]


def read(files: list[File], options: Options, whole: bool = True) -> Ratings:
    """Unless `whole`, the files are training files on their own, without titles or Probe."""
    if options != type(options)(encoding=options.encoding):
        raise ValueError(
            "the Netflix data has a fixed layout: of the options, it takes encoding only"
        )
    found: dict[str, Blocks] = {}
    sheets: dict[str, pl.DataFrame] = {}
    titles, rows, shelf = None, 0, _Shelf()
    for name, stream in parallel.progress((s for f in files for s in archives.streams(f)), "files"):
        other = OTHERS.fullmatch(name)
        if other and other[1] == "movie_titles":
            titles = _titles(stream, name, options)
        elif name in answers.NAMES:
            sheets[name] = answers.read(stream, name)
        elif other or TRAINING.fullmatch(name):
            kind = other[1] if other else "training"
            blocks = found.setdefault(kind, {})
            for movie, block in _blocks(stream, name, kind):
                blocks.setdefault(movie, []).append(shelf.keep(block))
                rows, before = rows + block.shape[1], rows
                if rows > MAX_ROWS:
                    raise ValueError(f"{name}: more than the limit of {MAX_ROWS:,} ratings")
                if rows // BLOCK > before // BLOCK:
                    checks.memory(17 * rows, "Reading the rest of the archive")
    del shelf
    if not found.get("training"):
        raise ValueError("found no Netflix ratings: training_set or combined_data_1.txt is missing")
    if not whole:
        return _assemble(found["training"], {}, {})
    lacking = [f"{kind}.txt" for kind in ("probe", "qualifying") if not found.get(kind)]
    if titles is None or titles.is_empty() or lacking:
        name = lacking[0] if lacking else "movie_titles.txt"
        raise ValueError(f"the Netflix data is incomplete: {name} is missing or empty")
    answered = found["qualifying"] if sheets else {}
    if absent := sorted({*titles["item"], *found["probe"], *answered} - found["training"].keys()):
        raise ValueError(
            f"the Netflix data is incomplete: {len(absent):,} films have no ratings, the first "
            f"being {absent[0]}. To read one training file alone, pass that file."
        )
    if untitled := found["training"].keys() - set(titles["item"]):
        raise ValueError(
            f"the Netflix data is incomplete: film {min(untitled)} is not in the titles"
        )
    ratings = _assemble(found["training"], found["probe"], answered)
    ratings = replace(ratings, catalog=titles, official_qualifying=_pairs(found["qualifying"]))
    return answers.added(ratings, sheets)


def write_submission(fit: Any, ratings: Ratings, path: str | os.PathLike[str]) -> None:
    """Predict the official qualifying pairs, in the form that the Prize asked for."""
    if (pairs := ratings.official_qualifying) is None:
        raise ValueError("these ratings have no official qualifying pairs; the Netflix data has")
    table = pairs.pairs.with_columns(prediction=fit.predict(pairs).round(4))
    opens = pl.col("item").ne_missing(pl.col("item").shift())
    heading = pl.when(opens).then(pl.format("{}:\n", "item")).otherwise(pl.lit(""))
    lines = table.select(pl.concat_str(heading, "prediction"))
    with atomic(Path(path)) as draft:
        lines.write_csv(draft, include_header=False, quote_style="never")


class _Shelf:
    """Blocks in a few large arrays, whose memory goes back to the system. Small ones' does not."""

    def __init__(self) -> None:
        self.room = np.empty(0, np.int32)

    def keep(self, block: Ints) -> Ints:
        if block.size > len(self.room):
            self.room = np.empty(max(block.size, 4 * BLOCK), np.int32)
        kept, self.room = self.room[: block.size].reshape(block.shape), self.room[block.size :]
        kept[:] = block
        return kept


@kernel
def _scan(text: Ints, form: Ints, out: Ints) -> int:
    """Each line's numbers as a column of `out`. Returns how many lines were well formed.

    Row 0 is 1 for "movie:", 2 for a line of the form, 0 for a blank. A date becomes YYYYMMDD.
    """
    p = line = 0
    while p < len(text):
        field, value = 1, 0
        if text[p] != NEWLINE:
            out[0, line] = 2
            for sign in form:
                if sign in (NUMBER, DIGIT):
                    first, most = p, 8 if sign == NUMBER else 1
                    while p - first < most and ZERO <= text[p] <= ZERO + 9:
                        value = 10 * value + text[p] - ZERO
                        p += 1
                    if p == first:
                        return line
                    out[field, line] = value
                    if sign == NUMBER and text[p] == COLON:
                        out[0, line] = 1
                        p += 1
                        break
                elif text[p] != sign:
                    return line
                else:
                    p += 1
                    if sign == COMMA:
                        field, value = field + 1, 0
            if text[p] != NEWLINE:  # the text ends in one, so p stays inside it
                return line
        p += 1
        line += 1
    return line


@cache
def _calendar() -> Ints:
    """Days from 1970 by YYYYMMDD - 19000000, up to 2099; NO_DAY for the likes of 30 February."""
    days = pl.int_range(-25_567, 47_482, eager=True)
    table = np.full(2_000_000, NO_DAY, np.int32)
    table[days.cast(pl.Date).dt.strftime("%Y%m%d").cast(pl.Int32) - 19_000_000] = days
    return table


def _blocks(stream: IO[bytes], name: str, kind: str) -> Iterator[tuple[int, Ints]]:
    form, expected = FORMS[kind]
    movie, done = None, 0
    while text := stream.read(BLOCK) + stream.readline(100):
        text = text.removeprefix(b"\xef\xbb\xbf").removesuffix(b"\n") + b"\n"
        if b"\r" in text or b" " in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            text = re.sub(rb" +\n", b"\n", text) if b" \n" in text else text
        out = np.zeros((2 + form.count(","), text.count(b"\n")), np.int32)
        good = _scan(np.frombuffer(text, np.uint8), np.frombuffer(form.encode(), np.uint8), out)
        heads, rows = np.flatnonzero(out[0] == 1), out[0] == 2
        bad = np.arange(len(rows)) >= good
        if kind != "probe":
            out[-1] = _calendar().take(out[-1] - 19_000_000, mode="clip")
            bad |= rows & (out[-1] == NO_DAY)
        if kind == "training":
            bad |= rows & ((out[2] < 1) | (out[2] > 5))
        if movie is None:
            bad |= rows & (np.cumsum(out[0] == 1) == 0)
        if bad.any():
            line = int(bad.argmax())
            seen = text.split(b"\n")[line][:60].decode("latin-1")
            raise ValueError(
                f"{name}, line {done + line + 1}: expected a line 'movie:' and under it "
                f"lines of {expected}, not {seen!r}"
            )
        for low, high in pairwise([0, *heads, len(rows)]):
            movie = int(out[1, low]) if high > low and out[0, low] == 1 else movie
            if movie is not None and rows[low:high].any():
                yield movie, out[1:, low:high].compress(rows[low:high], axis=1)
        done += len(rows)


def _titles(stream: IO[bytes], name: str, options: Options) -> pl.DataFrame:
    """Titles hold bare commas and quotes, so this is no job for a CSV reader."""
    content = stream.read(MAX_TITLES).removeprefix(b"\xef\xbb\xbf")
    text = "".join(archives.text(io.BytesIO(content), name, options, "latin-1")).split("\n")
    lines = [(n, line.strip(", ")) for n, line in enumerate(text, 1) if line.strip(", ")]
    rows = []
    for n, line in lines:
        if not (parts := re.fullmatch(r"(\d{1,8}), *(?:(\d{4})|NULL|), *(.*)", line)):
            raise ValueError(f"{name}, line {n}: expected id,year,title, not {line[:60]!r}")
        quoted = re.fullmatch(r'"((?:[^"]|"")*)"', parts[3])  # once through a spreadsheet
        title = quoted[1].replace('""', '"') if quoted else parts[3]
        rows.append((int(parts[1]), title, parts[2] and int(parts[2])))
    return pl.DataFrame(
        rows, {"item": pl.Int64, "title": pl.String, "year": pl.Int32}, orient="row"
    )


def _assemble(training: Blocks, probe: Blocks, answered: Blocks) -> Ratings:
    """Film by film into the final arrays: sorting 100 million rows would need twice the memory."""
    movies = sorted(training)
    everything = [b for kind in (training, probe, answered) for bs in kind.values() for b in bs]
    n = sum(block.shape[1] for movie in movies for block in training[movie])
    code = np.zeros(1 + max(int(block[0].max()) for block in everything), np.int32)
    for block in everything:
        code[block[0]] = 1
    del everything
    users = np.flatnonzero(code)
    code[users] = np.arange(len(users))
    u, i, t = (np.empty(n, np.int32) for _ in "uit")
    r, held, row_of, low = np.empty(n, np.float32), np.zeros(n, bool), np.full(len(users), -1), 0
    for k, movie in enumerate(movies):
        customers, stars, days = np.hstack(training.pop(movie))
        span, rows = slice(low, low + len(stars)), np.arange(low, low + len(stars))
        u[span], i[span], t[span], r[span] = code[customers], k, days, stars
        row_of[u[span]] = rows
        if len(twice := customers[row_of[u[span]] != rows]):
            raise ValueError(f"customer {twice[0]} rates film {movie} twice in the training files")
        for (asked,) in probe.get(movie, ()):
            if len(unrated := asked[row_of[code[asked]] < low]):
                raise ValueError(
                    f"probe.txt lists customer {unrated[0]} under film {movie}, but the training "
                    "files have no such rating: one of them is incomplete"
                )
            held[row_of[code[asked]]] = True
        for asked, _ in answered.get(movie, ()):
            if len(rated := asked[row_of[code[asked]] >= low]):
                raise ValueError(
                    f"qualifying.txt lists customer {rated[0]} under film {movie}, but that rating "
                    "is in the training files, so its answer is no fair test"
                )
        low = span.stop
    ids = pl.Series("user", users, pl.Int64), pl.Series("item", movies, pl.Int64)
    reading = "Read the Netflix Prize's own layout: dated ratings from 1 to 5, and none left out."
    return Ratings(*ids, u, i, t, r, None, "Netflix Prize", held if probe else None, None, reading)


def _pairs(blocks: Blocks) -> Pairs:
    """In the file's order, which a submission must keep."""
    user, day = np.hstack([block for pieces in blocks.values() for block in pieces])
    item = np.repeat(list(blocks), [sum(b.shape[1] for b in pieces) for pieces in blocks.values()])
    frame = pl.DataFrame({"user": user, "item": item, "date": day})
    return Pairs.of(frame.cast({"user": pl.Int64, "item": pl.Int64, "date": pl.Date}))
