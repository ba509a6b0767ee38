"""`requirements.lock`: the Python and the versions that an assignment was last pinned to."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from autograder.builder.starter import text_of
from autograder.model.errors import UserError
from autograder.model.versions import Wanted

FORMAT = 2
Pins = dict[str, str]  # This has each package's version, by its canonical name.
_HEADING = "# gradepack builds with these versions. Keep this file, or delete it to pin afresh."
_FORMAT_1_HEADING = "# Pinned for Python 3.10 from: "
_PIN = re.compile(r"([A-Za-z0-9][\w.-]*)==([\w.!+-]+)", re.ASCII)
_FIELD = re.compile(r"^# (format|python|needs): (.*\S)", re.MULTILINE)


@dataclass(frozen=True)
class Lock:
    python: Wanted
    needs: list[str]  # The pins were made for these requirements, which format 1 has on one line.
    pins: Pins
    format: int = FORMAT

    def text(self) -> str:
        fields = [f"format: {FORMAT}", f"python: {self.python}"]
        fields += [f"needs: {requirement}" for requirement in self.needs]
        lines = [_HEADING, *(f"# {field}" for field in fields), *as_lines(self.pins)]
        return "".join(f"{line}\n" for line in lines)


def read(path: Path) -> Lock | None:
    if not path.exists():
        return None
    try:
        return parse(text_of(path))
    except ValueError as error:
        raise UserError(f"{path}: {error}. Correct it, or delete it to pin afresh") from None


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
