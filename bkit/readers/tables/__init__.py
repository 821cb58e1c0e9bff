"""Delimited text, workbooks and frames: long tables and surveys."""
