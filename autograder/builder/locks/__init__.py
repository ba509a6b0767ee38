"""Settling an assignment's Python and the version of each package, and keeping them in its lock."""

from __future__ import annotations

import contextlib
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from autograder.builder.course import Source
from autograder.builder.locks.libraries import Libraries
from autograder.builder.locks.libraries import name_of as name_of
from autograder.grading import pythons, uv
from autograder.grading.environment import HARNESS, ONLY_FOR_TESTS
from autograder.grading.pythons import Python
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.storage import cached, write_text
from autograder.model.text import Say, text_of
from autograder.model.versions import Wanted

FORMAT = 2
Pins = dict[str, str]  # Each package's version, by its canonical name.
_HEADING = "# gradepack builds with these versions. Keep this file, or delete it to pin afresh."
_FORMAT_1_HEADING = "# Pinned for Python 3.10 from: "
_PIN = re.compile(r"([A-Za-z0-9][\w.-]*)==([\w.!+-]+)", re.ASCII)
_FIELD = re.compile(r"^# (format|python|needs): (.*\S)", re.MULTILINE)
_GRADESCOPE_PLATFORM = "x86_64-manylinux_2_35"  # Ubuntu 22.04.
_TORCH_FAMILY = ("torch", "torchaudio", "torchvision")
_TORCH_ADVICE = (
    "PyTorch's CPU builds come from its own index. Where that is out of reach, set UV_FIND_LINKS "
    "to a folder that has the wheel."
)


@dataclass(frozen=True)
class Lock:
    """`requirements.lock`: the Python and the versions that an assignment was last pinned to."""

    python: Wanted
    needs: list[str]  # The pins were made for these requirements, which format 1 has on one line.
    pins: Pins
    format: int = FORMAT

    def text(self) -> str:
        fields = [f"format: {FORMAT}", f"python: {self.python}"]
        fields += [f"needs: {requirement}" for requirement in self.needs]
        lines = [_HEADING, *(f"# {field}" for field in fields), *as_lines(self.pins)]
        return "".join(f"{line}\n" for line in lines)


def parse(text: str) -> Lock:
    if text.startswith(_FORMAT_1_HEADING):
        declared = text.partition("\n")[0].removeprefix(_FORMAT_1_HEADING)
        return Lock(Wanted((3, 10)), [declared], parse_pins(text), format=1)
    fields = _FIELD.findall(text)
    last = dict(fields)
    if last.get("format") != str(FORMAT) or "python" not in last:
        raise ValueError("its heading is damaged, or a newer gradepack wrote it")
    needs = [value for name, value in fields if name == "needs"]
    return Lock(Wanted.parse(last["python"]), needs, parse_pins(text))


def parse_pins(text: str) -> Pins:
    pins: Pins = {}
    for number, line in enumerate(text.split("\n"), 1):
        if entry := line.partition("#")[0].strip():
            if not (match := _PIN.fullmatch(entry)):
                raise ValueError(f"line {number} is not name==version")
            pins[canonicalize_name(match[1])] = match[2]
    return pins


def tested() -> Pins:
    """The versions that gradepack is tested with, which every new lock starts from."""
    return parse_pins(text_of(Path(__file__).with_name("tested_versions.txt")))


def as_lines(pins: Pins) -> list[str]:
    return [f"{name}=={pins[name]}" for name in sorted(pins)]


class Pinner:
    """Chooses the interpreter first, since finding what the code imports already takes one."""

    def __init__(self, source: Source, config: Config, say: Say) -> None:
        self._source, self._config, self._say = source, config, say
        try:
            self._lock = parse(text_of(source.lock_file)) if source.lock_file.exists() else None
        except ValueError as error:
            advice = "Correct it, or delete it to pin afresh"
            raise UserError(f"{source.lock_file}: {error}. {advice}") from None
        self._wanted = config.wanted_python
        if self._lock and self._lock_suits_setting(self._lock):
            self._wanted = self._lock.python
        self.python, *self._other_pythons = pythons.choose(self._wanted, say)

    def pin(self, libraries: Libraries) -> list[str]:
        """Every package as `name==version`. Afterwards, `python` is the one that they are for."""
        if note := pythons.substitution_note(self._wanted, self.python):
            self._say(note)
        try:
            try:
                pins = self._pins(libraries)
            except uv.UvError:
                if not self._switch_to_torchs_python(libraries):
                    raise
                pins = self._pins(libraries)
            return self._with_the_tests_last(pins, libraries)
        except uv.UvError as failure:
            advice = f"\n{_TORCH_ADVICE}" if "torch" in str(failure) else ""
            raise UserError(
                f"{self._source.config_file}: uv cannot pin the requirements for Python "
                f"{self.python}:\n{failure}{advice}"
            ) from None

    def _with_the_tests_last(self, pins: Pins, libraries: Libraries) -> list[str]:
        """Students get only what the other requirements lead to, and the tests get the rest."""
        if not (private := libraries.only_for_tests):
            return as_lines(pins)
        needs = [text for text in libraries.requirements if name_of(text) not in private]
        shared = _resolve_once([*needs, *self._config.requirements, *HARNESS], self.python, pins)
        if both := ", ".join(sorted(private & shared.keys())):
            raise UserError(
                f"{self._source.config_file}: test_requirements has {both}, which the students' "
                "own packages include or need. List it under requirements only"
            )
        rest = {name: pins[name] for name in pins.keys() - shared.keys()}
        return [*as_lines(shared), ONLY_FOR_TESTS, *as_lines(rest)]

    def _lock_suits_setting(self, earlier: Lock) -> bool:
        """A lock of format 1 keeps its Python 3.10 until the author names another."""
        keeps = earlier.format == 1 and self._config.python is None
        return keeps or self._config.wanted_python.admits(earlier.python.version)

    def _pins(self, libraries: Libraries) -> Pins:
        earlier, needs = self._lock, libraries.requirements
        if earlier is None:
            return self._write_lock(libraries)
        # Format 1 pinned only what the author declared, and left the rest to the harness.
        asked = [" ".join(libraries.declared)] if earlier.format == 1 else needs
        same_minor = earlier.python.version[:2] == self.python.minor
        has_wanted = self._wanted.admits(self.python.version)
        moves_on = has_wanted and not self._lock_suits_setting(earlier)
        if earlier.needs != asked or (moves_on and not same_minor):
            return self._write_lock(libraries)
        if earlier.format == 1:
            self._say(
                f"{self._source.lock_file} keeps this assignment on Python 3.10, which is past "
                'its end of life. Set python = "3.13" in assignment.toml to move it.'
            )
        elif same_minor:
            return earlier.pins
        # The lock is right for the course, so what only this machine needs stays out of it.
        return _resolve_once(needs, self.python, earlier.pins)

    def _write_lock(self, libraries: Libraries) -> Pins:
        self._say(f"Pinning the packages of {self._source.name} for Python {self.python}...")
        # Without declared requirements, the answer is the tested versions, and cannot go stale.
        choose = resolve if libraries.declared else _resolve_once
        pins = choose(libraries.requirements, self.python, self._lock.pins if self._lock else {})
        python = Wanted(self.python.version)
        if self._wanted.any_patch.admits(python.version) and len(self._wanted.version) == 3:
            python = self._wanted  # Another patch release here is no reason to change the course's.
        write_text(self._source.lock_file, Lock(python, libraries.requirements, pins).text())
        return pins

    def _switch_to_torchs_python(self, libraries: Libraries) -> bool:
        """If no version was set, take the nearest Python for which a wheel of torch is at hand."""
        if self._config.python or "torch" not in map(name_of, libraries.declared):
            return False
        every = (self.python, *self._other_pythons)
        other = next((p for p in every if "torch" in _torch_at_hand(libraries.declared, p)), None)
        if other is None or other is self.python:
            return False
        self._say(f"torch cannot be had for Python {self.python}, so Python {other} is used.")
        self.python = other
        return True


