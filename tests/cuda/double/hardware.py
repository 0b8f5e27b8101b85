"""Builds the simulated hardware, and compiles kernels for it with the host's C++ compiler."""

import ctypes
import subprocess
import tempfile
from ctypes import c_int, c_longlong, c_size_t, c_uint, c_void_p
from pathlib import Path

from plait.backends.cuda.code import ENTRY

HERE = Path(__file__).parent
FAULTS = (
    None,
    "an access out of bounds",
    "a read of memory that nothing has written",
    "a read that no event orders after the write",
    "a write that no event orders after the last use",
    "a misaligned access",
    "threads that do not all meet at a barrier",
)
BlasHandler = ctypes.CFUNCTYPE(c_int, c_int, ctypes.POINTER(c_longlong))

_PROTOTYPES = {
    "sim_set_allocated": (c_void_p, c_size_t, c_int),
    "sim_begin": (c_void_p, c_uint),
    "sim_touch": (c_void_p, c_size_t, c_size_t, c_longlong, c_int),
    "sim_launch": (c_void_p, c_uint, c_uint, c_uint, c_void_p, c_int),
    "sim_set_blas": (BlasHandler,),
}
_COMPILE_STDIN = "g++", "-std=c++17", "-shared", "-fPIC", "-x", "c++", "-", "-x", "none"
_KERNEL_OPTIONS = (
    *("-include", HERE / "shim.h", "-O1", "-ffp-contract=off", "-fno-strict-aliasing"),
    # Only the sanitizer's hooks are wanted, and not its library.
    *("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-nodefaultlibs"),
)


class Hardware:
    """Kernels are compiled late and together, since starting the compiler is most of the cost."""

    def __init__(self, folder):
        self._folder = folder
        self.path = self._build((HERE / "hardware.cpp").read_text(), "-O2", "-U_FORTIFY_SOURCE")
        self.library = ctypes.CDLL(self.path)
        self.library.sim_reset.restype = c_void_p
        for name, parameters in _PROTOTYPES.items():
            getattr(self.library, name).argtypes = parameters
        self.texts = {}
        """The source of each cubin that NVRTC has made."""
        self._functions = {}

    def _build(self, text, *options):
        path = tempfile.mkdtemp(dir=self._folder) + "/library.so"
        subprocess.run([*_COMPILE_STDIN, "-o", path, *options], input=text, text=True, check=True)
        return path

    def expect(self, text):
        self._functions.setdefault(text, None)

    def function(self, text):
        if self._functions[text] is None:
            waiting = [other for other, function in self._functions.items() if function is None]
            joined = "".join(t.replace(ENTRY, f"kernel{n}") for n, t in enumerate(waiting))
            library = ctypes.CDLL(self._build(joined, *_KERNEL_OPTIONS, self.path, "-lm", "-lc"))
            self._functions.update((t, library[f"kernel{n}"]) for n, t in enumerate(waiting))
        return self._functions[text]
