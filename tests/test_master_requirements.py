"""Finding the packages, and the versions of them, that an imported master needs."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from autograder.importers.masters import (
    adopting,
    needs,
    older,
    parts,
)
from autograder.model import config
from autograder.model.errors import UserError

from masters import answer, graded, notebook, read
from support import write


def test_only_known_packages_are_taken_from_a_conda_environment(tmp_path):
    text = "dependencies: [python=3.11, conda-forge::scipy=1.11, gcc, sympy>=1, {pip: [rare]}]"
    found = needs.declared_in(write(tmp_path, {"environment.yml": text}))
    assert found == ["scipy==1.11.*", "sympy>=1", "rare"]


@pytest.mark.parametrize(
    ("text", "packages"),
    [
        ("%matplotlib inline\nt = t.sum()", ["matplotlib"]),
        ("t.plot.kde()\nplt.style.use('bmh')", ["matplotlib", "scipy"]),
        ("t = pd.read_excel(name)", ["openpyxl"]),
        ("plot = t.corr()", []),
        ("import matplotlib, mpl_toolkits", ["matplotlib"]),
        ("import uncertainties, nobodys_module", ["uncertainties"]),
    ],
)
def test_a_known_library_is_required_whether_the_master_or_pandas_imports_it(
    tmp_path, text, packages
):
    master = read(tmp_path, answer(text), graded("t", "t"))
    assert needs.requirements(master, Path(sys.executable)) == packages


def test_older_versions_are_asked_only_of_libraries_that_have_none():
    assert older.requirements(["pandas", "scipy==1.9.3", "tqdm"]) == [
        ["numpy<2", "pandas<2.3", "scipy==1.9.3", "tqdm"],
        ["numpy<1.24", "pandas<2", "scipy==1.9.3", "tqdm"],
    ]
    assert older.requirements(["numpy==2.1.0", "tqdm"]) == []


@pytest.mark.parametrize(
    ("problem", "python", "works_with", "attempts"),
    [
        ("no np.float", (3, 11, 2), "numpy<2", 2),
        ("no np.float", (3, 11, 2), "numpy<1.24", 3),
        ("no np.float", (3, 11, 2), None, 3),
        ("no np.float", (3, 13, 0), None, 1),
        ("No module named 'rare'", (3, 11, 2), None, 1),
    ],
)
def test_a_solution_that_fails_is_tried_with_older_libraries(
    tmp_path, monkeypatch, problem, python, works_with, attempts
):
    tried = []

    def run(trial, folder, keep_versions):
        tried.extend(trial.config.requirements)
        if tried[-1] != works_with:
            raise parts.SolutionFails(f"{problem}, with {tried[-1]}.")

    at_hand = SimpleNamespace(path=Path(sys.executable), version=python)
    monkeypatch.setattr(older.pythons, "choose", lambda *_: [at_hand])
    monkeypatch.setattr(adopting.Trial, "run", run)
    monkeypatch.setattr(adopting.Trial, "bundle", SimpleNamespace(tests=[]))
    master = notebook(answer("import numpy"), graded("numpy.float", "t"))
    source, course = write(tmp_path / "old", {"hw.ipynb": master}), tmp_path / "course"
    course.mkdir()
    if works_with:
        assert "no np.float, with numpy." in adopting.adopt(course, "a", source, print)
        settings = config.load(course / "assignment/a/assignment.toml")
        assert (settings.python, settings.requirements) == ("3.11", [works_with])
    else:
        with pytest.raises(UserError, match=f"nothing was imported: {problem}, with numpy[.]"):
            adopting.adopt(course, "a", source, print)
        assert list(course.iterdir()) == []
    assert len(tried) == attempts
