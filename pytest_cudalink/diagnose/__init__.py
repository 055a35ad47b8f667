"""From tool output and binaries to a cause and a fix."""
