"""Generated link graphs: their model, an oracle for them, and the run that compares the two."""
