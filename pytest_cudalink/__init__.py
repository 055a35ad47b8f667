"""Build CUDA link recipes, and check their symbols and kernels, from pytest."""
