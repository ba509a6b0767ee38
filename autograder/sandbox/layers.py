"""The layers of confinement that a worker gets."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field

from autograder.sandbox import linux
from autograder.sandbox import seatbelt as macos


@dataclass(frozen=True)
class Layers:
    """This holds only plain data, because it is sent to the runner and on to each worker."""

    own_uid: bool = False  # Each live worker has an unused uid.
    landlock: int = 0  # This is the version of Landlock in use, or 0.
    seccomp: str = ""  # This is the compiled filter, in hexadecimal.
    seatbelt: bool = False
    readable: list[str] = field(default_factory=list)  # Landlock or Seatbelt lets it read these.

    @property
    def guards_files(self) -> bool:
        """Whether a worker can read only its own folder and what is `readable`."""
        return bool(self.landlock or self.seatbelt)

    def apply(self, home: str, uid: int | None) -> None:
        """Confine this process for good. It can then write only below `home`."""
        if self.seatbelt:
            macos.restrict(home, self.readable)
        elif sys.platform == "linux":
            linux.restrict(home, uid, self.landlock, self.readable, bytes.fromhex(self.seccomp))
