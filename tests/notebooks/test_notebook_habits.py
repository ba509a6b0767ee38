"""What works in a student's Jupyter or Colab works in the grader."""

import base64
import io
import json
import random
import re
import zipfile

import pytest
from PIL import Image

from notebook_support import Built, add_master, answer, cell, failed, notebook_bytes
from support import PROJECT, Course, grade, write

MASTER = [
    "import numpy as np",
    answer("values = np.loadtxt('data/values.csv', delimiter=',')", "values = None"),
    "# CHECK: values\nvalues",
    answer("def double(x):\n    return 2 * x"),
    "# CHECK: double\ndouble(4)",
    "md: **Question 1.** Why?",
    "md: <!-- BEGIN SOLUTION -->\nBecause the model says so.\n<!-- END SOLUTION -->",
    "# MANUAL: Your code\n" + answer("shown = 'a long enough answer'"),
]
LOAD = "values = np.loadtxt('data/values.csv', delimiter=',')"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    files = {"assignment/a/data/values.csv": "1,2\n3,4\n"}
    return Built(tmp_path_factory.mktemp("habits"), MASTER, 'starter = ["n.ipynb", "data"]', files)


@pytest.fixture
def work(built):
    return built.work()


MAGICS = [
    *("%cd .", "%pwd", "%ls", "%store np", "%store -r", "%env A=1", "%who", "%whos", "%history"),
    *("%time x = 1", "%timeit -n 9999 -r 99 sum(range(10**5))", "%precision 3", "%xmode Plain"),
    *("%pip install a", "!pip install a", "!wget -O data/values.csv x", "%matplotlib widget"),
    *("%load_ext autoreload", "%autoreload 2", "%pdb on", "%debug", "%autosave 9", "names = !ls"),
    *("np.sum?", "%bookmark here", "%pushd data", "%popd", "%prun -q 1", "%reset_selective -f ^x$"),
    *("%%time\ny = 1", "%%timeit\ny + 1", "%%capture out\nprint(1)", "%%html\n<b>a</b>"),
    *("%%writefile mine.py\nz = 1", "%run mine.py", "%%bash\necho a", "assert (y, z) == (1, 1)"),
]


def test_standard_magics_work(work):
    results = work.after("import numpy", *MAGICS).grade()
    assert (failed(results), results["output"].count("\n")) == ([], 0)


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("%cd /content/drive/MyDrive/lab", "no folder /content/drive/MyDrive/lab"),
        ("import os; os.chdir('C:\\\\Users\\\\me'); os.chdir('/usr')", "no folder /usr"),
        ("import absent, math; math.pi; absent.style()", "imports absent, which is not installed"),
        ("from absent import *\nstyle()", "and 1 more that needs it"),
        ("%%time\nimport absent", "Cell 3 imports absent"),
        ("%lprun -f f f()", "`%lprun` not found"),
        ("open('/content/notes.txt').read()", "FileNotFoundError"),
        ("np.save('/content/a.npy', [7]); assert np.load('/content/a.npy') == 7", "file aside"),
    ],
)
def test_a_line_for_their_own_machine_costs_a_note_and_not_its_cell(work, line, note):
    results = work.put(LOAD, f"{line}\n{LOAD}").grade()
    assert (failed(results), "did not finish" in results["output"]) == ([], False)
    assert note in results["output"]


def test_any_other_error_stops_its_cell(work):
    assert failed(work.put(LOAD, f"1 / 0\n{LOAD}").grade()) == ["values"]


def test_a_data_file_is_found_by_any_path(work):
    source = r"""
    import io, os, pathlib, shutil
    from google.colab import files
    for path in ["values.csv", "../Data/VALUES.csv", r"C:\Users\me\values.csv", "~/lab/values.csv"]:
        assert os.path.exists(path) and pathlib.Path(path).read_text() == open(path).read()
    assert os.listdir("/content/drive/MyDrive/data") == ["values.csv"]
    assert [len(data) for data in files.upload().values()] == [8]
    os.mkdir("results")
    assert not os.path.exists("results/values.csv") and not os.path.exists("other.csv")
    values = np.loadtxt(os.path.join("/content/drive/MyDrive", "values.csv"), delimiter=",")
    """
    assert failed(work.put(LOAD, source).grade()) == []


def test_a_first_cause_is_named_once(work):
    work.put("import numpy", "import numpy as np\nfrom absent import load, twice")
    work.put(LOAD, "raw = load()").after("raw = load", "values = raw")
    results = work.put("def double", "def double(x):\n    return twice(x)").grade()
    assert "No module named 'absent'" in results.row("values")["output"]
    assert results.row("double")["output"].startswith('Same cause as "values"')
    assert "NameError" not in results.text


