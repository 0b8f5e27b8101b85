"""Each peer lives in a virtual environment of its own, in the zoo's cache."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from tests.zoo.sources import cached

_ONNXRUNTIME = f"onnxruntime=={metadata.version('onnxruntime')}"
_PYTHON = sysconfig.get_python_version()
SITE_PACKAGES = Path("lib", f"python{_PYTHON}", "site-packages")
TRITON = SITE_PACKAGES / "pytriton" / "tritonserver"


def _environment(peer: str, *installs: Sequence[str]) -> Path:
    def make(folder: Path) -> None:
        print(f"Installing {peer} ...", file=sys.stderr)
        venv.create(folder, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", str(folder / "bin" / "python")]
        for arguments in ([_ONNXRUNTIME], *installs):
            subprocess.run([*pip, "install", "--quiet", *arguments], check=True)

    return cached(f"peer-{peer}-python{_PYTHON}-{_ONNXRUNTIME.replace('==', '')}", make)


def triton() -> Path:
    """Triton 2.51. This wheel holds the real server, with the Python backend only."""
    # The backend was built against NumPy 1, and reads NumPy 2's arrays as empty.
    folder = _environment("triton", ["numpy<2"], ["--no-deps", "nvidia-pytriton==0.7.0"])
    stub = folder / TRITON / "python_backend_stubs" / _PYTHON / "triton_python_backend_stub"
    if not (place := folder / TRITON / "backends" / "python" / stub.name).exists():
        shutil.copy(stub, place)
    return folder


def fastapi() -> Path:
    return _environment("fastapi", ["fastapi", "uvicorn[standard]", "orjson"])


def kserve() -> Path:
    return _environment("kserve", ["kserve", "uvicorn[standard]"])
