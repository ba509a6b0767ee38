"""How long a test waits for its worker."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from autograder.sandbox.process import Late, Worker

if TYPE_CHECKING:
    from autograder.proxy.session import Session


class Clock:
    def __init__(self, session: Session, worker: Worker, what: object) -> None:
        self.session, self.worker, self.what = session, worker, what
        self.deadline = self.look = time.monotonic() + session.time_left
        if session.stuck:  # A function has hung before, so look early to see if it is that again.
            self.look = min(self.look, time.monotonic() + max(1, session.limits.seconds / 10))

    def receive(self) -> Any:
        """The worker's next message. Raises Fault when time is up."""
        session = self.session
        while True:
            try:
                return self.worker.receive(self.look)
            except Late:
                stack = self.worker.stack()
            if self.look == self.deadline and not session.extended:
                # Runs that are still going have had their share of the processor meanwhile.
                self.deadline += session.limits.seconds * session.cache["runs"].unfinished()
                session.extended = True
            if self.look == self.deadline or session.stuck_in(stack):
                raise session.ended(self.what, "time", session.limits, stack)
            self.look = self.deadline
