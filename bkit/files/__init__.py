"""From files to Ratings."""

from bkit.files.netflix import write_submission
from bkit.files.sources import load
from bkit.saving import load_fit
from bkit.simulation import simulate

__all__ = ["load", "load_fit", "simulate", "write_submission"]
