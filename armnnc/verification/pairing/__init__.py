"""Which values of the file stand for which tensors of the source, and what lies between them."""
