"""An audit's findings, for the terminal."""

from __future__ import annotations

import os

from autograder.audit.auditor import Findings, Written
from autograder.audit.changes import Change
from autograder.builder import in_worker
from autograder.builder.course import Source
from autograder.model.text import printable

MAX_DIFF_LINES = 12


def report(source: Source, findings: Findings, program: str) -> str:
    folder, parts = os.path.relpath(source.solution), []
    for change, failed in findings.survivors:
        remarks = [f"  It fails {test.id}, which carries no points." for test in failed[:1]]
        parts.append("\n".join([_diff(folder, change), *remarks]))
    if findings.never_failed:
        names = "\n".join(f"  {test.id}" for test in findings.never_failed)
        parts.append(f"No change and no example failed these checks:\n{names}")
    if reasons := findings.differences:
        advice = in_worker.advice_for(findings.listed_in_worker, reasons)
        parts.append(f"These tests mean something else when they are isolated:\n{advice}")
        named = [c for c in findings.changes if any(c.id in text for text in reasons.values())]
        parts += [_diff(folder, change) for change in named]
    parts += [*findings.notes, _summary(source.name, findings, program)]
    return printable("\n\n".join(parts))


def examples_written(written: Written) -> str:
    lines = [f"Written to {os.path.relpath(written.path)}:"]
    for name, fails in written.fails.items():
        lines.append(f"  [{name}] fails {', '.join(fails) or 'no check yet'}")
    if not all(written.fails.values()):
        lines.append("Write a test that catches it. The build then names that test, for `fails`.")
    return "\n".join(lines)


def _diff(folder: str, change: Change) -> str:
    lines = change.diff
    if (extra := len(lines) - MAX_DIFF_LINES) > 1:
        half = MAX_DIFF_LINES // 2
        lines = [*lines[:half], f"  ({extra} more lines)", *lines[-half:]]
    return "\n  ".join([f"{change.id}  {folder}/{change.place}", *lines])


def _summary(name: str, findings: Findings, program: str) -> str:
    total, alive = len(findings.changes), len(findings.survivors)
    counts = (
        f"{name}: {total} change{'s' * (total != 1)}. Caught: {total - alive - findings.harmless}. "
        f"Recorded as harmless: {findings.harmless}. Keeping full marks: {alive}."
    )
    if not alive:
        return counts
    first = findings.survivors[0][0].id
    return (
        f"{counts}\nFor each, add a test, or say why it needs none:\n"
        f"  {program} audit {name} --example {first}\n"
        f'  {program} audit {name} --harmless {first} --reason "..."'
    )
