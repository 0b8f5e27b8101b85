"""Builds, plans and runs: everything between a `Program` and its answers."""
