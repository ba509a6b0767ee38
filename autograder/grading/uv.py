"""Running uv, with the user's settings for indexes but none that would change an environment."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

_IGNORED_VARIABLES = (
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONPYCACHEPREFIX",
    "PYTHONOPTIMIZE",
    "VIRTUAL_ENV",
)
# The settings that say where to get things, how to reach them, and what not to take from there.
_KEPT = re.compile(
    r"(no-|default-|extra-)?(index|find-links|cache|proxy)|offline|https?-|concurrent-|keyring-"
    r"|credentials-|native-tls|system-certs|(allow-)?insecure-host|exclude-newer|no-build$"
    r"|python-(downloads|install-(mirror|dir))"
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
    for name in [name for name in found if name.startswith("UV_")]:
        if not _KEPT.match(name.removeprefix("UV_").lower().replace("_", "-")):
            del found[name]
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
    import tempfile

    from uv import find_uv_bin  # A zip's environment lacks uv, and imports this file too.

    with tempfile.NamedTemporaryFile(suffix=".toml", buffering=0) as config:
        config.write("\n".join(_kept_settings()).encode())
        done = subprocess.run(
            # With the root folder as its project, uv ignores any project that we happen to be in.
            [find_uv_bin(), "--no-progress", "--color=never", "--project=/", *arguments],
            input="\n".join(stdin),
            env={**variables(), "UV_CONFIG_FILE": config.name, **(settings or {})},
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


def _kept_settings() -> list[str]:
    """Lines of TOML from the user's `uv.toml` and the system's, merged as uv merges them."""
    from autograder.model.toml_files import read_toml  # Slow, and grading waits for this module.

    user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    paths = [Path(folder, "uv/uv.toml") for folder in (user, *system)]
    paths = [] if os.environ.get("UV_NO_CONFIG") in ("1", "true") else paths
    paths = [Path(given)] if (given := os.environ.get("UV_CONFIG_FILE")) else paths
    merged: dict[str, str] = {}
    for path in filter(os.path.isfile, paths):
        top = read_toml(path)
        for prefix, table in (("pip.", top.pop("pip", {})), ("", top)):
            for name in filter(_KEPT.match, table):
                text, key = _as_toml(table[name], path.absolute().parent), prefix + name
                if key in merged and isinstance(table[name], list):
                    merged[key] = merged[key][:-1] + text[1:]
                merged.setdefault(key, text)
    return [f"{key} = {text}" for key, text in merged.items()]


def _as_toml(value: Any, folder: Path) -> str:
    """A path in a file of settings starts from that file's folder."""
    if isinstance(value, list):
        return f"[{''.join(f'{_as_toml(each, folder)},' for each in value)}]"
    if isinstance(value, dict):
        texts = {key: _as_toml(value[key], folder) for key in value}
        texts |= {"name": json.dumps(value["name"])} if "name" in value else {}  # It is no path.
        return f"{{{', '.join(f'{json.dumps(key)} = {texts[key]}' for key in texts)}}}"
    is_path = isinstance(value, str) and value and os.path.exists(folder / value)
    return json.dumps(folder / value if is_path else value, ensure_ascii=False, default=str)


def torch_build(requirements: Iterable[str]) -> str | None:
    """The build of PyTorch that these name, such as `cpu` for `torch==2.13.0+cpu`."""
    matches = filter(None, map(_TORCH_BUILD.match, requirements))
    return next((match[1].lower() for match in matches), None)
