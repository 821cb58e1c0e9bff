"""The sums that the report names."""

from bkit.models.additive.sums import Sum
from bkit.models.additive.terms import Factors, GlobalNgbr, ItemBias, UserBias


def baseline() -> Sum:
    """mu + b_u + b_i"""
    return UserBias() + ItemBias()


def svd(factors: int = 50) -> Sum:
    """The baseline + q_i . p_u"""
    return baseline() + Factors(factors)


def asymmetric_svd(factors: int = 50) -> Sum:
    """A user is only the films they rated, and how: there is no p_u."""
    return baseline() + Factors(factors, own=False, implicit=True, asymmetric=True)


def svdpp(factors: int = 50) -> Sum:
    """SVD++: SVD, and which films the user chose to rate."""
    return baseline() + Factors(factors, implicit=True)


def svdpp1(factors: int = 50) -> Sum:
    """SVD++(1): the user's bias and factors drift, and a film's bias changes by period."""
    return UserBias(drift=True) + ItemBias(bins=30) + Factors(factors, implicit=True, drift=True)


def svdpp3(factors: int = 50) -> Sum:
    """SVD++(3), the model of Table 1: SVD++(1), with a bias and factors for each user-day."""
    biases = UserBias(drift=True, daily=True) + ItemBias(bins=30)
    return biases + Factors(factors, implicit=True, drift=True, daily=True)


def integrated(factors: int = 50, k: int | None = 300) -> Sum:
    """The model of Table 2: b_u(3), b_i(t), p_u(1), and a neighbourhood of k films."""
    biases = UserBias(drift=True, daily=True) + ItemBias(bins=30)
    return biases + Factors(factors, implicit=True, drift=True) + GlobalNgbr(k)
