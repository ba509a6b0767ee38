"""One version of each package for a zip, in its lock file and in setup.sh."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.builder import locks
from autograder.grading import environment, pythons
from autograder.model.bundle import open_zip
from autograder.model.versions import Wanted

from package_support import OURS, SOLUTION, TEST, members, sdist, wheel
from support import Course, edit, grade, linux_only, unzip, write


@given(
    st.lists(st.sampled_from(["a", "b[c]>=1,<2", 'd; python_version < "3.11"', "e==1+cpu"])),
    st.dictionaries(st.sampled_from(["a", "b-c", "d2"]), st.sampled_from(["1", "2.0+cpu", "1!2"])),
)
def test_a_lock_reads_back_as_it_was_written(needs, pins):
    written = locks.Lock(Wanted((3, 13, 1)), needs, pins)
    assert locks.parse(written.text()) == written


@given(st.lists(st.sampled_from(["# format: 2", "# python: 3.13", "# python: x", "a==1", "a", ""])))
def test_a_damaged_lock_is_refused_and_never_half_read(lines):
    try:
        read = locks.parse("\n".join(lines))
    except ValueError:
        assert {"a", "# python: x"} & {*lines} or not {"# format: 2", "# python: 3.13"} <= {*lines}
    else:
        assert "a" not in lines
        assert read.pins == ({"a": "1"} if "a==1" in lines else {})


def test_torch_is_pinned_to_its_cpu_build_unless_another_is_named(offline):
    python = pythons.choose(Wanted.parse(OURS), print)[0]
    wheel(offline, "trainer", "1.0", "Requires-Dist: torch\n")
    wheel(offline, "torch", "2.0+cpu")
    assert locks.resolve(["trainer"], python, {}) == {"torch": "2.0+cpu", "trainer": "1.0"}
    wheel(offline, "torch", "2.0+cu128")
    assert locks.resolve(["torch==2.0+cu128"], python, {}) == {"torch": "2.0+cu128"}
    assert locks.resolve(["torch"], python, {}) == {"torch": "2.0+cpu"}


def test_only_what_is_used_is_carried_and_student_code_can_import_nothing_else(course):
    manifest, pins = members(course.add(SOLUTION, TEST).build())
    assert not re.search("numpy|matplotlib|pillow|pypdfium2|ipython", pins)
    assert manifest["preload"] == manifest["packages"] == []
    assert course.grade("import json\ndef f(): return 1").full_marks
    for module in ("numpy", "yaml", "pip"):  # gradepack's own Python has the first two.
        results = course.grade(f"def f():\n    import {module}\n    return 1")
        assert results["score"] == 0
        assert module in results.text


def test_libraries_need_no_declaration_wherever_they_are_imported(course):
    tests = f"from autograder.checks import read_pdf\nimport numpy\n{TEST}"
    course.add(SOLUTION, tests, 'supplied = ["plots.py"]')
    write(course.root, {"assignment/a/plots.py": ""})
    manifest, pins = members(course.build())
    carried = re.findall("^(numpy|matplotlib|pillow|pypdfium2)==", pins, re.MULTILINE)
    assert carried == ["numpy", "pillow", "pypdfium2"]
    assert (manifest["preload"], manifest["packages"]) == ([], ["numpy"])
    write(course.root, {"assignment/a/plots.py": "from matplotlib.figure import Figure"})
    manifest, _ = members(course.build())
    assert manifest["preload"] == ["numpy", "matplotlib.pyplot"]
    assert manifest["packages"] == ["numpy", "matplotlib"]


def test_the_dotted_modules_that_the_solution_imports_are_preloaded(course):
    imports = "from numpy import linalg, array\nimport numpy.fft\n"
    manifest, _ = members(course.add(imports + SOLUTION, TEST).build())
    assert manifest["preload"] == ["numpy", "numpy.fft", "numpy.linalg"]
    assert manifest["preload_for_tests"] == ["numpy.random"]
    tests = f"import numpy.polynomial\n{TEST}\ndef test_g(): checks.expect(student.f)"
    manifest, _ = members(course.add(imports + SOLUTION, tests).build())
    assert {"numpy.fft", "numpy.polynomial"} < set(manifest["preload_for_tests"])


def test_a_students_file_comes_before_a_standard_module(course, tmp_path):
    imports = "from statistics import mean\nimport logging.handlers, sqlite3\n"
    archive = course.add(imports + SOLUTION, TEST).build()
    files = {"student.py": "from statistics import f", "statistics.py": "def f(): return 1"}
    assert grade(archive, write(tmp_path / "own", files)).full_marks
    assert course.grade("import logging\ndef f(): return logging.handlers and 1")["score"] == 0


def test_what_another_library_imports_is_preloaded_but_not_that_library(course, wheels, publish):
    code = "import numpy, statistics, sqlite3\nprint('Hello!')\nopen('greeted', 'w')\n"
    publish(wheel(wheels, "gradepack_greeter", "1.0", "Requires-Dist: numpy\n", code))
    solution = f"from gradepack_greeter import VERSION\n{SOLUTION}"
    said = course.add(solution, TEST, 'requirements = ["gradepack-greeter"]').run("build", "a")
    preloaded = set(members(course.build())[0]["preload"])
    assert "numpy" in preloaded and not {"sqlite3", "gradepack_greeter"} & preloaded
    assert "Hello" not in said and not (course.root / "greeted").exists()


def test_a_missing_import_of_pillows_is_not_hidden(course):
    solution = "from PIL import Image\ndef f(): return Image.new('L', (1, 1)).width"
    course.add(solution, TEST)
    uses = "\ndef f(): return PIL.Image.new('L', (1, 1)).width"
    assert course.grade(f"import PIL.ImageDraw{uses}").full_marks
    assert "has no attribute 'Image'" in course.grade(f"import PIL{uses}").text


def test_importing_a_preloaded_seaborn_gives_pyplot_as_it_would_anywhere(course):
    uses = "import matplotlib\ndef f(): return matplotlib.pyplot.figure().number"
    course.add(f"import seaborn\n{uses}", TEST, 'requirements = ["seaborn"]')
    assert course.grade(f"from seaborn import histplot\n{uses}").full_marks
    assert "has no attribute 'pyplot'" in course.grade(uses).text


def test_a_requirement_without_a_wheel_serves_the_solution_and_the_handout(course, wheels, publish):
    publish(sdist(wheels, "gradepack_sample"))
    settings = 'requirements = ["gradepack-sample"]\n[documents]\n"h.md" = "templates/h.md"'
    course.add(f"import gradepack_sample as sample\n{SOLUTION}", TEST, settings)
    facts = "def facts(solution, data, values):\n"
    facts += "    return {'shown': lambda text: text + solution('student').sample.VERSION}"
    templates = {"facts.py": facts, "h.md": "{{ shown('version ') }}"}
    write(course.root / "assignment/a/templates", templates)
    _, pins = members(course.build())
    assert "gradepack-sample==1.0\n" in pins
    assert (course.root / "dist/a/h.md").read_text() == "version 1.0"
    assert not re.search(
        "/|jinja", pins + (course.root / "assignment/a/requirements.lock").read_text()
    )


def test_the_lock_gives_the_same_zip_without_a_network(
    course, wheels, publish, tmp_path, monkeypatch
):
    publish(wheel(wheels, "gradepack_locked", "1.0"))
    first = course.add(SOLUTION, TEST, 'requirements = ["gradepack-locked"]').build().read_bytes()
    publish(wheel(wheels, "gradepack_locked", "2.0"))
    shutil.rmtree(course.root / "dist")
    with monkeypatch.context() as patch:
        patch.setenv("UV_OFFLINE", "1")
        for name in ("XDG_CACHE_HOME", "UV_CACHE_DIR"):
            patch.setenv(name, str(tmp_path / name))
        assert course.build().read_bytes() == first
    (course.root / "assignment/a/requirements.lock").unlink()
    assert "gradepack-locked==2.0" in members(course.build())[1]


def test_a_machine_without_the_locks_python_leaves_the_lock_alone(course):
    course.add(SOLUTION, TEST, 'python = ">=3.10"').build()
    path = course.root / "assignment/a/requirements.lock"
    path.write_text(text := re.sub("python: .*", "python: 3.99.0", path.read_text()))
    output = course.run("build")
    assert f"graded on Python {members(course.build())[0]['python']}" in output
    assert path.read_text() == text


def test_a_lock_of_format_1_keeps_its_versions_and_its_python(course):
    course.add(SOLUTION, TEST, 'requirements = ["mdurl", "iniconfig>=2"]')
    text = "# Pinned for Python 3.10 from: iniconfig>=2 mdurl\niniconfig==2.0.0\nmdurl==0.1.1\n"
    path = write(course.root / "assignment/a", {"requirements.lock": text}) / "requirements.lock"
    manifest, pins = members(course.build())
    assert {"iniconfig==2.0.0", "mdurl==0.1.1"} < set(pins.split())
    assert manifest["python"] == str(pythons.choose(Wanted((3, 10)), print)[0])
    assert path.read_text() == text

    edit(course.root / "assignment/a/assignment.toml", "title", 'python = ">=3.11"\ntitle')
    assert {"iniconfig==2.0.0", "mdurl==0.1.1"} < set(members(course.build())[1].split())


def test_source_is_read_by_the_zips_python(course):
    minors = {python.minor for python in pythons.installed()}
    if not ((3, 10) in minors and max(minors) >= (3, 13)):
        pytest.skip("needs Python 3.10, and 3.13 or newer")
    newer = 'TEXT = f"{"nested"}"\n'
    tests = f'{newer}@visibility("hidden")\n{TEST}'
    assert course.add(newer + SOLUTION, tests).build().exists()
    course.add(newer + SOLUTION, tests, 'python = "3.10"')
    assert re.search(r"student\.py, line 1: .*Python 3\.10", course.run("build", ok=False))


# setup.sh


@pytest.fixture(scope="module")
def small_autograder(tmp_path_factory):
    return Course(tmp_path_factory.mktemp("setup") / "course").add(SOLUTION, TEST).build()


@linux_only
@pytest.mark.parametrize(
    ("statuses", "steps", "succeeds"),
    [
        ({}, "update ca-certificates venv pip installer compileall prove", True),
        ({"update": 1}, "update", False),
        ({"pip": 1}, "update ca-certificates venv pip", False),
        ({"installer": 1}, "update ca-certificates venv pip installer", False),
        ({"prove": 1}, "update ca-certificates venv pip installer compileall prove", False),
        (
            {"installer": 3},
            "update ca-certificates venv pip installer build-essential installer",
            False,
        ),
    ],
)
def test_setup_stops_at_the_first_error(small_autograder, tmp_path, statuses, steps, succeeds):
    """Its programs are stubs here, which log which step they were called for."""
    unzip(small_autograder, tmp_path / "source")
    names = ["update", "ca-certificates", "build-essential", "pip", "compileall", "prove"]
    cases = [(f"*[\\ -]{name}\\ *", name) for name in names]
    cases += [("*--install*", "installer")]
    stub = '#!/bin/sh\ncase " $* " in\n'
    for pattern, name in cases:
        stub += f"{pattern}) echo {name} >>{tmp_path}/log; exit {statuses.get(name, 0)};;\n"
    stub += f'*) echo venv >>{tmp_path}/log; mkdir "$3/bin"; cp "$0" "$3/bin/python";;\nesac'
    for name in ("bin/apt-get", "bin/python3", "bin/python"):
        (write(tmp_path, {name: stub}) / name).chmod(0o755)
    (tmp_path / "venv").symlink_to(tmp_path)
    env = {"AUTOGRADER_ROOT": str(tmp_path), "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    status = subprocess.call(["bash", tmp_path / "source/setup.sh"], env=env)
    assert ((tmp_path / "log").read_text().split(), status == 0) == (steps.split(), succeeds)


@linux_only
def test_setup_makes_the_environment_that_local_grading_uses(small_autograder, tmp_path):
    source = unzip(small_autograder, tmp_path / "source")
    command = [sys.executable, "-m", "autograder.grading", tmp_path, "--install"]
    subprocess.run(command, cwd=source, check=True)
    python = environment.provide(open_zip(small_autograder), print)
    assert (tmp_path / "venv").readlink() == python.parents[1]
