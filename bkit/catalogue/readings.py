"""Where a predictor is our reading of the report, or departs from it. Its parts tell."""

from collections.abc import Callable, Iterator
from typing import Any

from bkit.core.model import Model, Then
from bkit.ensembles.blend import Blend
from bkit.ensembles.imputed import Imputed
from bkit.models.additive.sums import Term
from bkit.models.additive.terms import Factors, GlobalNgbr
from bkit.models.global_effects import GlobalEffects
from bkit.models.knn.corrections import SimilarRecent
from bkit.models.knn.joint import JointKNN
from bkit.models.knn.weighted import KNN
from bkit.models.least_squares.adaptive import Adaptive
from bkit.models.least_squares.als import SimuFctr
from bkit.models.least_squares.gaussian import GaussFctr
from bkit.models.least_squares.regression import BinarySVD, Regression
from bkit.models.nsvd import NSVD2, Sigmoid1
from bkit.models.rbm import RBM, GaussianRBM
from bkit.models.similarity.measures import Similarity


def always(part: Any) -> bool:
    return True


# A kind of part, when the reading applies to one, and the reading.
# fmt: off
READINGS: list[tuple[type, Callable[[Any], Any], str]] = [
    (Term, always, "Gradient descent has our rates and shrinkage, unless published=True."),
    (Factors, lambda x: x.asymmetric, "A film is left out of its own sum of x_j."),
    (GlobalNgbr, always,
     "Neighbours are chosen by squared cosine, from which w_ij starts unless published=True."),
    (GlobalNgbr, lambda x: x.decay or x.sigmoid,
     "Unnormalised sums take normalised steps, and always have our constants."),
    (GlobalEffects, always, "An effect is shrunk by the spread of its variable."),
    (Similarity, lambda x: x.kind not in ("edit", "factors"),
     "The similarity's shrinkage is our choice."),
    (Similarity, lambda x: x.kind == "edit", "EditSim has floors, to keep it finite."),
    (KNN, always, "The weighted mean is damped."),
    (JointKNN, always, "Joint weights are at most 1, with our own shrinkage and ridge."),
    (JointKNN, lambda x: x.weights == "slow",
     "Slow-kNN consults a film's 2,048 busiest raters, and its weights sum to less than 1."),
    (JointKNN, lambda x: x.by == "user", "Users are chosen by 32 factors of who rated what."),
    (JointKNN, lambda x: x.source and x.weights == "residuals",
     "The neighbours and their weights come from the RBM's residuals."),
    (SimilarRecent, always, "A correlation from few common raters is held back."),
    (SimuFctr, always, "The factors have free biases beside them."),
    (GaussFctr, always, "The prior is learnt by EM, with the noise held fixed."),
    (Adaptive, always, "Four fifths of the weight follows the similarity, and the rest is even."),
    (Adaptive, lambda x: x.lasso, "The refit adds an L1 penalty and keeps the ridge."),
    (Regression, always, "A rare film's vector is shortened."),
    (Regression, lambda x: "PCA" in x.vectors,
     "Each covariance is divided by sqrt((n_i + 100)(n_j + 100))."),
    (Regression, lambda x: x.vectors == "STRESS",
     "Distances are root-MSE, to the 200 most rated films."),
    (Regression, lambda x: "USER" in x.vectors,
     "A user's vector is their row of the matrix times the film vectors, at unit length."),
    (NSVD2, always, "The sum over N(u) is divided by its root size."),
    (Sigmoid1, always, "The sigmoid is centred, and a film sees its own score as hidden."),
    (RBM, always, "The RBM's units are centred, and it takes a step after each user."),
    (RBM, lambda x: type(x) is RBM, "A softmax's five weights are tied along the rating scale."),
    (RBM, lambda x: x.decay, "The first rate is the usual one for this size of data, not .15."),
    (Then, lambda x: type(x.second) is RBM, "The softmax RBM adds to the bias baseline."),
    (Blend, lambda x: x.penalty is None, "The blend shrinks towards equal, shared weights."),
    (Blend, lambda x: isinstance(x.members[0], BinarySVD),
     "The intercept comes from the Probe, in place of centring each set."),
    (Imputed, always,
     "Stand-in: the imputing blend is not listed; ours mixes SVD++, adaptive SimuFctr and kNN."),
]
# fmt: on
RAW = 'Stand-in: "raw" scores have the overall mean taken out.'


def readings(model: Model) -> list[str]:
    """Every reading that a part of the model calls for, the stand-ins first."""
    parts = model.all_parts
    found = [
        text
        for kind, applies, text in READINGS
        if any(isinstance(part, kind) and applies(part) for part in parts)
    ]
    raw = any(isinstance(part, KNN | JointKNN | GaussianRBM) for part in _first_stages(model))
    return sorted([RAW] * raw + found, key=lambda text: not text.startswith("Stand-in"))


def _first_stages(model: Model) -> Iterator[Model]:
    while model.parent:
        model = model.parent
    yield model
    for member in model.members if isinstance(model, Blend) else ():
        yield from _first_stages(member)
