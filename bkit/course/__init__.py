"""The course around the library: figures, controls and commands."""
