"""Everything that a user can choose. Each flag is declared once, in a group that commands and functions share."""
