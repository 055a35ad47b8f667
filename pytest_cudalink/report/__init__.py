"""The record of a run: stored as JSON, shown as a page, and compared between toolchains."""
