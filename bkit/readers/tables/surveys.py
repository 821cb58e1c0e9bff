"""A class survey in wide form: a row per person and a column per film, or the reverse."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bkit.files import cells, headers
from bkit.files.cells import refuse
from bkit.files.grids import Grid
from bkit.files.headers import Header
from bkit.files.options import Options
from bkit.readers.tables import scales
from bkit.support.arrays import Floats, Mask
from bkit.support.paths import DATA

UNSEEN = r"(?i)^(\d+\W+)?(i )?(not|un|never|ha(ve|s) ?n.?t|have not|did ?n.?t) ?(see|watch)\D*$"
STAMPS = ("timestamp", "date", "starttime", "completiontime", "lastmodifiedtime")
NAME_PART = "(first|given|last|sur|family|vor|nach)?name"
PERSON = f"^(id|index|nickname|{NAME_PART})?$|^who|your.*name|user|student|respondent|participant"
STATISTIC = "total|sum|count|vote|avg|average|mean|median|std|stdev|ø"
SUMMARY = f"(class|overall|grand)?({STATISTIC})s?(rating|score)?"
QUESTION = (
    r"(?i).*\?.*|(how (many|much|often|old)|do you|your|rate|i (like|enjoy|prefer|watch)) .*"
    r"|.* (seen|watched|per \w+)"
    r"|(age|year( of study)?|semester|class|group|gender|sex|mood|min|max)( *\(.*)?"
)


class Column:
    """A column's answers, read just well enough to tell what the column is."""

    def __init__(self, text: pl.Series, options: Options) -> None:
        unseen = text.str.to_lowercase().is_in(cells.BLANKS) | text.str.contains(UNSEEN)
        self.marks = marks = text.set(unseen, None)
        values = cells.unlabelled(marks).str.replace(",", ".").cast(pl.Float64, strict=False)
        no_rating = values.is_infinite()
        if options.missing:
            no_rating |= scales.marked(marks, options) & ~unseen
        self.values = values = values.set(no_rating, np.nan)  # and null for words
        # Names and comments differ from each other, where a marker for "unseen" repeats.
        self.wordy = marks.filter(values.is_null()).drop_nulls().n_unique() > values.count()
        self.counts_rows = len(values) > 5 and (values.diff()[1:] == 1).fill_null(False).all()


def split(grid: Grid) -> tuple[Header, int]:
    """The header, and its row: the first that is about as full as any."""
    filled = np.array([sum(map(bool, row)) for row in grid.cells.head(headers.TOP).iter_rows()])
    row = int(np.argmax(filled >= max(filled.max() - 1, min(filled.max(), 2))))
    return grid.cells.row(row), row