def test_a_cell_of_the_wrong_type_is_named(work):
    work.cells[work.index("def double")]["cell_type"] = "markdown"
    work.cells[work.index("Because")] = cell("It is so since nothing else fits.")
    results = work.grade()
    assert "Cell 5 " in results.row("double")["output"]
    assert "is a Markdown cell" in results.row("double")["output"]
    assert "Cell 8 " in results["output"]
    assert "nothing else fits" in results.row("Question 1")["output"]


def test_no_cell_is_cut_short_in_silence(work):
    padding = "# a comment\n" * 50_000
    assert failed(work.put(LOAD, padding + LOAD).grade()) == []
    results = work.put(LOAD, 2 * padding + LOAD).grade()
    assert "over the limit of 1,000,000 characters" in results["output"]


def test_staff_get_each_answer_in_the_results_as_text(work):
    results = work.put("Because", "It is <b>so</b>.").grade()
    for_staff = [test for test in results["tests"] if "score" not in test]
    assert [test["visibility"] for test in for_staff] == ["hidden"] * 2
    assert for_staff[0]["output"].endswith("Why?\n\nIt is <b>so</b>.")
    assert ("output_format" in for_staff[0], "long enough" in for_staff[1]["output"]) == (
        False,
        True,
    )
    assert "is <b>so" not in results.visible


@pytest.mark.parametrize("editor", ["jupyter", "colab"])
def test_an_answer_can_be_a_large_photograph(work, editor):
    noise = Image.frombytes("RGB", (900, 700), random.Random(0).randbytes(900 * 700 * 3))
    noise.save(file := io.BytesIO(), "PNG")
    data, blank = base64.b64encode(file.getvalue()).decode(), work.cells[work.index("Because")]
    address = "attachment:p.png" if editor == "jupyter" else f"data:image/png;base64,{data}"
    blank.update(source=f"<i>![p]({address})", attachments={"p.png": {"image/png": data}})
    output = work.grade().row("Question 1")["output"]
    assert ("&lt;i&gt;[A picture" in output, len(output) < 100_000) == (True, True)
    shown = Image.open(io.BytesIO(base64.b64decode(output.split("base64,")[1].split('"')[0])))
    assert shown.width / shown.height == pytest.approx(9 / 7, abs=0.02)


def test_each_notebook_on_a_page_has_its_own_pasted_picture(course, tmp_path):
    master = [answer("x = 1", "x = 0"), "# CHECK: x\nx"]
    settings = 'title = "A"\nsubmit = ["n.ipynb", "m.ipynb"]'
    files = {"assignment/a/assignment.toml": settings, "solution/a/m.ipynb": notebook_bytes(master)}
    add_master(course, master, files=files)
    for name, width in (("n.ipynb", 10), ("m.ipynb", 20)):
        Image.new("RGB", (width, 10)).save(file := io.BytesIO(), "PNG")
        pasted = f"md: ![](data:image/png;base64,{base64.b64encode(file.getvalue()).decode()})"
        write(tmp_path / "work", {name: notebook_bytes(["x = 1", pasted])})
    grade("a", tmp_path / "work", "--html", tmp_path / "page.html", cwd=course.root)
    shown = re.findall(r'data:image/jpeg;base64,([^"]+)', (tmp_path / "page.html").read_text())
    assert [Image.open(io.BytesIO(base64.b64decode(each))).width for each in shown] == [10, 20]


@pytest.mark.parametrize("version", [2, 3])
def test_old_formats_open(built, work, tmp_path, version):
    cells = [
        {"cell_type": "code", "input": each["source"].splitlines(keepends=version == 3)}
        for each in work.cells
        if each["cell_type"] == "code"
    ]
    old = {"nbformat": version, "worksheets": [{"cells": cells}]}
    results = grade(built.zip, write(tmp_path, {"n.ipynb": json.dumps(old).encode()}))
    assert (failed(results), "old format" in results["output"]) == ([], True)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    course = Course(tmp_path_factory.mktemp("lab") / "course").copy("regression_lab")
    return course.build("regression_lab")


@pytest.mark.skipif(not (PROJECT.parent / "shared/released").is_dir(), reason="../shared is absent")
def test_a_notebook_from_the_released_lab_is_judged_at_its_questions(lab, tmp_path):
    released = PROJECT.parent / "shared/released/format-1/regression_lab-autograder.zip"
    notebook = json.loads(zipfile.ZipFile(released).read("solution/exercises.ipynb"))
    notebook["cells"].insert(25, cell("test_mse = test_mse[::-1]\nrange = None"))
    work = write(tmp_path, {"exercises.ipynb": json.dumps(notebook).encode()})
    assert grade(lab, work)["score"] == 40
