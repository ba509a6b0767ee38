"""Timing a command, with every process that it starts."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Job = Callable[[], object]
PROJECT = Path(__file__).parents[1]
GRADEPACK = (sys.executable, PROJECT / "build.py")
INSTALLED = (sys.executable, "-m", "autograder")  # This works on the course that it is run in.
FLOORS = PROJECT / "benchmarks/peers/floors.py"
ENVIRONMENT = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float


def run(*command: object, cwd: Path | None = None, **variables: str) -> None:
    env, words = ENVIRONMENT | variables, list(map(str, command))
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")


def full_marks(results: Path, count: int | None = None) -> None:
    """A run that lost points may have skipped work, so its time would mean nothing."""
    tests = [test for test in json.loads(results.read_text())["tests"] if "score" in test]
    lost = any(test["score"] != test["max_score"] for test in tests)
    if lost or not tests or count not in (None, len(tests)):
        raise SystemExit(f"a timed run did not give full marks: {tests}")


def cost(job: Job) -> Cost:
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    job()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(time.perf_counter() - start, sum(after[:2]) - sum(before[:2]))


def compare(title: str, ours: Job, baseline: Job, repeats: int) -> None:
    """Run the two by turns, and show the result. The first pair only warms the caches."""
    show(title, [(cost(ours), cost(baseline)) for _ in range(repeats + 1)][1:])


def show(title: str, pairs: Sequence[tuple[Cost, Cost]]) -> None:
    """Print the medians of the times and of the paired ratios."""
    median = statistics.median
    print(
        f"| {title} | {median(a.wall for a, _ in pairs):.2f} s "
        f"| {median(b.wall for _, b in pairs):.2f} s "
        f"| {median(a.wall / b.wall for a, b in pairs):.3f} "
        f"| {median(a.cpu / b.cpu for a, b in pairs):.3f} |",
        flush=True,
    )


def peak_memory(command: Sequence[object]) -> float:
    """The most that a command's processes held together, in MB, with shared pages counted once."""
    process = subprocess.Popen(list(map(str, command)), env=ENVIRONMENT, stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        total, pids = 0, [process.pid]
        for pid in pids:
            with contextlib.suppress(OSError, IndexError):
                pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
                sizes = Path(f"/proc/{pid}/smaps_rollup").read_text()
                total += int(sizes.split("Pss:")[1].split()[0])
        peak = max(peak, total)
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return peak / 1024
