"""Exchanges legal layers for others that compute the same in less time or memory."""
