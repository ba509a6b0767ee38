"""What a zip holds about the checks that a master notebook has in its cells."""

from __future__ import annotations

from dataclasses import dataclass, field

# In the student's notebook, this key of a cell's metadata marks the cells that the build wrote.
MARK = "gradepack"
NOT_RUN = "# NOT RUN BY THE GRADER"  # The grader passes over a cell that has this line.


@dataclass(frozen=True)
class CellCheck:
    """The grader's own copy of one check. Its title and points are in its `GradedTest`."""

    notebook: str
    number: int  # The cell's number in the master.
    source: str  # The cell as the master has it.
    position: int  # This many of the starter's cells come before it.
    hint: str = ""
    as_text: bool = False
    tolerance: float | None = None
    as_score: bool = False
    praise: str = ""
    any_order: bool = False
    students_compare: bool = False  # The student's copy of the check compares its last value too.
    is_answer: bool = False  # That value would earn the points if it were pasted.
    # The ids of the earlier checks whose answers this one is built on, each with an answer's name.
    built_on: dict[str, str] = field(default_factory=dict)
    # The master's own imports of the names that the check uses.
    imports: list[str] = field(default_factory=list)
    shadowed: list[str] = field(default_factory=list)  # The master replaces these built-ins.
    # The notebook's functions read these names, so they must see what the check does to them.
    globals: list[str] = field(default_factory=list)
