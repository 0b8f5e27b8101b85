"""Benchmarks that time Plait beside its peers. Run them on a quiet machine."""
