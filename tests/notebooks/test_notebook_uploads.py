"""Which of an upload's notebooks is graded."""

import io
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograder.grading import arranging, unpacking
from autograder.model.errors import Fault

from support import make_zip, write

STUB = "# TODO: write your code here\nraise NotImplementedError"


def cells(topic, answer=STUB):
    questions = [f"## {topic}, question {number}\nWork out the {topic}." for number in range(3)]
    return ["import numpy as np", *questions, f"def {topic}(x):", answer]


def notebook(sources, output=""):
    listed = [
        {"cell_type": "code", "outputs": [{"text": output}], "source": text.splitlines(True)}
        for text in sources
    ]
    return json.dumps({"cells": listed, "nbformat": 4}, indent=1).encode()


def format_3(sources):
    listed = [{"cell_type": "code", "input": text} for text in sources]
    return json.dumps({"worksheets": [{"cells": listed}], "nbformat": 3}).encode()


BLANK, DONE = notebook(cells("mean")), notebook(cells("mean", "return x.mean()"))
REDONE = notebook(cells("mean", "return sum(x) / len(x)"))
BLANK_2, DONE_2 = notebook(cells("median")), notebook(cells("median", "return np.median(x)"))
SCRATCH, TUTORIAL = notebook(["1 + 1"]), notebook(["print('tutorial')"])
ONE, TWO = {"lab.ipynb": BLANK}, {"one.ipynb": BLANK, "two.ipynb": BLANK_2}


@pytest.fixture
def unpack(tmp_path):
    def unpack(files, starters=ONE):
        """What is graded as each notebook, and all that the student is told."""
        upload = make_zip(tmp_path / "upload.zip", files)
        supplied = write(tmp_path / "supplied", {"tutorial.ipynb": TUTORIAL})
        starter = write(tmp_path / "starter", starters)
        result = unpacking.unpack(upload, list(starters), supplied, starter, tmp_path / "out")
        paths = [result.folder / name for name in starters]
        graded = [path.read_bytes() if path.exists() else None for path in paths]
        return graded, " ".join([*result.notes, *result.missing.values()])

    return unpack


@pytest.mark.parametrize(
    "name", ["lab.ipynb.json", "lab.ipynb.txt", "Lab (1).IPYNB.TXT", "hw/lab.ipynb (2).json"]
)
def test_a_notebook_that_a_browser_renamed(unpack, name):
    graded, said = unpack({name: DONE, "tutorial.ipynb": TUTORIAL})
    assert (graded, f"{name} was graded as lab.ipynb" in said) == ([DONE], True)


@pytest.mark.parametrize(
    "idle",
    [
        BLANK,
        notebook([*cells("mean"), ""], output='{"source": "printed"}'),
        format_3(cells("mean")),
        BLANK.decode().replace("\\n", "\\r\\n").encode("utf-16"),
        b"\xef\xbb\xbf" + BLANK,
        b"",
        b"\0\xff" * 99,
    ],
    ids=range(7),
)
def test_a_finished_notebook_beside_one_with_no_work_is_graded(unpack, idle):
    graded, said = unpack({"lab.ipynb": idle, "lab (1).ipynb": DONE, "notes.ipynb": SCRATCH})
    assert graded == [DONE]
    assert "lab.ipynb has no work in it" in said and "lab (1).ipynb was graded" in said


@pytest.mark.parametrize(
    "files",
    [
        {"starter/lab.ipynb": BLANK, "mine/lab.ipynb": DONE},
        {"lab.ipynb": BLANK, "work/final.ipynb": DONE},
        {"lectures/week1.ipynb": SCRATCH, "work/final.ipynb": DONE},
        {"download.ipynb": BLANK, "final.ipynb": DONE},
        {"final.ipynb": DONE, "final copy.ipynb": DONE},
        {"lab.ipynb": DONE, "old.ipynb": BLANK},
    ],
)
def test_the_only_work_is_found(unpack, files):
    assert unpack(files)[0] == [DONE]


@pytest.mark.parametrize("work", [format_3(cells("mean", "1")), DONE[:-40], SCRATCH])
def test_the_work_may_be_old_damaged_or_written_from_nothing(unpack, work):
    assert unpack({"lab.ipynb": BLANK, "mine.ipynb": work})[0] == [work]