def melt(header: Header, body: Grid, options: Options) -> Grid | None:
    """user, item and rating; None unless the table is plainly a survey, or is said to be one."""
    prompts, titles = _titles(header)
    roles, told = headers.matches(titles, options), options.wide or options.films
    if body.cells.is_empty() or (roles["item"] + roles["rating"] and not told):
        return None
    ignored = {k for name in options.ignore for k in _named(header, titles, name)}
    ignored |= {k for k, kind in enumerate(body.cells.dtypes) if kind.is_nested()}
    texts = {k: _text(column) for k, column in enumerate(body.cells) if k not in ignored}
    texts = {k: column for k, column in texts.items() if (column != "").any()}
    names = {k: headers.plain(titles[k]) for k in texts}
    answers = {k: Column(text, options) for k, text in texts.items() if names[k] not in STAMPS}

    flipped = bool(roles["item"]) and (options.item is not None or not roles["user"])
    rows, columns = ("item", "user") if flipped else ("user", "item")
    labels = [k for k, c in answers.items() if names[k] in ("", "id") or c.wordy or c.counts_rows]
    last = max((k for k, c in answers.items() if c.values.count() and not c.wordy), default=0)
    people = [k for k in labels if re.search(PERSON, names[k])]
    labels = people + [k for k in labels if k < last and k not in people]  # comments come later
    label = next((k for k in roles[rows] + labels if k in texts), None)
    if rows in options.columns and label not in roles[rows]:
        return None
    parts = [k for k in labels if re.fullmatch(NAME_PART, names[k])]
    if label not in parts or rows in options.columns:
        parts = [] if label is None else [label]
    ids = body.places if label is None else body.cells.to_series(label)
    if len(parts) > 1:
        ids = pl.select(pl.concat_str([texts[k] for k in parts], separator=" ")).to_series()

    films = [k for k, column in answers.items() if column.values.count() and k != label]
    if options.films:
        chosen = {k for name in options.films for k in _named(header, titles, name)}
        films = [k for k in films if k in chosen]
    else:
        films = [k for k in films if not re.fullmatch(f"id|{SUMMARY}", names[k])]
    plainly = len(films) >= (8 if label is None else 3)
    plainly &= ids.n_unique() >= min(0.75 * len(ids), len(ids) - 1)
    plainly &= any(names[k] and not names[k].isdecimal() for k in films)  # or is it no header?
    if not (films and (plainly or told)):
        return None
    if label in answers and answers[label].wordy and not (told or options.columns):
        like_films = _share_of_films(ids) > max(0.5, _share_of_films(titles))
        if like_films or label not in roles["user"] + people:
            raise ValueError(
                f"{body.source}: {ids[0]!r} and the rest of its column could be people or films; "
                f"for a row per person pass {options.spell(wide=True)}, and for a row per film "
                f"{options.spell(wide=True, item=header[label] or label)}"
            )

    numbers = np.column_stack([answers[k].values.to_numpy() for k in films])
    with body.located():
        repeats = Counter(titles[k] for k in films)
        for k in films:
            if not titles[k] or repeats[titles[k]] > 1:
                column = answers[k].marks.alias(f"answer in column {k + 1}")
                refuse(column.is_not_null(), column, "needs a title of its own above it")
        if not options.films:
            if films[-1] == max([*texts, *ignored]) < len(header) - 1:
                _refuse_shifted(header, films[-1] + 1, body, options)
            heads = [(header[k], prompts[k], answers[k].wordy) for k in films]
            _refuse_other_columns(numbers, heads, body, options)
        _refuse_other_rows(numbers, _text(ids).alias("film" if flipped else "name"), options)
    table = pl.DataFrame({str(k): answers[k].marks for k in films})
    long = table.with_row_index("row").unpivot(index="row").drop_nulls()
    long = long.sort("row", maintain_order=True)
    titled = long["variable"].replace_strict(
        {str(k): titles[k] for k in films}, return_dtype=pl.String
    )
    melted = pl.DataFrame({rows: ids[long["row"]], columns: titled, "rating": long["value"]})
    source = headers.listed(header, parts) or f"the {body.unit} numbers"
    body = body.noting(
        f"A row per {rows}, from {source}.",
        f"A column per {columns}: {headers.listed(titles, films)}.",
        *headers.unused(header, [*parts, *films]),
    )
    return replace(body, cells=melted, places=body.places[long["row"]])


def _titles(header: Header) -> tuple[list[str], list[str]]:
    """Each column's question, and its film. A form writes "Rate these [Alien]" above each film."""
    found = [re.fullmatch(r"(?s)(.*?)\s*\[(.+)\]", name or "") for name in header]
    shared = Counter(match[1] for match in found if match)
    pairs = [
        (f"{match[1]} []", match[2].strip()) if match and shared[match[1]] > 1
        else ("?" * bool(re.fullmatch(QUESTION, name or "")), name or "")
        for name, match in zip(header, found, strict=True)
    ]  # fmt: skip
    return [prompt for prompt, _ in pairs], [title for _, title in pairs]


def _named(header: Header, titles: Header, name: str) -> list[int]:
    """The columns with this header or title, or else those of a range First..Last."""
    found = headers.named(header, name) or headers.named(titles, name)
    for dots in re.finditer(r"(?=\.\.)", "" if found else name):  # a title may hold dots too
        ends = name[: dots.start()], name[dots.start() + 2 :]
        first, last = (headers.named(header, end) or headers.named(titles, end) for end in ends)
        found = list(range(first[0], last[-1] + 1)) if first and last else found
    if not found:
        raise ValueError(f"no column {name!r} among {headers.listed(header)}")
    return found


