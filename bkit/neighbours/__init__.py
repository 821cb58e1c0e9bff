"""Local neighbourhoods: similarities, kNN and the two corrections."""

from bkit.neighbours.similarity import Similarity

__all__ = ["Similarity"]
