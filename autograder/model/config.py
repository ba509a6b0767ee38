"""`assignment.toml`, read and checked."""

from __future__ import annotations

import re
import shlex
import typing
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from pathlib import Path, PurePosixPath
from typing import Any

from autograder.model.errors import UserError
from autograder.model.toml_files import convert, read_toml
from autograder.model.versions import DEFAULT, Wanted

FORMAT = 1


@dataclass(frozen=True)
class Limits:
    """What student code may use. All but `deadline` can also be set for one test."""

    seconds: float = 10
    memory_mb: int = 400
    output_kb: int = 400
    file_mb: int = 64
    processes: int = 16
    deadline: float = 540

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value <= 0:
                raise ValueError(f"{name} must be above 0")


@dataclass(frozen=True)
class RunConfig:
    """A run of the student's program that starts early, and that any number of tests share."""

    command: str
    stdin: str = ""
    seconds: float | None = None
    remove: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not shlex.split(self.command):
            raise ValueError("command is empty")
        if self.seconds == 0:
            raise ValueError("seconds must be above 0")
        check_inside(self.remove)


@dataclass(frozen=True)
class Public:
    """Weight and tag for tests that are handed out, and so carry no decorators."""

    weight: float = 1
    tag: str | None = None


@dataclass(frozen=True)
class Imported:
    """How a suite that was written for another runner is run. It keeps that runner's scoring."""

    weight: float | None = None
    test_files: list[str] = field(default_factory=list)
    import_path: list[str] = field(default_factory=list)
    leave_out: list[str] = field(default_factory=list)
    weights: dict[str, float] = field(default_factory=dict)  # By a test's id.
    visibility: dict[str, str] = field(default_factory=dict)  # By id, or by "*" for the default.
    starter_passes: list[str] = field(default_factory=list)
    submitted_to: str = "."  # The folder that /autograder/submission stands for.
    buffered: bool = False
    scripts: list[str] = field(default_factory=list)  # Each runs a submitted notebook's code.
    pytest: dict[str, str] = field(default_factory=dict)  # As in pytest.ini.

    def __post_init__(self) -> None:
        check_inside([*self.test_files, *self.import_path, *{self.submitted_to} - {"."}])
        check_inside(self.scripts)

    @property
    def pytest_options(self) -> tuple[str, ...]:
        return tuple(f"-o{name}={value}" for name, value in self.pytest.items())


@dataclass(frozen=True)
class Table:
    """The form of a CSV file in `data/`. Without a header, every cell is a number."""

    columns: int
    header: bool = False


@dataclass(frozen=True)
class Seed:
    """Before each cell and check, the common generators are seeded, or else a variable is set."""

    value: int
    variable: str | None = None

    def __post_init__(self) -> None:
        if self.value >= 1 << 32:
            raise ValueError("value must be below 2**32")
        if self.variable is not None and not self.variable.isidentifier():
            raise ValueError(f"variable must be a name in Python, not {self.variable!r}")


@dataclass(frozen=True)
class Late:
    """Each day or part of a day past the due date costs a share of the score."""

    percent_per_day: float
    grace_minutes: float = 0
    max_percent: float = 100
    extend_to_due: bool = False  # Nobody's work is due before `due`, whatever their site says.

    def __post_init__(self) -> None:
        if max(self.percent_per_day, self.max_percent) > 100:
            raise ValueError("a percentage cannot be above 100")


@dataclass(frozen=True)
class Cap:
    """At most this many submissions are graded in a day."""

    per_day: int

    def __post_init__(self) -> None:
        if self.per_day < 1:
            raise ValueError("per_day must be at least 1")


@dataclass(frozen=True)
class RubricItem:
    """What a TA can say of an answer to a manual question, and what that costs."""

    points_off: float
    comment: str


