import numpy as np
import pytest
from conftest import made_up

import bkit


def test_there_are_23_new_and_84_older_recipes_and_none_twice():
    models, table = bkit.solution(), bkit.solution_table()
    assert list(models) == table["name"].to_list()
    assert len(set(models.values())) == len(models) == 107
    older = table.filter(section="3")["name"]
    assert [name.split()[0] for name in older] == [f"#{n}" for n in range(1, 85)]


def test_the_table_owns_up_to_every_narrowed_neighbourhood():
    for row in bkit.solution_table().iter_rows(named=True):
        if "GlobalNgbr" in row["recipe"] and row["size"].startswith(("k=all", "k=2000")):
            assert row["our_size"] in row["recipe"]
            assert bool(row["our_size"]) == ("GlobalNgbr()" not in row["recipe"])


@pytest.mark.slow
def test_what_is_left_out_without_dates_does_need_them():
    undated, kept = bkit.load(made_up(30, 20, 0.7).drop("date")), bkit.solution(dated=False)
    for name, model in bkit.solution().items():
        if name not in kept:
            with pytest.raises(ValueError, match="needs dates"):
                model.fit(undated)


@pytest.mark.slow
@pytest.mark.parametrize(
    "frame",
    [made_up(30, 20, 0.7).drop("date"), made_up(300, 200, 0.012)],
    ids=["undated survey", "very sparse"],
)
def test_every_recipe_runs_on_hard_data(frame):
    split = bkit.load(frame).prize_split()
    predicted = bkit.predictions(bkit.solution(split.ratings.dated), split, clip=False)
    rmse = np.sqrt(((predicted.to_numpy() - split.hidden.r[:, None]) ** 2).mean(axis=0))
    assert rmse.max() < 1.2 * split.hidden.r.std()
