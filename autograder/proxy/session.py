"""What lasts for one submission."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

from autograder.model.bundle import Bundle
from autograder.model.config import Limits
from autograder.model.errors import Fault
from autograder.model.submission import Submission
from autograder.proxy.blame import Blame
from autograder.proxy.budget import Budget
from autograder.proxy.reporter import Reporter
from autograder.proxy.stand_ins import StandIns
from autograder.proxy.surroundings import Surroundings
from autograder.proxy.turn import KEPT_CALLS, RECORDED_CALLS, Turn
from autograder.sandbox.connection import Sandbox
from autograder.sandbox.folders import Folder
from autograder.sandbox.workers import Workers


@dataclasses.dataclass
class BrokenImport:
    """What is known about a module that cannot be imported as a whole."""

    fatal_statements: list[tuple[str, int]] = dataclasses.field(default_factory=list)
    hopeless: Fault | None = None  # This says why importing a statement at a time failed too.


class Session:
    """The parts that all of a submission's tests share, and whose turn it is."""

    def __init__(
        self,
        bundle: Bundle,
        submission: Submission,
        sandbox: Sandbox,
        reporter: Reporter,
        budget: Budget,
        before_request: Callable[[Folder, str], None],
    ) -> None:
        """`before_request` is told of each operation that a test asks for, and may refuse it."""
        self.bundle, self.submission, self.reporter = bundle, submission, reporter
        self.budget, self.before_request = budget, before_request
        self.workers = Workers(sandbox, submission.folder, bundle.config.limits)
        self.blame = Blame(bundle, submission, reporter, filtered=bool(sandbox.layers.seccomp))
        # An import that fails under one test's limits may succeed under another's.
        self.broken_imports: dict[tuple[str, Limits], BrokenImport] = {}
        self.surroundings = Surroundings()
        self.begin_turn("", {})

    def begin_turn(
        self,
        name: str,
        own_limits: Mapping[str, Any],
        stand_ins: StandIns | None = None,
        trial_seconds: float = math.inf,
    ) -> Turn:
        limits = dataclasses.replace(self.bundle.config.limits, **own_limits)
        self.surroundings.begin_test()
        stand_ins = stand_ins or StandIns(self.bundle)
        kept_calls = RECORDED_CALLS if self.bundle.is_recording else KEPT_CALLS
        self.turn = Turn(name, limits, self.budget, stand_ins, trial_seconds, kept_calls)
        return self.turn