@dataclass(frozen=True)
class Config:
    """One assignment's settings. docs/settings.md describes each."""

    title: str
    submit: list[str]
    format: int = FORMAT
    due: datetime | None = None
    timezone: str | None = None
    starter: list[str] = field(default_factory=list)
    supplied: list[str] = field(default_factory=list)
    python: str | None = None
    requirements: list[str] = field(default_factory=list)
    test_requirements: list[str] = field(default_factory=list)
    system_packages: list[str] = field(default_factory=list)
    follow_through: list[str] = field(default_factory=list)  # "all" is read as ["all"].
    in_worker: list[str] = field(default_factory=list)
    points: dict[str, float] = field(default_factory=dict)
    manual: dict[str, float] = field(default_factory=dict)
    rubric: dict[str, dict[str, RubricItem]] = field(default_factory=dict)  # By question and key.
    bonus: list[str] = field(default_factory=list)
    public: Public = field(default_factory=Public)
    imported: Imported | None = None
    limits: Limits = field(default_factory=Limits)
    runs: dict[str, RunConfig] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    documents: dict[str, str] = field(default_factory=dict)
    staff_documents: dict[str, str] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    seed: Seed | None = None
    late: Late | None = None
    cap: Cap | None = None

    def __post_init__(self) -> None:
        if not self.submit:
            raise ValueError("submit must list at least one file")
        self._check_times()
        for question, items in self.rubric.items():
            if question not in self.manual:
                raise ValueError(f"rubric: {question!r} is not a question under [manual]")
            if any(item.points_off > self.manual[question] for item in items.values()):
                raise ValueError(f"rubric: an item takes off more than {question!r} is worth")
        Wanted.parse(DEFAULT if self.python is None else self.python)
        for package in self.system_packages:
            if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+(=[\w+.:~-]+)?", package):
                raise ValueError(f"system_packages: {package!r} is not a name or name=version")
        for names in (self.submit, self.starter, self.supplied, self.tables):
            check_inside(names)
        for documents in (self.documents, self.staff_documents):
            check_inside([*documents, *documents.values()])

    def _check_times(self) -> None:
        if self.timezone is not None and not self.zone:
            raise ValueError(f'timezone must be like "America/New_York", not {self.timezone!r}')
        if self.due and self.due.tzinfo is None:
            raise ValueError("due needs its UTC offset, as in 2027-09-21T23:59:00-04:00")
        # A date that was copied across a change of the clocks has the other season's offset.
        if self.due and self.zone and self.due.utcoffset():
            local = self.due.astimezone(self.zone)
            if local.utcoffset() != self.due.utcoffset():
                raise ValueError(
                    f"due is {local.isoformat()} in {self.timezone}; correct its offset"
                )
        if self.late and self.late.extend_to_due and not self.due:
            raise ValueError("late.extend_to_due needs due")

    @property
    def zone(self) -> tzinfo | None:
        """Only a place's name will do, since a name such as EST has no daylight saving."""
        if not self.timezone or not re.fullmatch(r"UTC|\w+(/[\w+-]+)+", self.timezone):
            return None
        from dateutil import tz  # It brings its own data, which Gradescope's image may lack.

        return tz.gettz(self.timezone)

    @property
    def wanted_python(self) -> Wanted:
        return Wanted.parse(self.python or DEFAULT)

    @property
    def stock(self) -> Imported:
        """The `[imported]` table, whose defaults suit any other assignment."""
        return self.imported or Imported()

    @property
    def manual_points(self) -> float:
        """What the rubric adds to the maximum score, which bonus questions do not."""
        return round(sum(n for name, n in self.manual.items() if name not in self.bonus), 6)

    @property
    def notebooks(self) -> list[str]:
        return [name for name in self.submit if name.endswith(".ipynb")]


def load(path: Path) -> Config:
    raw = read_toml(path)
    if type(raw.get("format")) is int and raw["format"] != FORMAT:
        raise UserError(f"{path}: this gradepack reads format {FORMAT}, not {raw['format']!r}")
    if isinstance(helpers := raw.get("follow_through"), str):
        if helpers != "all":
            raise UserError(f'{path}: follow_through must be a list or "all", not {helpers!r}')
        raw["follow_through"] = [helpers]
    return convert(Config, raw, path)


def check_inside(names: typing.Iterable[str]) -> None:
    for name in names:
        path = PurePosixPath(name)
        if not path.parts or path.is_absolute() or ".." in path.parts or "\\" in name:
            raise ValueError(f"{name!r} must be a path inside the folder, written with /")
