"""The BellKor 2008 solution to the Netflix Prize, as a course that runs."""

import bkit.support.parallel  # before polars, whose threads it may limit
from bkit.catalogue.solution import solution, solution_table
from bkit.core.fit import Fit, load_fit
from bkit.core.model import Model, as_model
from bkit.core.ranking import dcg, ndcg
from bkit.core.stages import Learnt
from bkit.ensembles.blend import blend, given
from bkit.ensembles.imputed import Imputed
from bkit.ensembles.mix import Mix, forward_selection, mix, probe_predictions, quiz_blend
from bkit.experiments.lists import compare_lists
from bkit.experiments.scores import compare, predictions, score
from bkit.models.additive.presets import (
    asymmetric_svd,
    baseline,
    integrated,
    svd,
    svdpp,
    svdpp1,
    svdpp3,
)
from bkit.models.additive.terms import (
    Bias,
    Factors,
    FixedBiases,
    Frequency,
    GlobalNgbr,
    ItemBias,
    UserBias,
)
from bkit.models.bayesian.sampler import bayesian
from bkit.models.global_effects import GlobalEffects
from bkit.models.knn.corrections import SameDay, SimilarRecent
from bkit.models.knn.joint import JointKNN
from bkit.models.knn.weighted import KNN
from bkit.models.least_squares.adaptive import Adaptive
from bkit.models.least_squares.als import NNMF, IncFctr, LassoNNMF, SimuFctr
from bkit.models.least_squares.gaussian import GaussFctr
from bkit.models.least_squares.regression import BinarySVD, Regression
from bkit.models.nsvd import NSVD2, Sigmoid1, Sigmoid2
from bkit.models.rbm import RBM, GaussianRBM
from bkit.models.similarity.measures import Similarity
from bkit.ratings.ratings import Ratings
from bkit.ratings.simulation import simulate
from bkit.ratings.splits import Split
from bkit.readers.load import load
from bkit.readers.netflix import write_submission

__all__ = [name for name, value in sorted(globals().items()) if callable(value)]
