"""Sections 2.1 to 2.3: terms that add."""
