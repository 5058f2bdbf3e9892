"""What a user reads from a model's outputs, and how much of it another file keeps.

The quantiser's search, the verdict and `diff` all ask an `Account` for figures, and a `Floor` whether they are enough.
"""
