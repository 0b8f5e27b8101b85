"""The fixed limits on a request. Each lies far above what a real model takes."""

MAX_RANK = 32
MAX_ID_LENGTH = 1024
MAX_STRINGS = 2**20
"""In all of a request's tensors. Each becomes an object, many times the size of a short text."""
MAX_ENVELOPE_BYTES = 2**20
"""The JSON outside `data` arrays. It is parsed in one call, during which nothing else runs."""
