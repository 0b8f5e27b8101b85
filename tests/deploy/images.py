"""Builds and runs images as root, with no container engine and no image registry."""

import json
import re
import shutil
import ssl
import subprocess
import sysconfig
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil

from tests.server.process import PATIENCE, Server, wait_for
from tests.zoo.sources import cached

_PYTHON = sysconfig.get_python_version()
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"

# What `docker run --read-only` does: the command is process 1, and only volumes can be written.
_READ_ONLY = """
    root=$1 user=$2 models=$3; shift 3
    mount --bind "$root" "$root"
    mount -o remount,bind,ro "$root"
    mount --rbind /dev "$root/dev"
    mount --bind -o ro "$models" "$root/models"
    mount -t tmpfs -o "uid=${user%:*},mode=700" cache "$root/cache"
    exec unshare --pid --fork --mount-proc --root "$root" --wd / \
        --setuid "${user%:*}" --setgid "${user#*:}" env -i "$@"
"""


def _debian(folder):
    """As in the official Python images, the interpreter is not Debian's, which is too old."""
    packages = "--include=ca-certificates"
    subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", folder], check=True)
    create = "micromamba", "create", "--quiet", "--yes", "--always-copy", "-c", "conda-forge"
    places = "--prefix", folder / "opt/python", "--relocate-prefix", "/opt/python"
    subprocess.run([*create, *places, f"python={_PYTHON}"], check=True)


@dataclass(frozen=True)
class Builder:
    storage: Path

    def buildah(self, *arguments):
        places = ("--root", self.storage / "root", "--runroot", self.storage / "run")
        command = ["buildah", "--storage-driver=vfs", *places, *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    def base(self):
        draft = self.buildah("from", "scratch")
        self.buildah("add", draft, cached(f"debian-bookworm-python{_PYTHON}", _debian), "/")
        path = "--env=PATH=/opt/python/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        self.buildah("config", path, f"--env=SSL_CERT_FILE={_CERTIFICATES}", draft)
        self.buildah("commit", "--quiet", "--rm", draft, "base")
        return "localhost/base"

    def build(self, name, dockerfile, context, **arguments):
        certificates = ssl.get_default_verify_paths().cafile or _CERTIFICATES
        print(
            self.buildah(
                "bud",
                "--isolation=chroot",
                "--format=docker",  # the OCI format has no health check
                f"--volume={certificates}:{_CERTIFICATES}:ro",
                *(f"--build-arg={key}={value}" for key, value in arguments.items()),
                f"--file={dockerfile}",
                f"--tag={name}",
                context,
            )
        )
        config = json.loads(self.buildah("inspect", "--type=image", name))["Docker"]["config"]
        container = self.buildah("from", f"localhost/{name}")
        return Image(self, container, Path(self.buildah("mount", container)), config)


@dataclass(frozen=True)
class Image:
    builder: Builder
    container: str
    root: Path
    config: dict

    def run(self, *command, **variables):
        settings = (f"--env={key}={value}" for key, value in variables.items())
        return self.builder.buildah(
            "run", "--isolation=chroot", *settings, self.container, "--", *command
        )

    def emulating(self, cpu):
        """The image's entry point, as it would run on another x86-64 processor."""
        shutil.copy(shutil.which("qemu-x86_64-static"), self.root / "qemu")
        return ["/qemu", "-cpu", cpu, "/opt/plait/bin/python3", "/opt/plait/bin/plait"]

    @contextmanager
    def serve(self, *arguments, models=None, entrypoint=None):
        """Runs the image with a read-only root, on a free loopback port."""
        command = [
            *("unshare", "--mount", "sh", "-ec", _READ_ONLY, "sh"),
            *(self.root, self.config["User"], models or self.root / "models"),
            *(*self.config["Env"], "PLAIT_HOST=127.0.0.1", "PLAIT_PORT=0"),
            *(entrypoint or self.config["Entrypoint"]),
            *(arguments or self.config["Cmd"]),
        ]
        with TemporaryDirectory() as scratch, Path(scratch, "log").open("w") as output:
            log = Path(output.name)
            process = subprocess.Popen(command, stdout=output, stderr=output)

            def listening():
                assert process.poll() is None
                return re.search(r"Listening on (\S+)\s", log.read_text())

            try:
                url = wait_for(listening)[1]
                with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
                    yield Server(url, http, process, log)
            finally:
                # `unshare --kill-child` would not do: a change of user undoes it.
                with suppress(psutil.NoSuchProcess):
                    running = process.poll() is None
                    for child in psutil.Process(process.pid).children() if running else ():
                        child.kill()
                process.kill()
                process.wait()
                print(log.read_text())


def process_one(server):
    [first] = psutil.Process(server.process.pid).children()
    return first
