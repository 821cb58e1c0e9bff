"""What a saved fit is asked, so that each later bkit can be held to the same answers."""

import inspect

import numpy as np
import polars as pl

USER, FILM, GUEST = 103, 7, 1
GUEST_RATINGS = pl.DataFrame({"item": [0, 7, 14], "rating": [5, 1, 4]})


def answers(fit, user):
    """{question: a column of text or of numbers}"""
    by_rating = {"by": "rating"} if "by" in inspect.signature(fit.recommend).parameters else {}
    top = fit.recommend(user, 5, **by_rating).select("item", "prediction")
    pairs = pl.DataFrame({"user": user, "item": range(0, 84, 7)})
    tables = {"explain": fit.explain(user, FILM), "recommend": top}
    tables |= {"predict": pl.DataFrame({"value": fit.predict(pairs, clip=False)})}
    tables |= fit.arrays if user == USER else {}
    return {f"{name}: {c.name}": plain(c) for name, table in tables.items() for c in table}


def plain(column):
    values = column.to_numpy()
    if values.dtype.kind == "f":
        return np.round(values.astype(float), 5).ravel().tolist()
    return [str(value) for value in column.to_list()]
