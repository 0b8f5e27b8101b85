"""Plait's HTTP service and the `plait` command."""
