import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from saved_answers import GUEST, GUEST_RATINGS, USER, answers

import bkit
from bkit.core import migrations
from bkit.core.migrations import VERSION, add, drop, edit, rename
from bkit.core.model import as_model
from bkit.support import packing
from bkit.support.settings import Settings

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = [f"version-{n}" for n in range(1, VERSION + 1)]
ANSWERS = {
    f"{version}/{name}": columns
    for version in RELEASED
    for name, columns in json.loads((FIXTURES / version / "answers.json").read_text()).items()
}


def pytest_generate_tests(metafunc):
    from test_contract import MODELS  # not at the top, since that module imports this one

    if "model" in metafunc.fixturenames:
        metafunc.parametrize("model", MODELS, ids=lambda model: repr(model)[:70])


@pytest.fixture
def fit(split):
    return bkit.GlobalEffects().fit(split)


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.bkit")
    return tmp_path / "fit.bkit"


@pytest.mark.slow
def test_every_model_comes_back_the_same(model, split, tmp_path):
    fit, path = model.fit(split), tmp_path / "fit.bkit"
    fit.save(path)
    twin = bkit.load_fit(path)
    assert (twin.model, repr(twin), twin.n_parameters) == (model, repr(fit), fit.n_parameters)
    np.testing.assert_array_equal(twin.predict(split.hidden), fit.predict(split.hidden))
    assert twin.explain(103, 7).equals(fit.explain(103, 7))
    try:
        fit = fit.with_user(1, GUEST_RATINGS)
    except TypeError as error:
        assert "new user" in str(error)
        return
    twin.with_user(1, GUEST_RATINGS).save(path)
    assert bkit.load_fit(path).recommend(1).equals(fit.recommend(1))


def test_values_keep_their_types_and_what_is_shared_stays_shared(tmp_path):
    array = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3))
    plain = [None, True, 1, 1.0, float("inf"), "é", (1, [2]), {(1, 2): frozenset([3])}]
    plain += [np.float32(0.1), np.float64(2), np.bool_(True)]
    arrays = [array, array, array[:, ::2], np.empty((0, 3), np.int8), np.array(2.0)]
    packing.write([plain, arrays, pl.Series("id", ["007"])], tmp_path / "f", "test", 1)
    plain_twin, twins, ids = packing.read(tmp_path / "f", "test", 1)
    assert repr(plain_twin) == repr(plain)
    assert twins[0] is twins[1] and twins[0].flags.f_contiguous and twins[0].flags.writeable
    for twin, original in zip(twins, arrays, strict=True):
        np.testing.assert_array_equal(twin, original, strict=True)
    assert (ids.name, ids.to_list()) == ("id", ["007"])


def test_a_name_and_its_fields_tell_every_class_apart():
    for name, kinds in packing.classes().items():
        assert len({frozenset(packing._fields(kind)) for kind in kinds}) == len(kinds), name


def test_any_cut_or_changed_byte_is_refused(path):
    whole = path.read_bytes()
    for n in [*range(12), *range(12, len(whole), 499), len(whole) - 35, len(whole) - 1]:
        for damaged in whole[:n], whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"damaged|not a fit"):
                bkit.load_fit(path)


def test_a_newer_version_is_refused(fit, path):
    packing.write(fit, path, "fit", VERSION + 1)
    with pytest.raises(ValueError, match="Upgrade bkit"):
        bkit.load_fit(path)


def test_a_file_can_ask_only_for_bkits_own_classes(path):
    body = path.read_bytes()[:-32].replace(b'"class": "Fit"', b'"class": "Path"')
    path.write_bytes(body + hashlib.sha256(body).digest())
    with pytest.raises(ValueError, match="there is no Path"):
        bkit.load_fit(path)


def rewrite(path, change, version=VERSION):
    """Edit the nodes of a file, and give it a checksum that matches."""
    raw = path.read_bytes().replace(b"fit %d" % VERSION, b"fit %d" % version, 1)
    start = int.from_bytes(raw[-40:-32], "little")
    nodes = json.loads(raw[start:-40])
    change({node.get("class"): node for node in nodes})
    body = raw[:start] + json.dumps(nodes).encode() + raw[-40:-32]
    path.write_bytes(body + hashlib.sha256(body).digest())


def test_a_missing_field_never_takes_its_default(path):
    rewrite(path, lambda nodes: nodes["Chain"]["fields"].pop("stages"))
    with pytest.raises(ValueError, match="there is no Chain of exactly data, mean, threads"):
        bkit.load_fit(path)


def test_steps_migrate_older_files_and_leave_the_current_alone(fit, path, split, monkeypatch):
    def age(nodes):
        chain = nodes["Chain"]["fields"]
        chain |= {"rules": chain.pop("stages"), "mean": chain["mean"] / 2, "unused": 0}
        nodes["Chain"]["class"] = "Pipeline"
        del nodes["Fit"]["fields"]["guests"]

    steps = [
        rename("Pipeline", "Chain", rules="stages"),
        drop("Chain", "unused"),
        edit("Chain", lambda old: {"mean": 2 * old["mean"]}),
        add("Fit", guests=()),
    ]
    monkeypatch.setitem(migrations.STEPS, VERSION, steps)
    assert bkit.load_fit(path).mean == fit.mean
    rewrite(path, age, VERSION - 1)
    assert bkit.load_fit(path).rmse(split.hidden) == fit.rmse(split.hidden)


