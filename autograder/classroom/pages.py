"""Self-contained pages for one submission and for a class. All text is escaped."""

from __future__ import annotations

import html
import re
import statistics
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2

from autograder.model.bundle import Bundle
from autograder.model.results import Grade, write_text
from autograder.model.text import printable

BINS = 10
_pages = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    finalize=lambda v: f"{v:g}" if type(v) is float else printable(v) if type(v) is str else v,
)
_WITH_IMAGE = re.compile(r'(?:<pre>(.*)</pre>)?<img [^>]*base64,([A-Za-z0-9+/=]*)">', re.DOTALL)


def submission(title: str, results: dict[str, Any], grade: Grade | None) -> str:
    """The page for staff; or, without `grade`, one with only what a student sees at once."""
    tests = [_test(test) for test in results["tests"]]
    shown = [test for test in tests if grade or test["visible"]]
    return _pages.get_template("submission.html").render(
        title=title,
        summary=results["output"],
        score=results["score"] if len(shown) == len(tests) else None,
        out_of=round(sum(float(test.get("max_score") or 0) for test in tests), 6),
        tests=shown,
        leaderboard=results.get("leaderboard") or [],
        grade=grade,
    )


def _test(test: dict[str, Any]) -> dict[str, Any]:
    """Results can come from an export, so even their HTML is taken apart and not trusted."""
    text, image = str(test.get("output") or ""), ""
    if test.get("output_format") == "html" and (parts := _WITH_IMAGE.fullmatch(text)):
        text, image = html.unescape(parts[1] or ""), parts[2]
    visible = test.get("visibility") in (None, "visible")
    defaults: dict[str, Any] = {"name": "", "score": None, "max_score": None, "tags": []}
    return (
        defaults | {"status": "passed"} | test | {"text": text, "image": image, "visible": visible}
    )


def write_class(
    bundle: Bundle, out: Path, summaries: list[dict[str, Any]], twins: list[list[str]]
) -> None:
    """Write every page that covers the whole class."""
    write_text(out / "index.html", whole_class(bundle, summaries, twins))


def whole_class(bundle: Bundle, summaries: Iterable[dict[str, Any]], twins: list[list[str]]) -> str:
    failed, mistakes, rows = Counter[str](), Counter[str](), dict[str, Any]()
    for summary in summaries:
        if not summary["fault"]:
            failed.update(summary["failed"])
            mistakes.update(summary["mistakes"])
        kept = ("page", "score", "max_score", "before", "why", "notes", "fault")
        names = ", ".join(student["name"] for student in summary["students"])
        rows[summary["key"]] = {"names": names or summary["key"]} | {k: summary[k] for k in kept}
    scores = [row["score"] for row in rows.values() if not row["fault"]]
    top = max((row["max_score"] for row in rows.values()), default=0) or 1
    counts = Counter(min(max(int(score / top * BINS), 0), BINS - 1) for score in scores)
    titles = {test.id: test.name for test in bundle.tests}
    return _pages.get_template("class.html").render(
        title=bundle.config.title,
        rows=sorted(rows.values(), key=lambda row: row["names"].casefold()),
        scores=scores,
        mean=round(statistics.fmean(scores or [0]), 2),
        median=round(float(statistics.median(scores or [0])), 2),
        top=top,
        bins=[
            (f"{top * n / BINS:g} to {top * (n + 1) / BINS:g}", counts[n])
            for n in reversed(range(BINS))
        ],
        failed=[(titles[test], count) for test, count in failed.most_common(10)],
        mistakes=mistakes.most_common(10),
        twins=[[rows[key] for key in keys] for keys in twins],
    )
