"""The BellKor 2008 solution to the Netflix Prize, as a course that runs."""

from bkit.additive import (
    Factors,
    FixedBiases,
    Frequency,
    GlobalNgbr,
    ItemBias,
    UserBias,
    asymmetric_svd,
    baseline,
    integrated,
    svd,
    svdpp,
    svdpp1,
    svdpp3,
)
from bkit.blending import Mix, blend, forward_selection, given, mix, probe_predictions, quiz_blend
from bkit.files import load, write_submission
from bkit.fit import Fit
from bkit.global_effects import GlobalEffects
from bkit.model import Model
from bkit.neighbours import KNN, JointKNN, SameDay, Similarity, SimilarRecent
from bkit.older import (
    NNMF,
    NSVD2,
    RBM,
    Adaptive,
    BinarySVD,
    GaussFctr,
    GaussianRBM,
    Imputed,
    IncFctr,
    LassoNNMF,
    Regression,
    Sigmoid1,
    Sigmoid2,
    SimuFctr,
    solution,
    solution_table,
)
from bkit.ranking import dcg, ndcg
from bkit.ratings import Ratings, Split
from bkit.sampling import bayesian
from bkit.saving import load_fit
from bkit.scores import compare, predictions, score
from bkit.simulation import simulate

__all__ = [
    "KNN",
    "NNMF",
    "NSVD2",
    "RBM",
    "Adaptive",
    "BinarySVD",
    "Factors",
    "Fit",
    "FixedBiases",
    "Frequency",
    "GaussFctr",
    "GaussianRBM",
    "GlobalEffects",
    "GlobalNgbr",
    "Imputed",
    "IncFctr",
    "ItemBias",
    "JointKNN",
    "LassoNNMF",
    "Mix",
    "Model",
    "Ratings",
    "Regression",
    "SameDay",
    "Sigmoid1",
    "Sigmoid2",
    "SimilarRecent",
    "Similarity",
    "SimuFctr",
    "Split",
    "UserBias",
    "asymmetric_svd",
    "baseline",
    "bayesian",
    "blend",
    "compare",
    "dcg",
    "forward_selection",
    "given",
    "integrated",
    "load",
    "load_fit",
    "mix",
    "ndcg",
    "predictions",
    "probe_predictions",
    "quiz_blend",
    "score",
    "simulate",
    "solution",
    "solution_table",
    "svd",
    "svdpp",
    "svdpp1",
    "svdpp3",
    "write_submission",
]
