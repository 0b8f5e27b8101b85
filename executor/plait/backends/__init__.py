"""Back ends compile and run segments, each on its own kind of place."""
