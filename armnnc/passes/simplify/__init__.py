"""Rewrites of real arithmetic into fewer layers. `--int8` quantises their result."""
