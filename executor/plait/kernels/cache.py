"""The compile cache: machine code by kernel and target, in memory and on disk."""

from collections.abc import Callable
from dataclasses import dataclass

from plait.cache.memory import MemoryCache
from plait.cache.store import store


@dataclass(frozen=True)
class LoadedCode:
    """Code that can be called at `address` for as long as this object lives."""

    address: int
    nbytes: int
    owner: object


KERNELS: MemoryCache[LoadedCode] = MemoryCache(4096, 256 << 20, lambda code: code.nbytes)


def cached_code(
    key: str, compile_: Callable[[], bytes], load: Callable[[bytes], LoadedCode]
) -> LoadedCode:
    """`key` must spell out the target, the compiler and everything that the code depends on."""

    def make() -> LoadedCode:
        image, from_disk = store().get_or_put(f"kernel {key}", compile_)
        KERNELS.count_origin(from_disk)
        return load(image)

    return KERNELS.get(key, make)
