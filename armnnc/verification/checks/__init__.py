"""Each check runs the file on one sample, and asks the judges about its tensors."""
