"""The `results.json` that Gradescope gets for a grade."""

from __future__ import annotations

import html
from typing import Any

from autograder.model.results import GRADER_FAULT, MESSAGE_CAP, Exhibit, Grade, Row
from autograder.model.text import printable, trim

# Gradescope cuts each output at 100,000 characters, which would break an embedded image.
OUTPUT_CAP = 100_000
ANSWER_CAP = 50_000
CAUSE_CAP = 1_000
ALL_PASSED = "Every check that students can see before grades are published has passed."
PARTIAL = "Only the chosen checks were run, so this is not the submission's grade."


def to_gradescope(grade: Grade) -> dict[str, Any]:
    """The contents of `results.json`. The running time is left out: hidden tests affect it."""
    summary = [f"{GRADER_FAULT}\n{grade.fault}"] if grade.fault else []
    summary += [grade.refusal] if grade.refusal else []
    if not summary and (first := grade.fix_first()):
        summary.append(GRADER_FAULT if first.grader_fault else fix_first_text(first))
    elif not summary and not grade.is_partial:
        summary.append(ALL_PASSED)
    summary += [PARTIAL] if grade.is_partial else []
    summary += [note for note in grade.notes if not summary[0].endswith(f"\n{note}")]
    results: dict[str, Any] = {
        "score": grade.score,
        "output": trim(printable("\n\n".join(summary)), MESSAGE_CAP),
        "output_format": "text",
        "test_output_format": "text",
        "test_name_format": "text",
        "stdout_visibility": "hidden",
        "extra_data": {"grader_fault": grade.grader_fault},
        "tests": [_test_result(*pair) for pair in zip(grade.scored, grade.messages(), strict=True)],
    }
    results["tests"] += [
        _for_staff(each, grade) for each in grade.exhibits if each.kind == "answer"
    ]
    board = [
        {"name": row.test.leaderboard, "value": row.value, "order": row.test.order}
        for row in grade.rows
        if row.test.leaderboard is not None and row.value is not None
    ]
    return results | {"leaderboard": board} if board else results


def fix_first_text(row: Row) -> str:
    """The check's title and its cause, which is the first paragraph of its message."""
    cause = trim(row.message.strip().partition("\n\n")[0], CAUSE_CAP)
    return f"Fix first: {row.test.name}\n{cause}".strip()


def _test_result(row: Row, message: str) -> dict[str, Any]:
    test = row.test
    result: dict[str, Any] = {
        "name": test.name,
        "status": "passed" if row.passed else "failed",
        "visibility": test.visibility,
        "tags": test.tags,
        "output": message,
    }
    if test.weight is not None:
        result |= {"score": row.score, "max_score": test.out_of}
    if test.number is not None:
        result["number"] = test.number
    text = f"<pre>{html.escape(message)}</pre>" if message else ""
    page = f'{text}<img alt="Your plot" src="data:image/png;base64,{row.image}">'
    if row.image and len(page) < OUTPUT_CAP:
        result |= {"output": page, "output_format": "html"}
    return result


def _for_staff(answer: Exhibit, grade: Grade) -> dict[str, Any]:
    """A written answer, as a test with no score that students never see."""
    pictures = [e.body for e in grade.exhibits if (e.kind, e.title) == ("image", answer.title)]
    text = trim(
        printable(f"{answer.title}\n\n{answer.body or '(There is no answer.)'}"), ANSWER_CAP
    )
    page = f'<pre style="white-space: pre-wrap">{html.escape(text)}</pre>'
    for picture in pictures:
        tag = f'<img alt="A picture in the answer" src="{picture_address(picture)}">'
        page += tag if len(page + tag) < OUTPUT_CAP - 1000 else "<p>A picture is left out.</p>"
    name = f"For staff: {' '.join(printable(answer.title).split())[:100]}"
    shown = {"output": page, "output_format": "html"} if pictures else {"output": text}
    return {"name": name, "status": "passed", "visibility": "hidden", "tags": ["answer"], **shown}


def picture_address(picture: str) -> str:
    """The `src` for a PNG or a JPEG in base64."""
    return f"data:image/{'jpeg' if picture.startswith('/9j/') else 'png'};base64,{picture}"
