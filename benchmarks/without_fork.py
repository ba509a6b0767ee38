"""Grading one submission as on macOS, where no process forks once a library has loaded."""

from __future__ import annotations

import sys
from pathlib import Path

from autograder.grading.environment import provide
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model.bundle import open_zip

bundle = open_zip(Path(sys.argv[1]))
with Parents(bundle, provide(bundle, print), fork=False) as parents:
    grade = Grader(parents).grade(Path(sys.argv[2]))
sys.exit(None if grade.score == grade.max_score else "a timed run did not give full marks")
