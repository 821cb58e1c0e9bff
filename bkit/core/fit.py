"""A fitted model, in the caller's ids and on the caller's scale."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bkit.core.migrations import VERSION, migrate
from bkit.core.ranking import ORDERS, evidence, top_unrated
from bkit.core.stages import Chain
from bkit.ratings import columns
from bkit.ratings.encoding import NO_ROWS, Data, Rows
from bkit.ratings.pairs import Pairs
from bkit.ratings.ratings import Ratings
from bkit.ratings.titles import Titles
from bkit.support import checks, packing
from bkit.support.arrays import Floats, Ints, rms
from bkit.support.settings import Settings


def on_scale(predictions: Floats, data: Data, clip: bool = True) -> Floats:
    """From the models' unit to the caller's scale. This is the one place that clips."""
    values = predictions.astype(np.float64) * data.unit
    if not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(values))[0, 0]
        raise FloatingPointError(f"row {row}: the prediction is not finite")
    return values.clip(data.low, data.high) if clip else values


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    model: Settings
    chain: Chain
    guests: tuple[Chain, ...] = ()  # one per user added by `with_user`
    curve: pl.DataFrame | None = field(default=None, metadata={"before": None})  # if validated

    def __repr__(self) -> str:
        return f"<{self.model!r} fitted to {len(self.chain.data):,} ratings>"

    def predict(self, pairs: Any, *, clip: bool = True) -> Floats:
        """One prediction per row of Ratings, or of a frame of user, item and perhaps date."""
        return on_scale(self._ask(pairs, Chain.predict), self.chain.data, clip)

    def rmse(self, ratings: Any) -> float:
        ratings = ratings if isinstance(ratings, Ratings) else Ratings.of(ratings)
        return rms(self.predict(ratings) - ratings.r)

    def interval(self, pairs: Any, level: float = 0.9) -> pl.DataFrame:
        """low, high: where each rating should fall with probability `level` (sampled models)."""
        checks.number("level", level, 0, 1)
        if not hasattr(self.chain.stages[-1], "interval"):
            raise TypeError(f"{self.model!r} gives no intervals; bkit.bayesian does")

        def ends(chain: Any, rows: Rows) -> Floats:
            base = replace(chain, stages=chain.stages[:-1]).predict(rows)
            return np.column_stack(chain.stages[-1].interval(rows, base, level, chain.threads))

        low, high = on_scale(self._ask(pairs, ends), self.chain.data).T
        return pl.DataFrame({"low": low, "high": high})

    @property
    def n_parameters(self) -> int:
        return self.chain.n_parameters

    @property
    def mean(self) -> float:
        return self.chain.mean * self.chain.data.unit

    @property
    def arrays(self) -> dict[str, pl.DataFrame]:
        """What was learnt, with ids and titles. A name that recurs gets its stage's number."""
        found: dict[str, pl.DataFrame] = {}
        for n, stage in enumerate(self.chain.stages, 1):
            for name, table in stage.tables(self.chain.data).items():
                found[f"{name} {n}" if name in found else name] = table
        return found

    @property
    def history(self) -> pl.DataFrame:
        """epoch, rmse: the error on the training ratings during each epoch; any validation."""
        if self.curve is not None:
            return self.curve
        rmse = np.asarray(self.chain.last_with("history"), float) * self.chain.data.unit
        return pl.DataFrame({"epoch": np.arange(1, len(rmse) + 1), "rmse": rmse})

    def explain(self, user: Any, item: Any, date: Any = None) -> pl.DataFrame:
        """term, value: the parts of one prediction. They sum to it before clipping."""
        chain = self._chain_of(user)
        dates = {} if date is None else {"date": [date]}
        shares = chain.explain(chain.data.encode({"user": [user], "item": [item], **dates}))
        titles = chain.data.films["title"].to_list()
        terms = [s.term if s.item is None else f"{s.term}: {titles[s.item]}" for s in shares]
        return pl.DataFrame({"term": terms, "value": [s.value * chain.data.unit for s in shares]})

    def recommend(
        self, user: Any, n: int = 10, date: Any = None, *, by: str = "both", among: Any = None
    ) -> pl.DataFrame:
        """item, title, prediction, because: the best `n` films that `user` has not rated.

        They are ranked by how likely the user is to choose a film, times how likely to like it.
        `because` is the film of their own that did most for it. by="rating" ranks by the
        prediction alone, as the Prize would, "choice" leaves it out, and "popularity" counts
        ratings. `among` lists the items on offer. A list of users adds a user column.
        """
        checks.integer("n", n)
        checks.choice("by", by, ORDERS)
        host, users = self.chain.data, columns.ids(_listed("user", user))
        among = None if among is None else self._item_codes(_listed("item", among))
        home = np.zeros(len(users), int)
        for k, guest in enumerate(self.guests, 1):
            home[columns.codes(users, guest.data.users) == 0] = k
        _refuse_strangers(users.filter(home == 0), host.users)
        titles, tables = host.films["title"].extend_constant(None, 1), []
        for k in set(home) or {0}:
            chain, places = (self.chain, *self.guests)[k], np.flatnonzero(home == k)
            u = columns.codes(users.gather(places), chain.data.users)
            t = chain.data.next_day[u]
            if date is not None and host.dated:
                t[:] = columns.days(pl.Series("date", [date]))
            top = top_unrated(chain, host, u, t, n, by, among)
            rows = {"place": places[top.asker], "user": users.gather(places[top.asker])}
            rows |= {"item": host.items.gather(top.i), "title": titles.gather(top.i)}
            rows["prediction"] = on_scale(top.prediction, host)
            if by in ("both", "choice"):
                rows["because"] = titles.gather(top.because % len(titles))
            tables.append(pl.DataFrame(rows))
        table = pl.concat(tables).sort("place", maintain_order=True).drop("place")
        return table if _is_many(user) else table.drop("user")

    def similar(self, item: Any, n: int = 10, *, by: str = "both") -> pl.DataFrame:
        """item, title, similarity: the `n` films that the model finds most like `item`.

        Films that share few raters are discounted; by="rating" gives the model's own figure.
        """
        checks.integer("n", n)
        checks.choice("by", by, ("both", "rating"))
        data = self.chain.data
        code = int(self._item_codes(pl.Series("item", [item]))[0])
        if (similarity := self.chain.item_similarity(code)) is None:
            raise TypeError(f"{self.model!r} has no notion of similar films")
        weighed = similarity * evidence(data, code) if by == "both" else similarity
        table = data.films.select("item", "title", similarity=weighed[:-1].astype(float))
        others = np.flatnonzero((np.arange(len(table)) != code) & (data.item_support[:-1] > 0))
        return table[others[np.lexsort((-similarity[others], -weighed[others]))[:n]]]

    def with_user(self, user: Any, ratings: Any) -> Fit:
        """A fit that also knows `user`, from a frame of item, rating and perhaps date.

        Only that user's parameters are learnt. Undated ratings count as given on the last day.
        """
        data, known = self.chain.data, self._chain_of(user).data
        users = columns.like(columns.ids(pl.Series("user", [user])), data.users)
        if users.has_nulls():
            raise ValueError(f"user id {user!r} does not fit the type of the others, {users.dtype}")
        if known.user_support[columns.codes(users, known.users)[0]]:
            raise ValueError(f"user {user!r} already has ratings in this fit; choose a new id")
        frame = ratings.frame if isinstance(ratings, Ratings) else ratings
        frame = columns.as_frame(frame, "item", "rating")
        frame = frame.drop_nulls("item") if "title" in frame else frame  # what `match` left open
        new = Ratings.of(frame.with_columns(user=users.gather([0] * len(frame))))
        outside = pl.Series(data.off_scale(new.r))
        columns.refuse(outside, frame["rating"], f"is off the scale {data.low:g} to {data.high:g}")
        last_day = np.full(len(new), data.next_day[-1] - 1, np.int32)
        t = new.t if data.dated and new.t is not None else last_day
        rows = Rows(new.u, self._item_codes(new.items)[new.i], t)
        guest = replace(data, users=users, pairs=NO_ROWS).with_ratings(rows, new.r / data.unit)
        return replace(self, guests=(*self.guests, self.chain.fold_in(guest)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `bkit.load_fit`. It holds the training ratings too."""
        if not self.model.cacheable:
            raise TypeError(
                f"{self.model!r} cannot be saved: it holds a predictor that is not bkit's own, "
                "and a saved fit holds no code. Save the predictions instead."
            )
        path = Path(path).expanduser()
        if not path.parent.is_dir():
            raise FileNotFoundError(f"cannot save {path.name}: there is no folder {path.parent}")
        packing.write(self, path, "fit", VERSION)

    def _ask(self, pairs: Any, answer: Callable[[Chain, Rows], Floats]) -> Floats:
        """An answer for each pair, from the chain that knows its user."""
        pairs = Pairs.of(pairs)
        answers = answer(self.chain, self.chain.data.encode(pairs))
        for guest in self.guests:
            theirs = (columns.codes(pairs.users, guest.data.users) == 0)[pairs.u]
            if theirs.any():
                answers[theirs] = answer(guest, guest.data.encode(pairs.take(theirs)))
        return answers

    def _chain_of(self, user: Any) -> Chain:
        ids = columns.ids(pl.Series("user", [user]))
        return next(
            (g for g in self.guests if columns.codes(ids, g.data.users)[0] == 0), self.chain
        )

    def _item_codes(self, items: pl.Series) -> Ints:
        data, items = self.chain.data, columns.ids(items)
        if items.dtype == pl.String != data.items.dtype:  # titles, unless numbers in quotes
            _refuse_items(items.filter(~items.str.contains(r"^\d+$")), data)
        codes = columns.codes(items, data.items)
        _refuse_items(items.filter(codes == data.n_items - 1), data)
        return codes


def _is_many(ids: Any) -> bool:
    return isinstance(ids, Iterable) and not isinstance(ids, str)


def _listed(name: str, ids: Any) -> pl.Series:
    """One id or several, or the column `name` of a table."""
    ids = ids[name] if hasattr(ids, "columns") else ids
    if isinstance(ids, pl.Series | np.ndarray):
        return pl.Series(name, ids)
    return pl.Series(name, list(ids) if _is_many(ids) else [ids])


def _refuse_strangers(users: pl.Series, known: pl.Series) -> None:
    """A mistyped id would get a list that looks personal, with films that its owner has rated."""
    for user in users.filter(columns.codes(users, known) == len(known))[:1]:
        ids = {name.casefold(): name for name in known} if isinstance(user, str) else {}
        near = [repr(ids[name]) for name in difflib.get_close_matches(str(user).casefold(), ids)]
        hint = f" Did you mean {' or '.join(near)}?" if near else ""
        raise ValueError(f"there is no user {user!r}.{hint} fit.with_user adds a new one.")


def _refuse_items(unknown: pl.Series, data: Data) -> None:
    if len(unknown):
        titles = Titles(data.films.with_columns(ratings=data.item_support[:-1]))
        rows = titles.search(unknown[0])[:3] if unknown.dtype == pl.String else []
        near = " or ".join(f"{data.items[row]!r} for {titles.label(row)}" for row in rows)
        hint = f"Did you mean {near}?" if near else "ratings.find(title) gives ids."
        raise ValueError(f"unknown items: {unknown.to_list()}. {hint}")


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Open what `fit.save` wrote. A damaged file is refused, and no code in a file is ever run."""
    fit = packing.read(Path(path).expanduser(), "fit", VERSION, migrate=migrate)
    if not isinstance(fit, Fit):
        raise ValueError(f"{Path(path).name} is not a fit saved by bkit")
    try:
        for chain in (fit.chain, *fit.guests):
            chain.check(replace(chain.data, films=fit.chain.data.films))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{Path(path).name} is damaged: {error}") from error
    return fit
