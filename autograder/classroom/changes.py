"""How a regraded score differs from the one in Gradescope's export."""

from __future__ import annotations

from autograder.classroom.export import Record
from autograder.model import policy


def differences(record: Record, results: policy.Results) -> list[str]:
    """Why the score is not the export's."""
    if abs(results["score"] - (record.score or 0)) < 0.005:
        return []
    old = [test for test in record.results.get("tests") or [] if isinstance(test, dict)]
    before = {str(test.get("name")): test.get("score") or 0 for test in old}
    now = {test["name"]: test.get("score") or 0 for test in results["tests"]}
    why = [
        f"{name}: was {before[name]}, now {score:g}"
        for name, score in now.items()
        if before.get(name, score) != score
    ]
    why += [
        f"{name}: a new check, now {score:g}"
        for name, score in now.items()
        if before and score and name not in before
    ]
    why += [
        f"{name}: was {score}, and is no longer a check"
        for name, score in before.items()
        if score and name not in now
    ]
    late = [policy.extra(each).get("late_percent", 0) for each in (record.results, results)]
    why += [f"Late penalty: was {late[0]}%, now {late[1]}%"] if late[0] != late[1] else []
    why += ["Over the daily cap"] if policy.extra(results).get("capped") else []
    if not before:
        why.append("The export has no results for single checks")
        why += [f"Now fails: {t['name']}" for t in results["tests"] if t.get("status") == "failed"]
    return why or ["Every check agrees, so the export's total was changed in some other way"]
