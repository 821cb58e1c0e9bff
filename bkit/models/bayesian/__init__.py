"""Later work than the report: sample the parameters instead of descending to them."""
