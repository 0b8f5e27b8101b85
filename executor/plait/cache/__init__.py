"""Bounded caches in memory and on disk. Nothing here knows what it stores."""
