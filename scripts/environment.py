"""The checkout's own virtual environment, made with nothing but the standard library."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_HOME = ROOT / ".venv"
_PROGRAMS = _HOME / ("Scripts" if os.name == "nt" else "bin")


def prepare(target: str) -> None:
    """Install `target`, such as `.[dev]`, unless this pyproject.toml has been installed that way."""
    if sys.version_info < (3, 11):  # noqa: UP036 (pip has not yet had the chance to check)
        sys.exit("fmog needs Python 3.11 or later.")
    digest = hashlib.sha256(target.encode() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = _HOME / f"installed-{digest[:16]}"
    if not stamp.exists():
        print(f"Installing into {_HOME}, which takes a minute or two", flush=True)
        venv.create(_HOME, with_pip=True, symlinks=os.name != "nt")
        run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", target)
        stamp.touch()


def run(program: str, *arguments: str) -> None:
    """Run one of the environment's programs in the checkout, and stop if it fails."""
    if status := subprocess.run([_PROGRAMS / program, *arguments], cwd=ROOT, check=False).returncode:
        sys.exit(status)
