"""What the commands do, as functions. The package's top level names the public ones."""
