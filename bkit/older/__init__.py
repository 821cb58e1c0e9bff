"""The methods of the 2007 solution (section 3), and the catalogue of all 107 predictors."""

from bkit.older.adaptive import Adaptive
from bkit.older.als import NNMF, IncFctr, LassoNNMF, SimuFctr
from bkit.older.asymmetric import NSVD2, Sigmoid1, Sigmoid2
from bkit.older.catalogue import solution, solution_table
from bkit.older.gaussian import GaussFctr
from bkit.older.imputed import Imputed
from bkit.older.rbm import RBM, GaussianRBM
from bkit.older.regression import BinarySVD, Regression

__all__ = [
    "NNMF",
    "NSVD2",
    "RBM",
    "Adaptive",
    "BinarySVD",
    "GaussFctr",
    "GaussianRBM",
    "Imputed",
    "IncFctr",
    "LassoNNMF",
    "Regression",
    "Sigmoid1",
    "Sigmoid2",
    "SimuFctr",
    "solution",
    "solution_table",
]
