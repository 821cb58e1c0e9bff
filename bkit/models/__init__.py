"""The families of the report, and one later model."""
