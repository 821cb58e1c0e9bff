"""Blends: many predictors, one weighted sum (section 2.3.2 and Appendix A)."""

from bkit.blending.columns import Mix, forward_selection, mix, probe_predictions, quiz_blend
from bkit.blending.given import given
from bkit.blending.model import blend

__all__ = ["Mix", "blend", "forward_selection", "given", "mix", "probe_predictions", "quiz_blend"]
