"""Running uv, with the user's settings for indexes but none that would change an environment."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

_IGNORED_VARIABLES = (
    *("PYTHONHOME", "PYTHONPATH", "PYTHONPYCACHEPREFIX", "PYTHONOPTIMIZE", "VIRTUAL_ENV"),
    *("UV_CONSTRAINT", "UV_EXCLUDE", "UV_OVERRIDE", "UV_REQUIRE_HASHES", "UV_TORCH_BACKEND"),
    *("UV_LINK_MODE", "UV_MANAGED_PYTHON", "UV_NO_MANAGED_PYTHON", "UV_PYTHON", "UV_VENV_SEED"),
)
# uv does not read pip's variables, and they may be all that says where this machine's index is.
_FROM_PIP = {
    "PIP_INDEX_URL": "UV_INDEX_URL",
    "PIP_FIND_LINKS": "UV_FIND_LINKS",
    "PIP_CERT": "SSL_CERT_FILE",
}
_TORCH_BUILD = re.compile(r"torch\w*\s*==\s*[\w.]+\+(cpu|cu\d+|rocm[\d.]+|xpu)\b", re.IGNORECASE)


class UvError(Exception):
    """uv did not succeed. The message is uv's own."""


def variables() -> dict[str, str]:
    found = {name: value for name, value in os.environ.items() if name not in _IGNORED_VARIABLES}
    for pip_name, uv_name in _FROM_PIP.items():
        if value := found.get(pip_name):
            is_list = pip_name == "PIP_FIND_LINKS"
            found.setdefault(uv_name, ",".join(value.split()) if is_list else value)
    return found


def run(
    *arguments: str | Path,
    stdin: Iterable[str] = (),
    settings: Mapping[str, str] | None = None,
    locks: Sequence[int] = (),
) -> str:
    """What uv prints. It holds `locks` until it ends, even if this process is killed first."""
    from uv import find_uv_bin  # A zip's environment lacks uv, and imports this file too.

    done = subprocess.run(
        # With the root folder as its project, uv ignores any project that we happen to be in.
        [find_uv_bin(), "--no-progress", "--color=never", "--project=/", *arguments],
        input="\n".join(stdin),
        env={**variables(), **(settings or {})},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        umask=0o022,
        pass_fds=locks,
        check=False,
    )
    if done.returncode:
        raise UvError(done.stderr.strip() or f"uv ended with status {done.returncode}")
    return done.stdout


def torch_build(requirements: Iterable[str]) -> str | None:
    """The build of PyTorch that these name, such as `cpu` for `torch==2.13.0+cpu`."""
    matches = filter(None, map(_TORCH_BUILD.match, requirements))
    return next((match[1].lower() for match in matches), None)
