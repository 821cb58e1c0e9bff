"""From files to Ratings."""
