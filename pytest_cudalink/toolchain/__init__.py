"""Finding, describing and installing toolkits; the GPU."""
