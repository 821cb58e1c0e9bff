import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import bkit
from bkit.models.additive import training
from bkit.support import disk

MODELS = {"biases": bkit.baseline(), "svd": bkit.svd(4)}


class FilmMean:
    def fit(self, ratings):
        self.means = dict(ratings.frame.group_by("item").agg(pl.mean("rating")).rows())
        return self

    def predict(self, pairs):
        return [self.means.get(item, 3) for item in pairs["item"]]


@pytest.fixture
def trained(monkeypatch):
    """The additive models trained so far."""
    log, train = [], training.train
    monkeypatch.setattr(training, "train", lambda m, *rest: log.append(m) or train(m, *rest))
    return log


def test_compare_pools_splits_and_pairs_the_differences(ratings, split):
    train, test = ratings.random_split(0.2)
    table = bkit.compare(MODELS, [split, (train, test)], against="svd")
    for model, rmse in zip(MODELS.values(), table["rmse"], strict=True):
        errors = np.r_[
            model.fit(split).predict(split.hidden) - split.hidden.r,
            model.fit(train, seed=1).predict(test) - test.r,
        ]
        assert rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert table.row(1)[2:] == (0, 0, 0)
    assert table["low"][0] < table["difference"][0] < table["high"][0]


def test_a_tuple_brings_its_pairs_only_on_request(ratings):
    model, (train, test) = bkit.svdpp(4), ratings.random_split(0.5)
    plain, informed = (model.fit(train, pairs=pairs).rmse(test) for pairs in (None, test))
    assert abs(plain - informed) > 1e-4
    for options, rmse in ({}, plain), ({"pairs": False}, plain), ({"pairs": True}, informed):
        assert bkit.compare([model], (train, test), **options)["rmse"][0] == pytest.approx(rmse)


def test_intervals_resample_users_not_ratings():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(2, 50))

    def width(copies):
        truth = pl.DataFrame({"user": np.repeat(np.arange(50), copies), "rating": 0.0})
        row = bkit.score(dict(zip("ab", np.repeat(errors, copies, axis=1), strict=True)), truth)[1]
        return (row["high"] - row["low"]).item()

    assert width(1) == pytest.approx(width(20)) == pytest.approx(2 * 1.96 / 50**0.5, rel=0.3)


def test_the_cache_serves_only_the_very_same_job(trained, split, frame, monkeypatch):
    model = bkit.svd(4)
    for _ in range(2):
        bkit.compare([model], split)
    assert len(trained) == 1
    edited = frame.with_columns(rating=frame["rating"].scatter(int(np.argmin(split.part)), 2.5))
    bkit.compare([model.using(epochs=19)], split)
    bkit.compare([model], bkit.Split(bkit.load(edited), split.part))
    for change in ({"seed": 1}, {"threads": 2}, {"pairs": False}):
        bkit.compare([model], split, **change)
    monkeypatch.setattr(disk, "CODE", "edited code")
    bkit.compare([model], split)
    model.fit(split)
    assert len(trained) == 8


@pytest.mark.parametrize("damage", [lambda b: b[:99], lambda b: b[:300] + b"oops" + b[304:]])
def test_a_damaged_entry_is_made_again(damage, split):
    table = bkit.compare(MODELS, split)
    for path in disk.cache_folder().rglob("*.bkit"):
        path.write_bytes(damage(path.read_bytes()))
    assert bkit.compare(MODELS, split).equals(table)


def test_a_cache_that_cannot_be_written_costs_only_time(split, tmp_path, monkeypatch):
    table = bkit.compare(MODELS, split)
    (tmp_path / "file").touch()
    monkeypatch.setenv("BKIT_CACHE", str(tmp_path / "file"))
    with pytest.warns(UserWarning, match="not cached"):
        assert bkit.compare(MODELS, split).equals(table)


def test_a_shared_parent_is_trained_once(trained, split):
    parent = bkit.svd(4)
    bkit.compare([parent, parent.then(bkit.UserBias()), parent.then(bkit.ItemBias())], split)
    assert sum("q" in model.symbols for model in trained) == 1


def test_a_failure_names_its_model_and_keeps_the_rest(trained, split, monkeypatch):
    monkeypatch.setenv("BKIT_JOBS", "1")
    good, bad = bkit.svd(64), bkit.svd(2).using(rate=1000)
    with pytest.raises(FloatingPointError, match=r"Factors\(factors=2\).*failed"):
        bkit.predictions([good, bad], split)
    bkit.compare([good], split)
    assert trained.count(good) == 1


def test_a_students_predictor_is_compared_but_not_cached(split):
    by_hand = FilmMean().fit(split.known).predict(split.qualifying)
    np.testing.assert_allclose(
        bkit.predictions({"mine": FilmMean()}, split)["mine"], by_hand, atol=1e-5
    )
    assert not list(disk.cache_folder().rglob("*.bkit"))


def test_bad_predictions_are_refused_by_name(split):
    with pytest.raises(ValueError, match="short: expected"):
        bkit.score({"short": [1, 2]}, split.test)
    with pytest.raises(ValueError, match="holes: prediction 0 is nan"):
        bkit.score({"holes": np.full(len(split.test), np.nan)}, split.test)


@pytest.mark.slow
def test_threads_can_share_data_while_one_takes_its_fingerprint():
    code = """
import threading, dataclasses, bkit
data, stop = bkit.ratings.encoding.Data.of(bkit.load()), threading.Event()
def read():
    while not stop.is_set():
        data.n_items
threading.Thread(target=read).start()
prints = {dataclasses.replace(data).digest for _ in range(20)}
stop.set()
assert len(prints) == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)  # it deadlocks if not


def test_each_split_of_a_list_gets_its_own_seed():
    ratings, model = bkit.load().sample_users(30), bkit.svd(2).using(epochs=2)
    splits = ratings.prize_splits(2)
    alone = [bkit.predictions(model, ratings.prize_split(k), seed=3 + k) for k in range(2)]
    pooled = bkit.predictions(model, splits, seed=3)
    assert pooled.equals(pl.concat(alone))
    errors = pooled.to_series().to_numpy() - np.concatenate([split.hidden.r for split in splits])
    rmse = bkit.compare(model, splits, seed=3)["rmse"][0]
    assert rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
