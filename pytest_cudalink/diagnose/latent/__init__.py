"""Mistakes that link cleanly and fail at load or launch. `hazards.py` runs these rules."""
