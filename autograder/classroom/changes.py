"""How a regraded score differs from the one in Gradescope's export."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from autograder.classroom.export import Record, finite
from autograder.model import policy
from autograder.model.results import total

_SAME = 0.005  # Gradescope rounds its scores.


def exported_score(record: Record, has_manual_points: bool) -> float | None:
    """The autograder's part of the export's score. A record's own total has the TAs' marks too."""
    if (score := finite(record.results.get("score"))) is not None:
        return score
    if checks := _scores(record.results):
        return total(checks.values())
    return None if has_manual_points else record.score


def differences(record: Record, results: policy.Results, exported: float | None) -> list[str]:
    """Every reason why the score is not the export's."""
    if exported is None or abs(results["score"] - exported) < _SAME:
        return []
    before, now = _scores(record.results), _scores(results)
    why = [
        f"{name}: was {before[name]:g}, now {score:g}"
        for name, score in now.items()
        if abs(before.get(name, score) - score) >= _SAME
    ]
    why += [
        f"{name}: a new check, now {score:g}"
        for name, score in now.items()
        if before and score and name not in before
    ]
    why += [
        f"{name}: was {score:g}, and is no longer a check"
        for name, score in before.items()
        if score and name not in now
    ]
    late = [policy.extra(each).get("late_percent", 0) for each in (record.results, results)]
    why += [f"Late penalty: was {late[0]}%, now {late[1]:g}%"] if late[0] != late[1] else []
    why += ["Over the daily cap"] if policy.extra(results).get("capped") else []
    if not before:
        why.append("The export has no results for single checks")
        why += [f"Now fails: {t['name']}" for t in results["tests"] if t.get("status") == "failed"]
    return why or ["Every check agrees, so the export's total was changed in some other way"]


def _scores(results: Mapping[str, Any]) -> dict[str, float]:
    """The points under each name, which several checks may share."""
    scores: dict[str, float] = {}
    for test in results.get("tests") or []:
        if isinstance(test, dict) and (score := finite(test.get("score"))) is not None:
            name = str(test.get("name"))
            scores[name] = total([scores.get(name, 0), score])
    return scores
