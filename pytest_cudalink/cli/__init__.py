"""The `cudalink` command: one module for each subcommand."""
