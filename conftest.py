"""Bare `pytest` runs the reference cases; `pytest tests` runs the plugin's own tests."""

pytest_plugins = ["pytester"]
