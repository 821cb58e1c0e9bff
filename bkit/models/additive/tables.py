"""A trained sum's parameters as frames, on the caller's scale and under the report's names."""

import numpy as np
import polars as pl

from bkit.models.additive.defaults import KINDS
from bkit.models.additive.rule import Additive

# The power of the rating unit that each kind carries. Vectors come in pairs, so each has half.
POWERS = {"q": 0.5, "p": 0.5, "a": 0.5, "p_ut": 0.5, "y": 0.5, "x": -0.5, "w": 0}


def tables(rule: Additive) -> dict[str, pl.DataFrame]:
    data, model, calendar = rule.data, rule.model, rule.calendar
    frames = {"user": data.users.to_frame("user"), "item": data.films.select("item", "title")}
    if calendar:
        u, t = calendar.days
        frames["user"] = frames["user"].with_columns(
            t_u=calendar.t_u[:-1], dev_mean=calendar.centre[:-1]
        )
        frames["day"] = pl.DataFrame(
            {"user": data.users.gather(u), "date": pl.Series(t).cast(pl.Date)}
        ).with_columns(frequency=calendar.frequency)
    if len(rule.b_j):
        frames["item"] = frames["item"].with_columns(b_j=rule.b_j[:-1] * data.unit)
    if rule.nearest.size:
        ids = data.items.extend_constant(None, 1).gather(rule.nearest[:-1].ravel())
        frames["item"] = frames["item"].with_columns(nearest=ids.reshape(rule.nearest[:-1].shape))
    for symbol in model.symbols:
        owner, values, power = KINDS[symbol].owner, rule.values[symbol], POWERS.get(symbol, 1)
        if symbol == "p_ut" and calendar and len(rule.compact):
            continue  # the vectors were too large to hold
        if symbol in POWERS and symbol != "w":
            values = values[:, : model.option("factors")]
        elif symbol in ("w", "c", "d") and not rule.nearest.size:
            values = values[:, :-1]
        if symbol in ("w", "c") and "height" in model.symbols:
            power -= 1  # inside the sigmoid, nothing has a unit
        scale = data.unit**power / (
            calendar.dev_unit if calendar and symbol in ("alpha_u", "a") else 1
        )
        frame = frames.get(owner, pl.DataFrame({"term": ["sigmoid"]}))
        column = pl.Series(symbol, values[: len(frame)] * np.float32(scale))
        frames[owner] = frame.with_columns(column)
    return {owner if owner == "model" else f"{owner}s": frame for owner, frame in frames.items()}
