"""Films by title, as people type it: one search for `find`, `match` and the live controls."""

import re
import unicodedata
from collections import defaultdict
from typing import NamedTuple

import polars as pl
from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA

SPELT, TITLE, ALIAS, LOOSE, WORDS, NEAR = range(6)  # how well a title fits, best first
MOVED = re.compile(r"(?i)^(.+), (the|an?|l[aeo]s?|l'|il|i|el|de[nrt]?|die|das|une?|os?)(:.*)?$")
YEAR = re.compile(r"^(.*\S)[\s,]+[(\[]?((?:18|19|20)\d\d)[)\]]?$")
LETTERS = str.maketrans(
    {"&": " and ", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "ı": "i", "'": "", "’": "", ".": ""}
)
NUMERALS = {
    word: str(n)
    for words in ("one two three four five six seven eight nine ten eleven twelve thirteen",
                  "i ii iii iv v vi vii viii ix x")
    for n, word in enumerate(words.split(), 1)
}  # fmt: skip


class Hit(NamedTuple):
    fit: int
    row: int


class Titles:
    """An index of `films`, a frame of title, ratings and perhaps year. The most rated win ties."""

    def __init__(self, films: pl.DataFrame) -> None:
        self.films, self.years, self.exact = films, [], defaultdict(list)
        self.names, self.rows, worded = [], [], []
        self.support = films["ratings"].to_list()
        years = films["year"] if "year" in films else [None] * len(films)
        for row, (title, year) in enumerate(zip(films["title"], years, strict=True)):
            if title.endswith(")"):
                title, year = with_year(title, year)
            parts = _parts(title)
            whole = " ".join(parts)
            self.exact[SPELT, whole].append(row)
            for name in dict.fromkeys([whole, *parts]):
                words = _words(name)
                self.exact[ALIAS if name in parts[1:] else TITLE, "".join(words)].append(row)
                self.exact[LOOSE, _loose(words)].append(row)
                self.names.append("".join(words))
                self.rows.append(row)
            self.years.append(year)
            worded.append(f" {' '.join(_numbered(_words(whole)))} ")
        self.worded = pl.DataFrame({"words": worded}, {"words": pl.String}).with_row_index("row")

    def search(self, text: str) -> list[int]:
        """The rows of the exact titles, then of those with every word, then of near misses."""
        title, year = with_year(text.strip())
        ranked = [(int(fit >= WORDS), 0, fit, n, row) for n, (fit, row) in self._hits(text)]
        if year:
            for n, (fit, row) in self._hits(title):
                gap = abs((self.years[row] or year) - year)  # sources often differ by a year
                ranked.append((fit >= WORDS, gap, fit, n, row) if gap <= 1 else (2, 0, fit, n, row))
        ranked.sort(key=lambda rank: (*rank[:-1], -self.support[rank[-1]], rank[-1]))
        return list(dict.fromkeys(rank[-1] for rank in ranked))

    def identify(self, title: str, year: int | None = None) -> list[int]:
        """The rows that could be this very film. More than one is doubt; a near miss is none."""
        readings = [(title, year), with_year(title, year)]
        for (title, year), slack in ((reading, n) for n in (0, 1) for reading in readings):
            hits = self._exact(title)
            if year:
                hits = [hit for hit in hits if abs((self.years[hit.row] or year) - year) <= slack]
            # "Matrix" is The Matrix, but only its year can show that "The Batman" is Batman.
            sure = not slack and all(self.years[hit.row] for hit in hits) and year
            loose = sure or not (slack or re.match(r"(the|an?) ", _parts(title)[0]))
            for worst in (ALIAS, LOOSE) if loose else (ALIAS,):
                if rows := sorted({hit.row for hit in hits if hit.fit <= worst}):
                    return rows
        return []

    def label(self, row: int) -> str:
        """The title with its year, which tells remakes apart."""
        title, year = self.films["title"][row].strip(), self.years[row]
        return f"{title} ({year})" if year and not title.endswith(f"({year})") else title

    def _exact(self, text: str) -> list[Hit]:
        whole = " ".join(_parts(text))
        words = _words(whole)
        keys = {SPELT: whole, TITLE: "".join(words), ALIAS: "".join(words), LOOSE: _loose(words)}
        return [
            Hit(fit, row) for fit, key in keys.items() for row in self.exact.get((fit, key), ())
        ]

    def _hits(self, text: str) -> list[tuple[float, Hit]]:
        """Each with its distance from `text`, which orders the near misses."""
        words = _words(" ".join(_parts(text)))
        typed, numbered = "".join(words), _numbered(words)
        # A space may fall anywhere in a word, so that "spiderman" finds Spider-Man 2.
        patterns = [" " + " ?".join(word) for word in sorted(numbered, key=len, reverse=True)]
        begun = _holding(self.worded, patterns)
        whole = _holding(begun, [f"{pattern} " for pattern in patterns])
        hits: list[tuple[float, Hit]] = [(0, hit) for hit in self._exact(text)]
        hits += [(0, Hit(WORDS, row)) for row in whole["row"]]
        if not hits and len(typed) > 2:
            slips = max(len(typed) // 4, 1)
            near = process.extract(typed, self.names, scorer=OSA.distance, score_cutoff=slips)
            hits = [(distance, Hit(NEAR, self.rows[k])) for _, distance, k in near]
        if not hits and len(typed) > 5:  # a slip in a part of a title
            longer = [name if len(name) > len(typed) else None for name in self.names]
            alike = process.extract(typed, longer, scorer=fuzz.partial_ratio, score_cutoff=85)
            hits = [(100 - likeness, Hit(NEAR, self.rows[k])) for _, likeness, k in alike]
        return hits + [(1.5, Hit(NEAR, row)) for row in begun["row"]]


def _holding(worded: pl.DataFrame, patterns: list[str]) -> pl.DataFrame:
    for pattern in patterns:
        if len(worded):
            worded = worded.filter(pl.col("words").str.contains(pattern))
    return worded


def with_year(text: str, otherwise: int | None = None) -> tuple[str, int | None]:
    """("Heat", 1995) from "Heat (1995)" or "Heat 1995"."""
    return (found[1], int(found[2])) if (found := YEAR.match(text)) else (text, otherwise)


def _parts(title: str) -> list[str]:
    """ "Postman, The (Postino, Il)" has two names: "the postman" and "il postino"."""
    title = " ".join(unicodedata.normalize("NFC", title).casefold().split())
    aliases: list[str] = []
    while found := re.fullmatch(r"(.+) \((?:a\.k\.a\.? )?([^()]+)\)", title):
        title = found[1]
        aliases.insert(0, found[2])
    return [MOVED.sub(r"\2 \1\3", name) for name in (title, *aliases)]


def _words(name: str) -> list[str]:
    """Without accents and punctuation, unless a title is nothing else."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    return re.findall(r"[^\W_]+", letters.translate(LETTERS)) or [str(ord(c)) for c in name]


def _numbered(words: list[str]) -> list[str]:
    return [NUMERALS.get(word, word) for word in words]


def _loose(words: list[str]) -> str:
    """The same for "The Godfather: Part II" and "Godfather 2"."""
    words = words[len(words) > 1 and words[0] in ("the", "a", "an") :]
    return "".join(word for word in _numbered(words) if word != "part")