def _share_of_films(names: Iterable[Any]) -> float:
    """How many of the names are titles in the bundled set."""
    known = set(map(headers.plain, pl.read_parquet(DATA / "films.parquet")["title"]))
    return float(np.mean([headers.plain(str(name)) in known for name in names]))


def _refuse_shifted(header: Header, empty: int, body: Grid, options: Options) -> None:
    """A comma cuts a title in two. Once a spreadsheet has padded the rows, only this shows it."""
    name, padded = header[empty], not body.cells.to_series(empty).has_nulls()
    if name and padded and not re.search(r"(?i)[?\]]|comment|note|remark", name):
        raise ValueError(
            f"{body.source}: nothing stands under {name!r}, as when a comma has cut an earlier "
            f"title in two; mend that, or if nobody rated it pass {options.spell(ignore=[name])}"
        )


def _refuse_other_columns(numbers: Floats, heads: list, body: Grid, options: Options) -> None:
    """A column of numbers that is unlike the rest may be no film, and only the caller knows."""
    names, prompts, wordy = zip(*heads, strict=True)
    usual = Counter(sorted(prompts, key=lambda prompt: prompt == "?")).most_common(1)[0][0]
    doubts = {
        "is far off the others' scale": _off_scale(numbers),
        "holds more words than numbers": np.array(wordy),
        "is the average of the others": _averages(numbers),
        "asks another question than the others": np.array(prompts) != usual,
    }
    if odd := np.flatnonzero(np.any(list(doubts.values()), axis=0)).tolist():
        cause = next(cause for cause, found in doubts.items() if found[odd[0]])
        ignore = options.spell(ignore=[names[k] for k in odd])
        raise ValueError(
            f"{body.source}: the column {names[odd[0]]!r} {cause}; pass {ignore}, "
            f"or if all are ratings {options.spell(films=f'{names[0]}..{names[-1]}')}"
        )


def _refuse_other_rows(numbers: Floats, ids: pl.Series, options: Options) -> None:
    plain = ids.str.to_lowercase().str.replace_all(r"\(.*|\W", "")
    summary = plain.str.contains(f"^{SUMMARY}$") | pl.Series(_averages(numbers.T).tolist())
    sums = (numbers == np.nansum(numbers, axis=0) / 2).all(axis=1) & (len(numbers) > 3)
    summary |= pl.Series((sums & (numbers > 5).any(axis=1)).tolist())
    refuse(summary, ids.alias("row"), "is a summary of the others; delete it")
    ids = cells.text(ids).set(pl.Series(np.isfinite(numbers).sum(axis=1) == 0), None)
    twice = ids.is_not_null() & ~ids.is_first_distinct() & (not options.keep)
    refuse(twice, ids, "is also in an earlier row; change one to tell them apart, or delete one")


def _off_scale(numbers: Floats) -> Mask:
    """The columns that lie wholly above the rest, or often above their top of 5 or 10."""
    sizes = np.ma.masked_invalid(np.abs(numbers))
    top = np.ma.median(sizes.max(axis=0))
    far = np.ma.filled(sizes.min(axis=0) > max(10, 1.25 * top), False)
    past = np.array([len(set(x[x > top])) > 1 for x in numbers.T])  # one value may be a marker
    return far | past & (top in (5, 10) and past.mean() < 0.25)


def _averages(numbers: Floats) -> Mask:
    """The columns that hold the mean of the others to a decimal, in finer steps than stars."""
    known = ~np.isnan(numbers)
    others = np.maximum(known.sum(axis=1, keepdims=True) - 1, 1)
    means = (np.nansum(numbers, axis=1, keepdims=True) - numbers) / others
    finer = (2 * numbers % 1 > 0).any(axis=0)
    found = ~(np.abs(numbers - means) > 0.051).any(axis=0) & finer & (known.sum(axis=0) >= 3)
    return found & (finer.sum() <= 2 or found.sum() == 1)


def _text(column: pl.Series) -> pl.Series:
    return column.cast(pl.String, strict=False).fill_null("")
