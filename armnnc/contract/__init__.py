"""Establishes a file's contract, from the structure of the graph and by trying it. A name only says what to try."""
