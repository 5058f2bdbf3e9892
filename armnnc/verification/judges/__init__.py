"""Arrays in, problems out. Nothing here runs a model."""
