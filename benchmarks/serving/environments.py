"""Each peer lives in a virtual environment of its own, in the zoo's cache."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from tests.zoo.sources import cached, peer_python

_ONNXRUNTIME = f"onnxruntime=={metadata.version('onnxruntime')}"
_PYTHON = "3.11"
"""That of Triton and KServe, which have no build for our own."""
SITE_PACKAGES = Path("lib", f"python{_PYTHON}", "site-packages")
TRITON = SITE_PACKAGES / "pytriton" / "tritonserver"


def _environment(peer: str, python: str, *installs: Sequence[str]) -> Path:
    def make(folder: Path) -> None:
        print(f"Installing {peer} ...", file=sys.stderr)
        subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", str(folder / "bin" / "python")]
        for arguments in ([_ONNXRUNTIME], *installs):
            subprocess.run([*pip, "install", "--quiet", *arguments], check=True)

    versioned = Path(python).resolve().name
    return cached(f"peer-{peer}-{versioned}-{_ONNXRUNTIME.replace('==', '')}", make)


def triton() -> Path:
    """Triton 2.51. This wheel holds the real server, with the Python backend only."""
    # The backend was built against NumPy 1, and reads NumPy 2's arrays as empty.
    installs = ["numpy<2"], ["--no-deps", "nvidia-pytriton==0.7.0"]
    folder = _environment("triton", peer_python(), *installs)
    stub = folder / TRITON / "python_backend_stubs" / _PYTHON / "triton_python_backend_stub"
    if not (place := folder / TRITON / "backends" / "python" / stub.name).exists():
        shutil.copy(stub, place)
    return folder


def embedding_variables() -> dict[str, str]:
    """Where Triton's backend finds the Python that it embeds."""
    script = "from sysconfig import get_config_var as v; print(v('prefix')); print(v('LIBDIR'))"
    answer = subprocess.check_output([peer_python(), "-c", script], text=True)
    return dict(zip(("PYTHONHOME", "LD_LIBRARY_PATH"), answer.splitlines(), strict=True))


def fastapi() -> Path:
    return _environment("fastapi", sys.executable, ["fastapi", "uvicorn[standard]", "orjson"])


def kserve() -> Path:
    return _environment("kserve", peer_python(), ["kserve", "uvicorn[standard]"])
