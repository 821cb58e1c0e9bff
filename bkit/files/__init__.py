"""From files to Ratings."""

from bkit.files.netflix import write_submission
from bkit.files.sources import load

__all__ = ["load", "write_submission"]
