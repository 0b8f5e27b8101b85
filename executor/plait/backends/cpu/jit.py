"""Compiles LLVM text to object code, and loads object code into this process."""

import itertools
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from plait.backends.cpu.code import ENTRY
from plait.backends.cpu.target import Target
from plait.kernels.cache import LoadedCode, cached_code

_LIBRARIES_PER_LINKER = 64

_library_numbers = itertools.count()
# LLVM's global context and the target machines are not safe to share between threads.
_lock = threading.RLock()


@cache
def _machine(target: Target) -> Any:
    if target.triple == Target.host().triple:  # The others would take megabytes of memory.
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    # Some processors prefer narrower vectors than they have; the kernels have already chosen.
    features = target.features + (",-prefer-256-bit" if target.is_x86 else "")
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, features.lstrip(","), opt=2, reloc="pic", codemodel="small"
    )


@lru_cache(1)
def _linker(generation: int) -> Any:
    """LLVM frees its record of a library only with the linker, which goes with its last library."""
    return llvm.create_lljit_compiler(_machine(Target.host()), use_jit_link=True)


def compile_object(text: str, target: Target) -> bytes:
    with _lock, llvm.parse_assembly(text) as module:
        machine = _machine(target)
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
        return bytes(machine.emit_object(module))


def load_object(image: bytes) -> LoadedCode:
    library = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
    with _lock:
        number = next(_library_numbers)
        linker = _linker(number // _LIBRARIES_PER_LINKER)
        tracker = library.export_symbol(ENTRY).link(linker, f"plait{number}")
    return LoadedCode(tracker[ENTRY], len(image), tracker)


def native_code(name: str, target: Target, generate: Callable[[], str]) -> LoadedCode:
    """The code that `generate` writes, compiled only if no cache has it under `name`."""
    key = f"{name} {target} llvmlite {llvmlite.__version__}"
    return cached_code(key, lambda: compile_object(generate(), target), load_object)
