"""Do the RBMs and GlobalNgbr lack users? python benchmarks/users.py

Scores them on more and more of MovieLens 1M's users, on a Prize split of each sample's known
ratings. `gap` is the RMSE less that of the heuristic kNN, and `margin` is half its 95% interval.
"""

import numpy as np
from harness import dataset, report

import bkit

BIASES = bkit.baseline()
MODELS = {
    "heuristic kNN": BIASES.then(bkit.KNN()),
    "biases": BIASES,
    "SVD": bkit.svd(50),
    "GlobalNgbr": BIASES + bkit.GlobalNgbr(),
    "GlobalNgbr, k=300": BIASES + bkit.GlobalNgbr(300),
    "GlobalNgbr, k=300, from 0": BIASES + bkit.GlobalNgbr(300, prior=0),
    "softmax RBM": BIASES.then(bkit.RBM(100)),
    "Gaussian RBM": BIASES.then(bkit.GaussianRBM(100)),
}


def main():
    ratings = dataset("ml-1m")
    for users in (600, 2000, 6040):
        split = ratings.sample_users(users).prize_split().known.prize_split()
        test = split.hidden
        squares = {name: (m.fit(split).predict(test) - test.r) ** 2 for name, m in MODELS.items()}
        knn = squares["heuristic kNN"]
        for name, ours in squares.items():
            rmse, theirs, more = ours.mean() ** 0.5, knn.mean() ** 0.5, ours - knn
            error = np.linalg.norm(np.bincount(test.u, more - more.mean())) / len(test)  # by user
            margin = 1.96 * error / (rmse + theirs)
            report(f"{users} users, {name}", rmse=rmse, gap=rmse - theirs, margin=margin)


if __name__ == "__main__":
    main()
