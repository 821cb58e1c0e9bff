"""Later work than the report: sample the parameters instead of descending to them."""

from bkit.sampling.model import bayesian

__all__ = ["bayesian"]
