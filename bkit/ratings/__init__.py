"""Ratings under the caller's ids, their splits, and the form in which models see them."""
