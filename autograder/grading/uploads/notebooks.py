"""Which of an upload's notebooks is the student's work on each notebook of the assignment."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from autograder.grading.uploads import likeness
from autograder.grading.uploads.likeness import Contents
from autograder.grading.uploads.names import Files, Name, ends_with, is_notebook, lower

MAX_COMPARED = 40  # With more notebooks than this, the outermost are read.


class Notebooks:
    def __init__(
        self, files: Files, required: Sequence[str], starter: Path, supplied: Sequence[Name]
    ) -> None:
        self._wanted = [name for name in required if name.endswith(".ipynb")]
        others = [name for name in required if name not in self._wanted]
        others += ["/".join(name) for name in supplied if is_notebook(name)]
        found = [name for name in files if self._wanted and is_notebook(name)]
        self._names = [
            name
            for name in sorted(found, key=lambda name: (len(name), not self._named(name), name))
            if self._named(name) or not any(ends_with(name, other) for other in others)
        ][:MAX_COMPARED]
        self._starters = {name: Contents() for name in self._wanted}
        self._contents: dict[Name, Contents] = {}
        if len(self._names) > 1 or len(self._wanted) > 1 or not all(map(self._named, self._names)):
            for wanted in filter(lambda name: (starter / name).is_file(), self._wanted):
                with (starter / wanted).open("rb") as file:
                    self._starters[wanted] = likeness.read(file)
            for name in self._names:
                with files[name]() as source:
                    self._contents[name] = likeness.read(source)
        self._owners = {name: self._owner(name) for name in self._contents}

    def unstarted(self) -> list[Name]:
        """The notebooks that hold no work, where another one does hold the work."""
        idle = []
        for wanted, starter in self._starters.items():
            own = self._made_from(wanted)
            rivals = [self._contents[name] for name in (*own, *self._strangers())]
            idle += [
                name
                for name in own
                if any(_supersedes(rival, self._contents[name], starter) for rival in rivals)
            ]
        return idle

    def choose(
        self, wanted: str, by_name: list[Name], top: Name, files: Files
    ) -> tuple[list[Name], list[Name]]:
        """The notebooks with the best claim to be `wanted`, and its other copies.

        `by_name` is the file that has the right name, if there is one.
        """
        home = lower((*top, *wanted.split("/")[:-1]))
        own = [name for name in self._made_from(wanted) if name in files]
        if by_name and self._owners.get(by_name[0], wanted) == wanted:
            graded = self._contents.get(by_name[0])
            idle = (graded, self._starters[wanted], Contents())
            return by_name, [name for name in own if self._contents[name] not in idle]
        strangers = [name for name in self._strangers() if name in files]
        for claims in (
            [name for name in own if lower(name[:-1]) == home],
            own,
            [name for name in strangers if lower(name[:-1]) in (home, lower(top))],
        ):
            if claims:  # Copies that say the same count as one.
                return sorted({self._contents[name]: name for name in claims[::-1]}.values()), []
        return [], []

    def unrelated(self) -> list[Name]:
        """The notebooks that are none of the assignment's, if there are some that are."""
        owners = self._owners
        return [name for name in owners if not owners[name]] if any(owners.values()) else []

    def are_parts(self, files: Files) -> bool:
        """Whether there are several of the assignment's notebooks, and no two copies of one."""
        owners = [owner for name, owner in self._owners.items() if owner and name in files]
        return len(set(owners)) == len(owners) > 1

    def _made_from(self, wanted: str) -> list[Name]:
        return [name for name, owner in self._owners.items() if owner == wanted]

    def _strangers(self) -> list[Name]:
        """The notebooks that are unlike the starter, if the assignment has only one."""
        is_only = len(self._wanted) == 1
        return [name for name, owner in self._owners.items() if is_only and not owner]

    def _named(self, name: Name) -> str | None:
        """The notebook of the assignment whose name a file has."""
        return max((each for each in self._wanted if ends_with(name, each)), key=len, default=None)

    def _owner(self, name: Name) -> str | None:
        """The notebook of the assignment that a file is a version of."""
        contents, named = self._contents[name], self._named(name)
        closest = likeness.closest(contents, self._starters)
        if named and (not closest or likeness.resembles(contents, self._starters[named])):
            return named
        if closest or len(self._wanted) == 1:
            return closest
        # Where the contents do not tell, a name such as "Copy of part1 (2).ipynb" may.
        mentioned = [each for each in self._wanted if _mentions(name[-1], PurePath(each).stem)]
        return mentioned[0] if len(mentioned) == 1 else None


def _supersedes(rival: Contents, notebook: Contents, starter: Contents) -> bool:
    """Whether a rival holds work, and the notebook holds none."""
    if rival in (notebook, starter) or not rival.lines:
        return False
    if notebook == starter or not notebook.lines:
        return True
    # An earlier edition of the starter, or one with just a name typed in, still has every blank.
    is_blank = notebook.blanks >= starter.blanks > rival.blanks
    return is_blank and notebook.given - starter.distinct <= rival.distinct


def _mentions(file_name: str, stem: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(stem)}(?![^\W_])", file_name, re.IGNORECASE))
