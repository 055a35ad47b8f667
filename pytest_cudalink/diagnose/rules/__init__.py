"""One small function for each cause. `index.py` says which are tried, and in what order."""
