"""From files to Ratings."""

from bkit.files.netflix import write_submission
from bkit.files.sources import load
from bkit.saving import load_fit

__all__ = ["load", "load_fit", "write_submission"]
