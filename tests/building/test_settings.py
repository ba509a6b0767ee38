"""assignment.toml, solution markers and data tables."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.builder import csv_files
from autograder.model import config, markers
from autograder.model.errors import UserError

from support import PROJECT

BASE = 'title = "T"\nsubmit = ["a.py"]\n'
ZONED = BASE + 'timezone = "America/New_York"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('submit = ["a.py"]', "title is missing"),
        (BASE + "strater = []", "strater is not a setting. Did you mean starter?"),
        (BASE + "[limits]\nsecond = 1", "limits.second is not a setting. Did you mean seconds?"),
        (BASE + '[limits]\nseconds = "1"', "limits.seconds must be a number"),
        (BASE + "[limits]\nseconds = 0", "seconds must be above 0"),
        (BASE + "[limits]\nmemory_mb = true", "must be a whole number"),
        (BASE + "[points]\na = -1", "points.a must be 0 or more"),
        (BASE + "[points]\na = nan", "points.a must be 0 or more"),
        (BASE + 'due = "Friday"', "due must be a date and time"),
        (BASE + "due = 2027-01-01T10:00:00", "UTC offset"),
        (BASE + 'timezone = "EST"', "timezone must be like"),
        (BASE + 'timezone = "America/New_Yrok"', "timezone must be like"),
        (ZONED + "due = 2027-12-01T23:59:00-04:00", "due is 2027-12-01T22:59:00-05:00 in America"),
        (BASE + "[late]\npercent_per_day = 1\nextend_to_due = true", "extend_to_due needs due"),
        (BASE + 'starter = ["../secret"]', "inside the folder"),
        (BASE + 'system_packages = ["a; reboot"]', "not a name"),
        (BASE + "[late]\npercent_per_day = 150", "above 100"),
        (BASE + "[runs.x]\ncommand = ' '", "runs.x: command is empty"),
        (BASE + "python = 3.10", "python must be text in quotes"),
        (BASE + 'python = "3.9"', "python must be 3.10 or later"),
        (BASE + 'python = "latest"', "python must be like"),
        (BASE + 'python = ""', "python must be like"),
        (BASE + 'follow_through = "a.f"', 'follow_through must be a list or "all"'),
        (BASE + "format = 2", "reads format 1"),
        (BASE + "oops", "not valid TOML.*(line 3|end of document)"),
        ("title = “T”", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_config_names_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "assignment.toml").write_text(text)
    with pytest.raises(UserError, match=f"assignment.toml: .*{cause}"):
        config.load(tmp_path / "assignment.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_config_as_windows_saves_it(tmp_path, encoding):
    original = PROJECT / "assignment/hw03/assignment.toml"
    (tmp_path / "a.toml").write_text(original.read_text(), encoding, newline="\r\n")
    assert config.load(tmp_path / "a.toml") == config.load(original)


@pytest.mark.parametrize(
    ("setting", "admitted"),
    [
        ("", [(3, 13, 0), (3, 13, 12), (3, 14, 1)]),
        ('python = "3.13"', [(3, 13, 0), (3, 13, 12)]),
        ('python = "3.13.1"', []),
        ('python = "3.13.12"', [(3, 13, 12)]),
        ('python = ">=3.14"', [(3, 14, 1)]),
    ],
)
def test_the_versions_that_the_python_setting_admits(tmp_path, setting, admitted):
    (tmp_path / "assignment.toml").write_text(BASE + setting)
    wanted = config.load(tmp_path / "assignment.toml").wanted_python
    versions = [(3, 12, 9), (3, 13, 0), (3, 13, 12), (3, 14, 1)]
    assert list(filter(wanted.admits, versions)) == admitted


@pytest.mark.parametrize(("written", "read"), [('"all"', ["all"]), ('["a.f"]', ["a.f"])])
def test_follow_through_is_a_list_or_all(tmp_path, written, read):
    (tmp_path / "assignment.toml").write_text(f"{BASE}follow_through = {written}")
    assert config.load(tmp_path / "assignment.toml").follow_through == read


@pytest.mark.parametrize("due", ["2027-12-01T23:59:00-05:00", "2027-12-02T04:59:00Z"])
def test_a_due_date_in_the_courses_time_zone(tmp_path, due):
    (tmp_path / "assignment.toml").write_text(f"{ZONED}due = {due}")
    found = config.load(tmp_path / "assignment.toml")
    assert str(found.due.astimezone(found.zone)) == "2027-12-01 23:59:00-05:00"


def test_stubs():
    text = "def f():\n    # BEGIN SOLUTION: add\n    return 2\n    # END SOLUTION\n"
    text += "# BEGIN SOLUTION\n# STARTER: x = None\nx = 1\n# END SOLUTION\n"
    text += "<!-- BEGIN SOLUTION -->\nBecause.\n<!-- END SOLUTION -->"
    marked = markers.split(text, "f")
    assert marked.solution == "def f():\n    return 2\nx = 1\nBecause.\n"
    assert marked.starter == (
        "def f():\n    # TODO: add\n    raise NotImplementedError\n"
        f"# TODO: write your code here\nx = None\n{markers.PLACEHOLDER}\n"
    )


@given(st.lists(st.tuples(st.text("ab \n\f"), st.text("XY \n\f"))))
def test_nothing_marked_reaches_the_starter_and_nothing_is_lost(pairs):
    text = "".join(
        f"{given}\n# BEGIN SOLUTION\n{secret}\n# END SOLUTION\n" for given, secret in pairs
    )
    marked = markers.split(text, "f")
    assert not {"X", "Y"} & set(marked.starter)
    assert marked.solution == "".join(f"{given}\n{secret}\n" for given, secret in pairs)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n# BEGIN SOLUTION\n", "line 2: BEGIN SOLUTION has no END"),
        ("# END SOLUTION\n", "line 1: END SOLUTION without"),
        ("# BEGIN SOLUTION\n# BEGIN SOLUTION\n", "line 2: BEGIN SOLUTION inside"),
        ("# begin solution\nx\n# end solution\n", "line 1: write BEGIN"),
        ("x = 1  # BEGIN SOLUTION\n", "line 1: .* line of its own"),
    ],
)
def test_a_misplaced_marker(text, cause):
    with pytest.raises(UserError, match=f"f.py, {cause}"):
        markers.split(text, "f.py")


def clean(tmp_path, data, form=None):
    (tmp_path / "d.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return csv_files.clean(tmp_path / "d.csv", form or config.Table(2))


@pytest.mark.parametrize(
    "data",
    [
        "1979,7.2\r\n1980,-7.85",
        "\ufeff1979,7.2\r1980,-7.85\r",
        "1979\t7.2\r\n1980\t-7.85\r\n".encode("utf-16"),
        "sep=;\n1979;7,2\n1980;−7,85\n",
        'Year,Extent\n"1979","7.2"\n"1980","-7.85"\n',
        "Sea ice,,\n,,\nYear,Extent,\n1979, 7.2,\n\n1980,-7.85 ,\n,,\n",
        '1979,"7,2"\n1980,"-7,85"\n',
    ],
)
def test_a_table_as_spreadsheets_save_it(tmp_path, data):
    assert clean(tmp_path, data) == b"1979,7.2\n1980,-7.85\n"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "no rows"),
        ("1,2\n3\n", "line 2: 1 columns, where 2"),
        ("1,2,3\n", "line 1: 3 columns"),
        ("1,2\n3,\n", "line 2, column 2: the cell is empty"),
        ("1,2\n3,#N/A\n", "'#N/A' is not a plain number"),
        ("1,2\n3,nan\n", "'nan' is not"),
        ("1x,2\n3,4\n", "line 1, column 1"),
        ("$1,$2\n$3,$4\n", "line 1, column 1"),
        ('1,"1,234"\n', "decimals or thousands"),
        ("Année,b\n1,2\n".encode("cp1252"), "not UTF-8"),
        (b"PK\3\4", "save it as CSV"),
    ],
)
def test_a_table_that_is_refused(tmp_path, data, cause):
    with pytest.raises(UserError, match=f"d.csv.*{cause}"):
        clean(tmp_path, data)


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_numpy_loads_the_same_numbers(tmp_path_factory, rows, delimiter, quoting):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, quoting=quoting).writerows(rows)
    data = clean(tmp_path_factory.getbasetemp(), out.getvalue())
    assert np.loadtxt(io.BytesIO(data), delimiter=",", ndmin=2).tolist() == list(map(list, rows))


def test_a_block_with_one_empty_starter_line_leaves_nothing():
    text = "a = 1\n# BEGIN SOLUTION\n# STARTER:\nb = 2\n# END SOLUTION\nc = 3\n"
    parts = markers.split(text, "x.py")
    assert (parts.starter, parts.solution) == ("a = 1\nc = 3\n", "a = 1\nb = 2\nc = 3\n")
