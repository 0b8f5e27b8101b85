"""Model code for the peers. Each file runs in its own peer's environment."""
