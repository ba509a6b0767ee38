"""What lasts for one run of one test."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Sequence

from autograder.model.config import Limits
from autograder.proxy.budget import Allowance, Budget
from autograder.proxy.calls import Call
from autograder.proxy.stand_ins import StandIns

KEPT_CALLS, RECORDED_CALLS = 4, 200


class Turn:
    """A test's limits, and what it has done so far. Collecting the tests is a turn with no name."""

    def __init__(
        self,
        name: str,
        limits: Limits,
        budget: Budget,
        stand_ins: StandIns,
        trial_seconds: float = math.inf,
        kept_calls: int = KEPT_CALLS,
    ) -> None:
        self.name, self.limits, self.stand_ins = name, limits, stand_ins
        self._budget, self._trial_seconds = budget, trial_seconds
        self._allowances: list[Allowance] = []
        self._calls: deque[Call] = deque(maxlen=kept_calls)
        self._is_recording = True
        self.expectations = itertools.count(1)  # This numbers the calls that the master answers.
        self.call_numbers = itertools.count()
        self.ran_code = self.ran_program = False
        self.used_object_last = False  # Since its last call, it has read an attribute, for example.
        self.hint = self.remark = self.image = self.change = self.operator = ""
        # For each run of a program, this has the student's functions that it called, by file and
        # line.
        self.called_by_runs: list[frozenset[tuple[str, int]]] = []
        self.renew_allowance()

    @property
    def collecting(self) -> bool:
        return not self.name

    @property
    def allowance(self) -> Allowance:
        return self._allowances[-1]

    @property
    def cut_short(self) -> bool:
        return any(allowance.cut_short for allowance in self._allowances)

    @property
    def ran_out_of_time(self) -> bool:
        return any(allowance.used() > allowance.seconds for allowance in self._allowances)

    @property
    def recent_calls(self) -> Sequence[Call]:
        """These explain a plain assertion that fails, which does not say what it was about."""
        return self._calls

    def renew_allowance(self, shared: bool = False) -> None:
        """A test's set-up and its body each get the full time limit.

        A `shared` set-up is never cut short, since other tests would fail with it.
        """
        trial_seconds = math.inf if shared else self._trial_seconds
        what = self.name or "The top level of the test files"
        self._allowances.append(self._budget.grant(what, self.limits.seconds, trial_seconds))

    def allowance_for_program(self, command: str) -> Allowance:
        allowance = self._budget.grant(command, self.limits.seconds, self._trial_seconds)
        self._allowances.insert(0, allowance)
        return allowance

    def record_call(self, call: Call) -> None:
        if self._is_recording:
            self._calls.append(call)
            self.used_object_last = False

    def record_use_of_object(self) -> None:
        self.used_object_last |= self._is_recording

    def stop_recording(self) -> None:
        """The test has failed, and the calls that its teardown makes are not the reason."""
        self._is_recording = False

    def record_change(self, text: str) -> None:
        """An argument that was changed in place may be why the test later goes wrong."""
        self.change = self.change or text

    def record_operator(self, name: str) -> None:
        self.operator = name

    def record_code_run(self, as_program: bool = False) -> None:
        self.ran_code = True
        self.ran_program |= as_program

    def hint_on_failure(self, text: str) -> None:
        self.hint = text

    def remark_in_any_case(self, text: str) -> None:
        self.remark = text

    def show_image(self, png_in_base64: str) -> None:
        self.image = png_in_base64
