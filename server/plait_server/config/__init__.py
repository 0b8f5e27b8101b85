"""A model's own settings: `config.toml`, or Triton's `config.pbtxt` mapped onto the same."""
