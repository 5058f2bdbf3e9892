"""Avoids the layers that a back end declines or gets wrong. `target` says which those are."""
