"""What differs between two networks: their bindings, layers and weights, and their outputs on some samples."""
