"""Settling an assignment's Python and the version of each package, and keeping its lock file."""

from __future__ import annotations

from autograder.builder import lock, resolver
from autograder.builder.course import Source
from autograder.builder.libraries import Libraries
from autograder.builder.lock import Lock, Pins
from autograder.grading.installer import pythons, uv
from autograder.grading.installer.pythons import Python
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.progress import Say
from autograder.model.versions import Wanted
from autograder.model.writing import write_text

_TORCH_ADVICE = (
    "PyTorch's CPU builds come from its own index. Where that is out of reach, set UV_FIND_LINKS "
    "to a folder that has the wheel."
)


class Pinner:
    """Chooses the interpreter first, since finding what the code imports already takes one."""

    def __init__(self, source: Source, config: Config, say: Say) -> None:
        self._source, self._config, self._say = source, config, say
        self._lock = lock.read(source.lock_file)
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
            except uv.Failure:
                if not self._switch_to_torchs_python(libraries):
                    raise
                pins = self._pins(libraries)
        except uv.Failure as failure:
            advice = f"\n{_TORCH_ADVICE}" if "torch" in str(failure) else ""
            raise UserError(
                f"{self._source.config_file}: uv cannot pin the requirements for Python "
                f"{self.python}:\n{failure}{advice}"
            ) from None
        return lock.as_lines(pins)

    def _lock_suits_setting(self, earlier: Lock) -> bool:
        """A lock of format 1 keeps its Python 3.10 until the author names another."""
        if earlier.format == 1 and self._config.python is None:
            return True
        return self._config.wanted_python.admits(earlier.python.version)

    def _pins(self, libraries: Libraries) -> Pins:
        earlier, needs = self._lock, libraries.requirements
        if earlier is None:
            return self._write_lock(libraries)
        # Format 1 pinned only what the author declared, and left the rest to the harness.
        asked = [" ".join(libraries.declared)] if earlier.format == 1 else needs
        same_minor = earlier.python.version[:2] == self.python.minor
        moves_on = not self._lock_suits_setting(earlier) and self._wanted.admits(
            self.python.version
        )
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
        return resolver.resolve_once(needs, self.python, earlier.pins)

    def _write_lock(self, libraries: Libraries) -> Pins:
        self._say(f"Pinning the packages of {self._source.name} for Python {self.python}...")
        # Without declared requirements, the answer is the tested versions, and cannot go stale.
        resolve = resolver.resolve if libraries.declared else resolver.resolve_once
        pins = resolve(libraries.requirements, self.python, self._lock.pins if self._lock else {})
        python = Wanted(self.python.version)
        if self._wanted.any_patch.admits(python.version) and len(self._wanted.version) == 3:
            python = self._wanted  # Another patch release here is no reason to change the course's.
        write_text(self._source.lock_file, Lock(python, libraries.requirements, pins).text())
        return pins

    def _switch_to_torchs_python(self, libraries: Libraries) -> bool:
        """If no version was set, take the nearest Python for which a wheel of torch is at hand."""

        def has_torch(python: Python) -> bool:
            return "torch" in resolver.torch_at_hand(libraries.declared, python)

        needs_torch = "torch" in map(resolver.name_of, libraries.declared)
        if self._config.python or not needs_torch or has_torch(self.python):
            return False
        if (other := next(filter(has_torch, self._other_pythons), None)) is None:
            return False
        self._say(f"torch cannot be had for Python {self.python}, so Python {other} is used.")
        self.python = other
        return True
