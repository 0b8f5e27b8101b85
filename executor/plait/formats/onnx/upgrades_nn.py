"""Older forms of the neural-network operators."""
