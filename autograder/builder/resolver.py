"""Turning requirements into one version of each package, with uv."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from autograder.builder import lock
from autograder.builder.lock import Pins
from autograder.grading.installer import store, uv
from autograder.grading.installer.pythons import Python
from autograder.model.cache import cached

_GRADESCOPE_PLATFORM = "x86_64-manylinux_2_35"  # This is Ubuntu 22.04.
_TORCH_FAMILY = ("torch", "torchaudio", "torchvision")


def resolve(requirements: Sequence[str], python: Python, earlier: Pins) -> Pins:
    """Pins for Gradescope's platform, as near to `earlier` as may be. Raises uv.Failure."""
    # A tested version is not worth compiling on a Python that is too new to have its wheel.
    constrained = {name_of(text) for text in requirements if Requirement(text).specifier}
    options = [f"--only-binary={name}" for name in lock.tested() if name not in constrained]
    preferred = lock.tested() | earlier
    if at_hand := torch_at_hand(requirements, python):
        pins = _compile(requirements, python, preferred, options, constraints=at_hand)
        if all(name in at_hand for name in _TORCH_FAMILY if name in pins):
            return pins
    build = uv.torch_build(requirements) or "cpu"
    options.append(f"--torch-backend={build}")
    pins = _compile(requirements, python, preferred, options)
    if "torch" in pins and not pins["torch"].endswith(f"+{build}"):
        # uv lets another build among the user's own wheels win over the backend's.
        labelled = {"torch": f"{pins['torch'].partition('+')[0]}+{build}"}
        pins = _compile(requirements, python, preferred, options, constraints=labelled)
    return pins


def resolve_once(requirements: Sequence[str], python: Python, earlier: Pins) -> Pins:
    """Like `resolve`, but the user's cache keeps the answer, so it needs no network again."""

    def fill(folder: Path) -> None:
        pins = resolve(requirements, python, earlier)
        (folder / "pins.txt").write_text("\n".join(lock.as_lines(pins)))

    key = store.key(requirements, python.minor, lock.tested() | earlier)
    return lock.parse_pins((cached(key, fill) / "pins.txt").read_text())


def torch_at_hand(requirements: Sequence[str], python: Python) -> Pins:
    """The wanted builds of PyTorch among the user's own wheels.

    uv's torch backend fails when PyTorch's index is out of reach, even if such a wheel would do.
    """
    if not uv.variables().get("UV_FIND_LINKS"):
        return {}
    label, found = f"+{uv.torch_build(requirements) or 'cpu'}", Pins()
    for name in _TORCH_FAMILY:
        asked = [text for text in requirements if name_of(text) == name] or [name]
        with contextlib.suppress(uv.Failure):
            found |= _compile(asked, python, {}, ["--no-index", "--no-deps"])
    return {name: version for name, version in found.items() if version.endswith(label)}


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _compile(
    requirements: Sequence[str],
    python: Python,
    preferred: Pins,
    options: Sequence[str],
    constraints: Pins | None = None,
) -> Pins:
    with tempfile.TemporaryDirectory() as scratch:
        output, limits = Path(scratch, "pins.txt"), Path(scratch, "constraints.txt")
        output.write_text("\n".join(lock.as_lines(preferred)))  # uv keeps what it can of these.
        limits.write_text("\n".join(lock.as_lines(constraints or {})))
        uv.run(
            *("pip", "compile", "-", f"--output-file={output}", *options),
            *([f"--constraints={limits}"] if constraints else []),
            *(f"--python={python.path}", f"--python-platform={_GRADESCOPE_PLATFORM}"),
            stdin=requirements,
        )
        try:
            return lock.parse_pins(output.read_text())
        except ValueError:
            raise uv.Failure("one of them needs a package by its address, not version") from None
