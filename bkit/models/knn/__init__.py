"""Local neighbourhoods: kNN and the two corrections."""
