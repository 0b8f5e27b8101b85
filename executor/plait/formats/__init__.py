"""Readers: a model file becomes a `Program`. Opsets and dialects end here."""

from plait.formats.source import ModelSource, file_digest, find_model_file, open_model

__all__ = ["ModelSource", "file_digest", "find_model_file", "open_model"]
