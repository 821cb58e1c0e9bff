import os
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import settings

import bkit

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
os.environ["BKIT_QUIET"] = "1"


def made_up(n_users=60, n_items=40, density=0.4, seed=0):
    """A frame of made-up 1-5 ratings, with biases, two tastes and a few sessions per user."""
    rng = np.random.default_rng(seed)
    u, i = np.nonzero(rng.random((n_users, n_items)) < density)
    taste = rng.normal(0, 0.7, (n_users, 2)) @ rng.normal(0, 0.7, (2, n_items))
    bias = rng.normal(0, 0.6, (n_users, 1)) + rng.normal(0, 0.6, n_items)
    r = np.clip(np.round(3.3 + (bias + taste)[u, i] + rng.normal(0, 0.4, len(u))), 1, 5)
    days = rng.integers(0, 900, (n_users, 4))[u, rng.integers(0, 4, len(u))]
    dates = [date(2003, 1, 1) + timedelta(int(day)) for day in days]
    return pl.DataFrame({"user": 100 + 3 * u, "item": 7 * i, "rating": r, "date": dates})


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BKIT_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def frame():
    return made_up()


@pytest.fixture(scope="session")
def ratings(frame):
    return bkit.load(frame)


@pytest.fixture(scope="session")
def split(ratings):
    return ratings.prize_split()


@pytest.fixture(scope="session")
def bundled():
    return bkit.load()
