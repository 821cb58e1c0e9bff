"""Many fits at once, and their scores."""
