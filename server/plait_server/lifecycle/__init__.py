"""Loading, reloading and unloading: one coordinator decides, and each serving process obeys."""
