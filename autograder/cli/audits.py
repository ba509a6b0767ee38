"""An audit's findings, for the terminal."""

from __future__ import annotations

import os

from autograder.audit.auditor import Findings, Written
from autograder.audit.trials import Mutant
from autograder.builder import routing
from autograder.builder.course import Source
from autograder.model.text import printable

MAX_DIFF_LINES = 12


def report(source: Source, findings: Findings, program: str) -> str:
    folder, parts = os.path.relpath(source.solution), []
    for mutant, failed in findings.survivors:
        remarks = [f"  It fails {test.id}, which carries no points." for test in failed[:1]]
        parts.append("\n".join([_diff(folder, mutant), *remarks]))
    if findings.never_failed:
        names = "\n".join(f"  {test.id}" for test in findings.never_failed)
        parts.append(f"No mutant and no example failed these checks:\n{names}")
    if reasons := findings.differences:
        parts.append(routing.advice(findings.listed_in_worker, reasons))
        parts += [_diff(folder, mutant) for mutant in findings.differing]
    parts += [*findings.notes, _summary(source.name, findings, program)]
    return printable("\n\n".join(parts))


def examples_written(written: Written) -> str:
    lines = [f"Written to {os.path.relpath(written.path)}:"]
    for name, fails in written.fails.items():
        lines.append(f"  [{name}] fails {', '.join(fails) or 'no check yet'}")
    if not all(written.fails.values()):
        lines.append("Write a test that catches it. The build then names that test, for `fails`.")
    return "\n".join(lines)


def _diff(folder: str, mutant: Mutant) -> str:
    lines = mutant.diff
    if (extra := len(lines) - MAX_DIFF_LINES) > 1:
        half = MAX_DIFF_LINES // 2
        lines = [*lines[:half], f"  ({extra} more lines)", *lines[-half:]]
    return "\n  ".join([f"{mutant.id}  {folder}/{mutant.where}", *lines])


def _summary(name: str, findings: Findings, program: str) -> str:
    total, alive = len(findings.mutants), len(findings.survivors)
    counts = (
        f"{name}: {total} mutant{'s' * (total != 1)}. Caught: {total - alive - findings.harmless}. "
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
