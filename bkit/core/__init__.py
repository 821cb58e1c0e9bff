"""What every family shares: a model, its task, its stages and its fit."""
