"""One declaration for each layer of the format, by family."""