def test_an_earlier_edition_of_the_starter_is_still_the_starter(unpack):
    blank, done = (notebook([*cells("mean", text), "An old hint."]) for text in (STUB, "1"))
    assert unpack({"lab.ipynb": blank, "lab (1).ipynb": done})[0] == [done]


@pytest.mark.parametrize("work", [REDONE, notebook(cells("mean", f"return 1\n{STUB}"))])
def test_work_under_the_right_name_is_never_passed_over(unpack, work):
    graded, said = unpack({"lab.ipynb": work, "lab (1).ipynb": DONE})
    assert (graded, "lab (1).ipynb looks like another copy" in said) == ([work], True)


def test_two_folders_of_work_are_both_named(unpack):
    with pytest.raises(Fault, match="new/ and old/"):
        unpack({"new/lab.ipynb": DONE, "old/lab.ipynb": REDONE})


def test_the_starter_alone_is_graded_with_no_note(unpack):
    assert unpack({"lab.ipynb": BLANK, "tutorial.ipynb": TUTORIAL}) == ([BLANK], "")


def test_two_different_attempts_are_both_named(unpack):
    graded, said = unpack({"lab.ipynb": BLANK, "a.ipynb": DONE, "b.ipynb": REDONE})
    assert (graded, "It has a.ipynb and b.ipynb; keep only one" in said) == ([None], True)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"b.ipynb": DONE, "a.ipynb.json": DONE_2, "c.ipynb": SCRATCH}, [DONE, DONE_2]),
        ({**TWO, "x.ipynb": DONE_2}, [BLANK, DONE_2]),
        ({"one.ipynb": DONE}, [DONE, None]),
        ({"one.ipynb": DONE, "one (1).ipynb": REDONE}, [DONE, None]),
        ({"x.ipynb": DONE_2}, [None, DONE_2]),
        ({"one.ipynb": DONE_2, "two.ipynb": DONE}, [DONE, DONE_2]),
        ({"one.ipynb": DONE, "x.ipynb": SCRATCH}, [DONE, None]),
        ({"one.ipynb": DONE, "Copy of two.ipynb": SCRATCH}, [DONE, SCRATCH]),
        ({"both.ipynb": notebook(cells("mean") + cells("median"))}, [None, None]),
        ({"a/x.ipynb": DONE, "b/y.ipynb": DONE_2}, [DONE, DONE_2]),
        ({"a/one.ipynb": DONE, "b/two.ipynb": DONE_2}, [DONE, DONE_2]),
    ],
    ids=range(11),
)
def test_several_notebooks_are_matched_by_likeness_and_never_by_elimination(
    unpack, files, expected
):
    graded, said = unpack(files, TWO)
    assert graded == expected
    assert said.count("is missing") == expected.count(None)


def test_a_starter_that_continues_another(unpack):
    longer = [*cells("mean"), *cells("median")]
    done = notebook([*cells("mean", "1"), *cells("median", "2")])
    starters = {"one.ipynb": BLANK, "two.ipynb": notebook(longer)}
    assert unpack({"a.ipynb": done, "b.ipynb": DONE}, starters)[0] == [DONE, done]


def test_a_notebook_that_belongs_in_a_folder(unpack):
    assert unpack({"hw/part/mine.ipynb": DONE}, {"part/lab.ipynb": BLANK})[0] == [DONE]


@pytest.mark.parametrize("filler", [b"A", b'"source":[', b"\\"])
def test_a_huge_notebook_is_read_in_little_memory(filler):
    file = io.BytesIO(b'{"outputs": "' + filler * (8_000_000 // len(filler)) + b'"' + DONE)
    tracemalloc.start()
    contents = arranging.read_contents(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000_000
    assert filler != b"A" or contents == arranging.read_contents(io.BytesIO(DONE))


@settings(max_examples=60)
@given(st.lists(st.text(max_size=30), max_size=6), st.text(), st.integers(1, 40))
def test_the_lines_are_those_that_a_parser_finds(sources, output, step):
    expected = [line for text in sources for line in text.splitlines() if line.strip()]
    text = notebook(sources, output + '"source": "x"').decode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arranging, "LONGEST_CELL", 700)
        chunks = [text[start : start + step] for start in range(0, len(text), step)]
        assert list(filter(str.strip, arranging._lines(arranging._sources(chunks)))) == expected
