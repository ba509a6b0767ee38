"""A whole assignment in pandas gets the verdicts that pytest would give."""

SOLUTION = """
import pandas as pd

class Report(pd.DataFrame):
    pass

class Box:
    def __init__(self):
        self.data = []
    def items(self):
        return list(self.data)

def ranked(scores):
    return scores.sort_values(ascending=False)

def stacked():
    return pd.concat([pd.Series([1, 2]), pd.Series([3, 4])])

def add_total(frame):
    frame["total"] = frame.sum(axis=1)

def daily():
    return pd.Series([1.0, 2.0], pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo"))

def report():
    return Report({"a": [1, 2]})
"""
TESTS = """
import pandas as pd

@weight(1)
def test_ranked():
    checks.expect(student.ranked, pd.Series({"a": 1, "b": 3, "c": 2}))

@weight(1)
def test_stacked():
    checks.expect(student.stacked)

@weight(1)
def test_in_place():
    frame = checks.library("pandas").DataFrame({"a": [1], "b": [2]})
    student.add_total(frame)
    pd.testing.assert_frame_equal(frame, pd.DataFrame({"a": [1], "b": [2], "total": [3]}))

@weight(1)
def test_daily():
    series = checks.expect(student.daily)
    assert isinstance(series, pd.Series) and series.index.freq == "D" and (series > 0).all()

@weight(1)
def test_subclass():
    checks.expect(student.report)

@weight(1)
def test_write_through_a_temporary():
    box = student.Box()
    box.data.append(1)
    assert box.items() == [1]

@weight(1)
def test_items_is_a_copy():
    box = student.Box()
    box.items().append(1)
    assert box.items() == []
"""
SLIPS = {
    "scores.sort_values(ascending=False)": "scores",
    "pd.Series([1, 2]), ": "",
    'frame["total"] = frame.sum(axis=1)': "frame = frame.assign(total=3)",
    '{"a": [1, 2]}': '{"a": [2, 1]}',
    "list(self.data)": "self.data",
}


def test_an_assignment_in_pandas_gets_pytests_verdicts(course):
    course.add(SOLUTION, TESTS, 'requirements = ["pandas"]')
    assert course.grade(SOLUTION).full_marks
    wrong = SOLUTION
    for right, slip in SLIPS.items():
        wrong = wrong.replace(right, slip)
    results = course.grade(wrong)
    assert (results["score"], len(results.failed)) == (2, len(SLIPS))
    assert "ranked(Series([1, 3, 2], index=['a', 'b', 'c']))" in results.text
    assert "The rows are in another order." in results.text
