"""The settings that belong to the engine as a whole, and not to one model."""

import plait
from plait_server.settings import Settings


def configure_engine(settings: Settings) -> None:
    """Once in each process, before it loads a model."""
    if settings.cache_dir:
        plait.set_cache_dir(settings.cache_dir)
    if settings.max_request_memory:
        plait.set_memory_limit(int(settings.max_request_memory))
