"""Compiles CUDA C with NVRTC, which needs no GPU, and keeps the result in the kernel cache."""

from collections.abc import Callable

from cupy.cuda import nvrtc

from plait.errors import RunError
from plait.kernels.cache import LoadedCode, cached_code

# Formulas say where they want a fused multiply-add. Quantised ops depend on every other rounding.
_OPTIONS = ("--std=c++17", "--fmad=false")


def compile_cubin(text: str, architecture: int) -> bytes:
    program = nvrtc.createProgram(text, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"-arch=sm_{architecture}", *_OPTIONS])
        return bytes(nvrtc.getCUBIN(program))
    except nvrtc.NVRTCError as error:
        raise RunError(f"NVRTC refused a kernel: {nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


def require_support(architecture: int) -> None:
    if architecture not in nvrtc.getSupportedArchs():
        version = ".".join(map(str, nvrtc.getVersion()))
        raise RuntimeError(
            f"NVRTC {version} cannot compile for its architecture, sm_{architecture}"
        )


def device_code(
    text: str, place: str, architecture: int, load: Callable[[bytes], LoadedCode]
) -> LoadedCode:
    key = f"{text} {place} sm_{architecture} {_OPTIONS} NVRTC {nvrtc.getVersion()}"
    return cached_code(key, lambda: compile_cubin(text, architecture), load)
