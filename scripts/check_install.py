"""Install the package in clean virtual environments outside the checkout, and check that it works there."""

import argparse
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PATIENCE_SECONDS = 120
FIRST_FRAME = b"Summarize the supplier contract."
CTRL_Q = b"\x11"
MCP_SERVER = """\
from mcp.server import MCPServer

server = MCPServer("check")
server.tool(name="ping")(lambda: "pong")
server.run()
"""


def require(holds: object, expectation: str, output: str) -> None:
    if not holds:
        sys.exit(f"Failed: {expectation}. The output was:\n{output}")


def write_manuals_application(folder: Path) -> None:
    """Save the files of docs/testing.md. Each is a block of Python whose first line names it."""
    manual = (ROOT / "docs/testing.md").read_text()
    for source, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", manual, re.DOTALL):
        (folder / name).write_text(source)


def prepare(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    require(done.returncode == 0, " ".join(map(str, command)), done.stdout + done.stderr)


class Installation:
    """A virtual environment and a home folder, with none of the developer's settings or tokens."""

    def __init__(self, folder: Path, pins: Path | None) -> None:
        self.folder, self._bin = folder, folder / "venv/bin"
        self._constraint = ("--constraint", pins) if pins else ()
        self._environment = {"HOME": str(folder), "PATH": os.defpath, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        prepare(sys.executable, "-m", "venv", folder / "venv")

    def install(self, requirement: str) -> None:
        prepare(self._bin / "python", "-m", "pip", "install", *self._constraint, requirement)

    def _run(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self._bin / "duale-tui", *arguments],
            env=self._environment | variables,
            cwd=self.folder,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE_SECONDS,
        )

    def check_run(self) -> None:
        done = self._run("run", "--pace", "0", "Summarize the supplier contract.")
        answered = done.returncode == 0 and "supplier-contract.md" in done.stdout
        require(answered, "run answers from the sample Library", done.stdout + done.stderr)

    def check_app(self) -> None:
        screen, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 36, 120, 0, 0))
        app = subprocess.Popen(
            [self._bin / "duale-tui", "--data-dir", "unused-before"],
            env=self._environment,
            cwd=self.folder,
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            start_new_session=True,
        )
        os.close(terminal)
        try:
            shown = _read(screen, until=FIRST_FRAME)
            require(FIRST_FRAME in shown, "the app paints its first frame", repr(shown[-3000:]))
            os.write(screen, CTRL_Q)
            shown = _read(screen)
            with suppress(subprocess.TimeoutExpired):
                app.wait(10)
            require(app.returncode == 0, "the app quits on ctrl+q", repr(shown[-3000:]))
        finally:
            app.kill()
            app.wait()
            os.close(screen)

    def check_manuals_application(self) -> None:
        self.install("pytest")
        write_manuals_application(self.folder)
        command = [str(self._bin / "pytest"), "test_desk.py"]
        done = subprocess.run(command, env=self._environment, cwd=self.folder, capture_output=True, encoding="utf-8")
        require(done.returncode == 0, "the manual's application passes its tests", done.stdout + done.stderr)

    def check_mcp(self, *, installed: bool) -> None:
        (server := self.folder / "server.py").write_text(MCP_SERVER)
        config = self.folder / "with-mcp.toml"
        config.write_text(f"[mcp.check]\ncommand = '{self._bin / 'python'}'\nargs = ['{server}']\n")
        done = self._run("doctor", DUALE_TUI_CONFIG=str(config))
        status, words = (0, "MCP check: 1 Tool") if installed else (1, "pip install '.[mcp]'")
        require(done.returncode == status and words in done.stdout, f"doctor says {words}", done.stdout + done.stderr)


def _read(screen: int, until: bytes | None = None) -> bytes:
    """Return what the terminal shows, up to `until`, the program's end, or the end of our patience."""
    shown, limit = b"", time.monotonic() + PATIENCE_SECONDS
    with suppress(OSError):  # Linux ends a terminal's output with EIO
        while not (until and until in shown) and (left := limit - time.monotonic()) > 0:
            if not select.select([screen], [], [], left)[0] or not (piece := os.read(screen, 65536)):
                break
            shown += piece
    return shown


def build_wheel(folder: Path) -> Path:
    # By way of the source distribution, so that a file left out of either is noticed.
    prepare(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def pin_lowest(folder: Path) -> Path:
    """Pin each dependency to the lowest version that pyproject.toml allows. pip cannot work those out, and uv can."""
    pins = folder / "lowest.txt"
    prepare(sys.executable, "-m", "pip", "install", "--target", folder, "uv")
    options = ("--extra=mcp", "--resolution=lowest-direct", f"--python={sys.executable}", f"--output-file={pins}")
    prepare(folder / "bin/uv", "pip", "compile", *options, ROOT / "pyproject.toml")
    return pins


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="also the last commit by git URL, and the [mcp] extra")
    parser.add_argument(
        "--versions",
        choices=("pinned", "newest", "lowest"),
        default="pinned",
        help="of the dependencies: those of constraints.txt, or the newest or lowest that pyproject.toml allows",
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="duale-tui-install-") as name:
        scratch = Path(name)
        pins = ROOT / "constraints.txt" if arguments.versions == "pinned" else None
        if arguments.versions == "lowest":
            pins = pin_lowest(scratch / "uv")
        sources = {"wheel": build_wheel(scratch / "dist").as_uri()}
        if arguments.all:
            # Older versions of pip refuse a requirement whose URL has no host.
            sources["git"] = ROOT.as_uri().replace("file://", "git+file://localhost", 1)
        for source, url in sources.items():
            installation = Installation(scratch / source, pins)
            for package in ("duale-tui", "duale-tui[mcp]") if arguments.all else ("duale-tui",):
                installation.install(f"{package} @ {url}")
                installation.check_run()
                installation.check_app()
                installation.check_mcp(installed=package.endswith("[mcp]"))
                installation.check_manuals_application()
                print(f"{package} from {source}: run, the app, doctor and the manual's application work", flush=True)


if __name__ == "__main__":
    main()
