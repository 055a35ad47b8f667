"""Carrying `run` checks, with their programs, to a machine that has a GPU and no compiler."""