ANY_LENGTH = "history", "edges", "nearness"
NO_INDICES = "facts", "user_support", "item_support"


def spoilt(value, name=""):
    """(what was done, a copy of `value`) for each way to spoil each array in it."""
    if isinstance(value, np.ndarray) and value.size:
        for axis in range(0 if name in ANY_LENGTH else 1 if name == "b_if" else value.ndim):
            yield f"{name} cut on axis {axis}", np.delete(value, 0, axis)
        for bad in (-(10**7), 10**12 if name == "keys" else 10**7):
            if value.dtype.kind in "iu" and name not in NO_INDICES:
                changed = value.astype(np.int64)
                changed.flat[-1] = bad
                yield f"{name} holds {bad}", changed
    elif isinstance(value, pl.DataFrame | pl.Series):
        yield f"{name} cut", value[:-2]
    elif type(value) is dict:
        for key, item in value.items():
            label = name if name == "facts" else key
            yield from ((how, value | {key: x}) for how, x in spoilt(item, label))
    elif type(value) is tuple:
        for n, item in enumerate(value):
            yield from ((how, (*value[:n], x, *value[n + 1 :])) for how, x in spoilt(item, name))
    elif type(value).__name__ in packing.classes() and not isinstance(value, Settings):
        parts = {field: getattr(value, field) for field in packing._fields(type(value))}
        for field, item in parts.items():
            for how, x in spoilt(item, field):
                yield f"{type(value).__name__}: {how}", type(value)(**parts | {field: x})


@pytest.mark.parametrize("name", ANSWERS)
def test_any_array_of_the_wrong_shape_or_with_a_wild_index_is_refused(name, monkeypatch):
    fit, opened = bkit.load_fit(FIXTURES / name), []
    guests = spoilt(fit.guests) if fit.guests else ()
    cases = [(how, replace(fit, guests=x)) for how, x in guests] or list(spoilt(fit))
    assert len(cases) > 10
    for how, bad in cases:
        monkeypatch.setattr(packing, "read", lambda *_, bad=bad, **__: bad)
        with suppress(ValueError):
            opened.append(bkit.load_fit("fit.bkit") and how)
    assert not opened


def test_a_wild_index_is_refused_in_spite_of_a_matching_checksum(ratings, path):
    fit = bkit.KNN(5).fit(ratings)
    fit.chain.stages[0].table.sparse.raters.member[0] = 10**9
    fit.save(path)
    with pytest.raises(ValueError, match=r"fit\.bkit is damaged: codes must lie in"):
        bkit.load_fit(path)


def test_a_failed_save_leaves_the_old_file(fit, path, ratings, monkeypatch):
    class Mine:
        def fit(self, ratings):
            return self

        def predict(self, pairs):
            return np.full(len(pairs), 3.0)

    @dataclass(frozen=True, repr=False)
    class Derived(bkit.GlobalEffects):
        pass

    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    with pytest.raises(TypeError, match="Mine cannot be saved"):
        as_model(Mine()).fit(ratings).save(path)
    with pytest.raises(TypeError, match=r"Derived\(\) cannot be saved"):
        replace(fit, model=Derived()).save(path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        bkit.GlobalEffects(1).fit(ratings).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.glob("*.part")) == []


@pytest.mark.parametrize("version", RELEASED)
def test_files_of_each_version_still_open_and_predict(version):
    expected = pl.read_csv(FIXTURES / version / "expected.csv", try_parse_dates=True)
    families = expected.drop("user", "item", "date")
    assert sorted(families.columns) == sorted(
        path.stem for path in FIXTURES.glob(f"{version}/*.bkit")
    )
    for family in families:
        predictions = bkit.load_fit(FIXTURES / version / f"{family.name}.bkit").predict(expected)
        np.testing.assert_allclose(predictions, family, atol=1e-4, err_msg=family.name)


def assert_same_answers(found, expected):
    for question, answer in expected.items():
        assert found[question] == pytest.approx(answer, abs=1e-4, nan_ok=True), question


@pytest.mark.parametrize("name", ANSWERS)
def test_saved_files_explain_recommend_and_list_their_arrays_as_they_did(name):
    user = GUEST if "/guests/" in name else USER
    assert_same_answers(answers(bkit.load_fit(FIXTURES / name), user), ANSWERS[name])


@pytest.mark.parametrize("name", [name for name in ANSWERS if "/guests/" in name])
def test_saved_files_take_a_new_user_as_they_did(name):
    fit = bkit.load_fit(FIXTURES / name.replace("guests/", "")).with_user(GUEST, GUEST_RATINGS)
    assert_same_answers(answers(fit, GUEST), ANSWERS[name])
