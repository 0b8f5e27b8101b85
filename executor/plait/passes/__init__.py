"""Transformations from one graph to another."""
