"""The compiled part of section 2. `rule.py` has the maths, and `sweep.py` runs it."""
