"""Times pytest-cudalink beside its peers: `python -m benchmarks --help`."""
