"""How alike two items are, or two users."""