def resolve(requirements: Sequence[str], python: Python, earlier: Pins) -> Pins:
    """Pins for Gradescope's platform, as near to `earlier` as may be. Raises uv.UvError."""
    # A tested version is not worth compiling on a Python that is too new to have its wheel.
    constrained = {name_of(text) for text in requirements if Requirement(text).specifier}
    options = [f"--only-binary={name}" for name in tested() if name not in constrained]
    preferred = tested() | earlier
    if at_hand := _torch_at_hand(requirements, python):
        pins = _compile(requirements, python, preferred, at_hand, options)
        if all(name in at_hand for name in _TORCH_FAMILY if name in pins):
            return pins
    build = uv.torch_build(requirements) or "cpu"
    options.append(f"--torch-backend={build}")
    pins = _compile(requirements, python, preferred, {}, options)
    if "torch" in pins and not pins["torch"].endswith(f"+{build}"):
        # uv lets another build among the user's own wheels win over the backend's.
        labelled = {"torch": f"{pins['torch'].partition('+')[0]}+{build}"}
        pins = _compile(requirements, python, preferred, labelled, options)
    return pins


def _resolve_once(requirements: Sequence[str], python: Python, earlier: Pins) -> Pins:
    """Like `resolve`, but the user's cache keeps the answer, so it needs no network again."""

    def fill(folder: Path) -> None:
        pins = resolve(requirements, python, earlier)
        (folder / "pins.txt").write_text("\n".join(as_lines(pins)))

    asked = requirements, python.minor, tested() | earlier
    return parse_pins((cached(asked, fill) / "pins.txt").read_text())


def have_wheels(requirements: Sequence[str], python: Python) -> bool:
    try:
        if requirements:
            _compile(requirements, python, {}, {}, ["--no-deps", "--only-binary=:all:"])
    except uv.UvError:
        return False
    return True


def _torch_at_hand(requirements: Sequence[str], python: Python) -> Pins:
    """The wanted builds of PyTorch among the user's own wheels.

    uv's torch backend fails when PyTorch's index is out of reach, even if such a wheel would do.
    """
    if not uv.variables().get("UV_FIND_LINKS"):
        return {}
    label, found = f"+{uv.torch_build(requirements) or 'cpu'}", Pins()
    for name in _TORCH_FAMILY:
        asked = [text for text in requirements if name_of(text) == name] or [name]
        with contextlib.suppress(uv.UvError):
            found |= _compile(asked, python, {}, {}, ["--no-index", "--no-deps"])
    return {name: version for name, version in found.items() if version.endswith(label)}


def _compile(
    requirements: Sequence[str],
    python: Python,
    preferred: Pins,
    fixed: Pins,
    options: Sequence[str],
) -> Pins:
    with tempfile.TemporaryDirectory() as scratch:
        output, limits = Path(scratch, "pins.txt"), Path(scratch, "constraints.txt")
        output.write_text("\n".join(as_lines(preferred)))  # uv keeps what it can of these.
        limits.write_text("\n".join(as_lines(fixed)))
        uv.run(
            *("pip", "compile", "-", f"--output-file={output}", f"-c{limits}", *options),
            *(f"--python={python.path}", f"--python-platform={_GRADESCOPE_PLATFORM}"),
            stdin=requirements,
        )
        try:
            return parse_pins(output.read_text())
        except ValueError:
            raise uv.UvError("one of them needs a package by its address, not version") from None
