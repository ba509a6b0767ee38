"""Giving a TA's options to a zip's own harness, and saving more of the grade than Gradescope gets.

`harness.py` has Python load a copy of this file, as `sitecustomize`, when `run_autograder` starts
it. So `autograder` is the zip's package here. Each zip carries the copy that suits it, but those of
formats 1 and 2 have none, and are given the installed one.

Other releases rely on these files beside `source/`:

request.json  `secrets` and `trusted` for the grader, and the ids of the `tests` to run
upload/       the submission, which reaches `submission/` only once the request is in force
grade.json    the fields of the whole `Grade`, with a row for each of those tests
"""

import importlib
import json
from pathlib import Path
from typing import Any


def install(root: Path) -> None:
    request = json.loads((root / "request.json").read_bytes())
    is_format_1 = json.loads((root / "source/bundle.json").read_bytes())["format"] == 1
    name = "autograder.grade" if is_format_1 else "autograder.grading.grader"
    module: Any = importlib.import_module(name)

    class Hooked(module.Grader):  # type: ignore[misc]
        def __init__(self, first: Any, secrets: list[Path], **more: Any) -> None:
            secrets = [*secrets, *map(Path, request["secrets"])]
            super().__init__(first, secrets, request["trusted"], **more)

        def grade(self, upload: Path, *more: Any) -> Any:
            if upload != root / "submission":  # The harness is trying a test on the solution.
                return super().grade(upload, *more)
            listed = self.bundle.checks if is_format_1 else self.bundle.tests
            by_id = {test.id: test for test in listed}
            # Gradescope's timeout, which is among the other arguments, does not apply here.
            grade = super().grade(upload, [by_id[id] for id in request["tests"]])
            (root / "grade.json").write_text(json.dumps(grade, default=vars))
            return grade

    module.Grader = Hooked
    # Python goes on after an error in this file. There is then no student code for it to run.
    (root / "upload").rename(root / "submission")


if __name__ == "sitecustomize":
    install(Path(__file__).parent)
