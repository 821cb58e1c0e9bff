"""Local neighbourhoods: similarities, kNN and the two corrections."""

from bkit.neighbours.corrections import SameDay, SimilarRecent
from bkit.neighbours.joint import JointKNN
from bkit.neighbours.knn import KNN
from bkit.neighbours.similarity import Similarity

__all__ = ["KNN", "JointKNN", "SameDay", "SimilarRecent", "Similarity"]
