"""The factor models and regressions of section 3 that solve for their parameters."""
