"""The commands. This is the only code that prints, and it imports the rest only when a command needs it."""
