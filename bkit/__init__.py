"""The BellKor 2008 solution to the Netflix Prize, as a course that runs."""
# ruff: noqa: F401, F403

from bkit.additive import *
from bkit.blending import *
from bkit.files import *
from bkit.fit import Fit
from bkit.global_effects import GlobalEffects
from bkit.model import Model
from bkit.neighbours import *
from bkit.older import *
from bkit.ranking import dcg, ndcg
from bkit.ratings import Ratings, Split
from bkit.sampling import *
from bkit.scores import compare, predictions, score
