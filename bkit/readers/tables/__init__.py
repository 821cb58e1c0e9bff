"""What the cells of a table mean: long tables, surveys and their scales."""
