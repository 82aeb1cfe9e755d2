"""Installing one release of a package into a cache folder, apart from the environment."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from repro._support import InputError


def install(distribution: str, version: str) -> Path:
    """The folder that holds this release, without its dependencies. It is fetched only once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "taskgroup")
    home = cache / "releases" / sys.implementation.cache_tag / f"{distribution}-{version}"
    # The explorer knows an installed package by this name in its path.
    folder = home / "site-packages"
    if folder.is_dir():
        return folder
    home.mkdir(parents=True, exist_ok=True)
    # An environment that uv has made has no pip.
    uv = shutil.which("uv")
    python = sys.executable
    pip = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
    with tempfile.TemporaryDirectory(dir=home) as partial:
        target = Path(partial, "target")
        release = f"{distribution}=={version}"
        command = [*pip, "--no-deps", "--target", str(target), release]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            raise InputError(f"cannot install {release}: {cause}")
        target.rename(folder)
    return folder
