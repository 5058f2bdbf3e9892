"""What int8 or float16 has cost: the outputs against the float source, and the layers most to blame."""
