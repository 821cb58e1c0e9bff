"""The 107 predictors of the final blend."""
