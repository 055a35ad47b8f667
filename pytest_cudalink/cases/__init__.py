"""Case files: their model, their loader and their checks."""
