"""Downloading toolkits and host compilers. Only the `cudalink` command does this, never pytest."""
