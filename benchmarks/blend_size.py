"""Figure 2's curve and the blend of all 107: python benchmarks/blend_size.py [DATASET] [--inner]

Scores are on Quiz and Test of Prize split 0. --inner splits that split's known ratings again and
scores there, which is where the Probe's width and the penalty were settled.
"""

import argparse

import numpy as np
from harness import dataset, report

import bkit

SIZES = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 75, 100)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="bundled")
    parser.add_argument("--inner", action="store_true")
    args = parser.parse_args()
    split = dataset(args.dataset).prize_split()
    split = split.known.prize_split() if args.inner else split
    wide, solution = split.widened(), bkit.solution(split.ratings.dated)
    models = solution | {"bayesian": bkit.bayesian()}
    print(wide, flush=True)
    probe = bkit.probe_predictions(models, wide)
    hidden = bkit.predictions(models, split, clip=False)

    def blended(names):
        return bkit.mix(probe.select(names), wide.probe).predict(hidden)

    order = bkit.forward_selection(probe.drop("bayesian"), wide.probe)
    sizes = [n for n in SIZES if n <= len(order)]
    rmse = bkit.score({str(n): blended(order[:n]) for n in sizes}, split.hidden)["rmse"].to_numpy()
    report("Figure 2", **{f"n{n}": value for n, value in zip(sizes, rmse, strict=True)})
    at_ten = (rmse[0] - rmse[sizes.index(10)]) / (rmse[0] - rmse[-1])
    report("its shape", largest_rise=np.diff(rmse).max(), share_of_gain_at_ten=at_ten)
    print("the first five:", order[:5])

    final = {
        "bayesian() alone": hidden["bayesian"].clip(split.ratings.r.min(), split.ratings.r.max()),
        "mix of the solution": blended(order),
        "blend of the solution": bkit.predictions([bkit.blend(solution)], split).to_series(),
        "blend with bayesian()": bkit.predictions([bkit.blend(models)], split).to_series(),
    }
    for row in bkit.score(final, split.hidden).iter_rows(named=True):
        report(row.pop("model"), **row)
