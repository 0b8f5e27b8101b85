"""The manual, tried as its reader would. docs/testing.md says how a page's blocks are run."""

import doctest
import os
import re
import signal
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pytest

from plait_server.settings import InspectSettings, RunSettings, ServeSettings
from tests.server.process import PATIENCE, wait_for

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "examples/*.md", "models/*/*.md")
    for path in ROOT.glob(pattern)
)
# The first needs a GPU, and the second's commands are benchmarks.
NOT_RUN = ("docs/gpu.md", "docs/performance.md")

FENCE = re.compile(r"^(?:<!-- (.*) -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
SERVER = re.compile(r"^((?:plait|make) serve\b(?:.*\\\n)*.*)$", re.MULTILINE)


class Block(NamedTuple):
    note: str
    language: str
    text: str

    @property
    def file(self):
        named = re.match(r"# (\S+\.\w+)\n", self.text)
        return named and named[1]


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def blocks_of(page):
    return [Block(*found) for found in FENCE.findall(text_of(page))]


def examples():
    for page in (page for page in PAGES if page not in NOT_RUN):
        for note, marks in (("", ()), ("zoo", pytest.mark.zoo)):
            blocks = [block for block in blocks_of(page) if block.note == note]
            if any(block.language in ("sh", "python") for block in blocks):
                yield pytest.param(blocks, id=f"{page} {note}".strip(), marks=marks)


class Reader:
    """Types a page's blocks in a checkout of their own, where Plait is installed."""

    def __init__(self, folder, servers):
        self.folder, self.servers = folder, servers
        self.address, self.printed = None, ""
        for name in (
            ".python-version",
            "Makefile",
            "pyproject.toml",
            "examples",
            "models",
            "tests",
        ):
            (folder / name).symlink_to(ROOT / name)
        scripts = sysconfig.get_path("scripts")
        (folder / ".venv").mkdir()
        (folder / ".venv/bin").symlink_to(scripts)
        (folder / ".venv/installed").touch()
        (folder / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\nnoproxy localhost\n")
        self.environment = {
            name: value
            for name, value in os.environ.items()
            # A `make test ARGS=...` around us must not reach `make serve`.
            if name == "PLAIT_CACHE_DIR" or not name.startswith(("PLAIT_", "MAKE", "ARGS"))
        } | {
            "PATH": os.pathsep.join([scripts, os.environ["PATH"]]),
            "CURL_HOME": str(folder),
            "PLAIT_PORT": "0",
        }

    def follow(self, blocks):
        for is_script, run in groupby(blocks, lambda block: block.language == "python"):
            if is_script:
                self.run(sys.executable, "-c", "\n".join(block.text for block in run))
            else:
                for block in run:
                    self.take(block)

    def take(self, block):
        if block.file:
            (self.folder / block.file).write_text(block.text)
        elif block.language == "sh":
            for part in filter(str.strip, SERVER.split(block.text)):
                if SERVER.match(part):
                    self.servers.close()
                    self.address = self.servers.enter_context(self.serving(part))
                else:
                    self.run("bash", "-euo", "pipefail", "-c", part)
        elif block.language == "output":
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            shown = doctest.OutputChecker().check_output(block.text, self.printed, flags)
            assert shown, f"the page shows\n{block.text}but the example printed\n{self.printed}"

    def run(self, *command):
        *program, script = command
        if ":8000" in script:
            assert self.address, f"the page starts no server before\n{script}"
            script = script.replace(":8000", self.address)
        result = subprocess.run(
            [*program, script],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert result.returncode == 0, f"{script}\n{result.stdout}\n{result.stderr}"
        self.printed = result.stdout

    @contextmanager
    def serving(self, line):
        """Gives `:PORT`. The server has a process group, as it would in a terminal of its own."""
        log = self.folder / "server.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                ["bash", "-c", line],
                cwd=self.folder,
                env=self.environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

        def listening():
            assert process.poll() is None, f"{line}\n{log.read_text()}"
            return re.search(r"Listening on \S+(:\d+)\s", log.read_text())

        try:
            port = wait_for(listening)[1]
            assert not re.search("WARNING|ERROR", log.read_text()), f"{line}\n{log.read_text()}"
            yield port
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(PATIENCE)


@pytest.mark.parametrize("blocks", list(examples()))
def test_the_examples_run_as_written(blocks, tmp_path):
    with ExitStack() as servers:
        Reader(tmp_path, servers).follow(blocks)


@pytest.mark.parametrize("page", PAGES)
def test_a_block_that_is_left_out_says_why(page):
    blocks = blocks_of(page)
    assert 2 * len(blocks) == text_of(page).count("```")
    for block in blocks:
        assert re.fullmatch(r"|zoo|not run: .+", block.note)
        assert block.language not in ("bash", "shell", "console", "py"), "use sh or python"


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text_of(path)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    here = ROOT / page
    prose = FENCE.sub("", text_of(page))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = here.parent / file if file else here
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


@pytest.mark.parametrize("page", PAGES)
def test_source_files_that_are_named_exist(page):
    folders = (ROOT, ROOT / "executor/plait", ROOT / "server/plait_server")
    for name in re.findall(r"`(\w+/[\w/]+\.py)`", text_of(page)):
        assert any((folder / name).exists() for folder in folders), name


def test_the_readme_lists_every_page():
    assert [p for p in PAGES if p.startswith("docs/") and f"({p}" not in text_of("README.md")] == []


def test_every_option_is_described():
    manual = "".join(text_of(page) for page in PAGES if page.startswith("docs/"))
    names = {name for s in (ServeSettings, RunSettings, InspectSettings) for name in s.model_fields}
    assert [name for name in names if f"`--{name.replace('_', '-')}`" not in manual] == []
