"""The course sites' downloads, and the files that go back. All of them here are generated."""

import csv
import io
from dataclasses import asdict, replace
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.classroom import gradebooks
from autograder.classroom.downloads import Label, label, labels_of, restore
from autograder.classroom.export import Export
from autograder.classroom.gradebooks import Final
from autograder.grading import unpacking
from autograder.model.errors import UserError

from support import contents, make_zip, write

REQUIRED = ["hw-1.py", "figures/cost.pdf"]
UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
IDS = st.integers(10, 10**12)
FILES = st.from_regex(r"[A-Za-z0-9_][A-Za-z0-9_ .()é-]{0,12}", fullmatch=True)


@given(
    st.from_regex(r"[a-zé学]{1,8}(_[a-k]{1,3})?\d?", fullmatch=True), st.booleans(), IDS, IDS, FILES
)
def test_any_name_of_canvass_is_taken_apart(name, is_late, user, number, file):
    found = label(f"{name}{'_LATE' * is_late}_{user}_{number}_{file}")
    assert found == Label("Canvas", name, str(user), file, number, is_late)


@given(st.from_regex(r"[A-Zé][a-z0-9 .'-]{0,12}", fullmatch=True), IDS, FILES | st.just(""))
def test_any_name_of_moodles_is_taken_apart(name, number, file):
    found = label(f"{name}_{number}_assignsubmission_file_{file}")
    assert found == Label("Moodle", name, str(number), file)


@given(st.lists(st.integers(1, 7) | st.uuids(), max_size=2), st.sampled_from(REQUIRED))
def test_any_copy_of_a_required_file_gets_its_name_back(copies, path):
    stem, suffix = path.rpartition("/")[2].split(".")
    name = f"student12_345_678_{stem}{''.join(f'-{copy}' for copy in copies)}.{suffix}"
    assert restore({(name,): bytes}, REQUIRED, set()) == {tuple(path.split("/")): bytes}


@pytest.mark.parametrize("name", ["submission_12", "hw03_2027.zip", "lab_03_1_a.py", "a.b_12_3_c"])
def test_other_names_are_left_alone(name):
    assert label(name) is None


@pytest.fixture(params=["zip", "folder"])
def download(request, tmp_path):
    """Each record of a download, with the files that would be graded for it."""

    def download(files):
        is_zip = request.param == "zip"
        path = make_zip(tmp_path / "all.zip", files) if is_zip else write(tmp_path / "all", files)
        export, found = Export(path), {}
        for number, record in enumerate(export):
            upload, folder = export.upload(record.key), tmp_path / str(number)
            unpacking.unpack(upload, REQUIRED, tmp_path / "none", tmp_path / "none", folder)
            found[record.key] = record, contents(folder)
        return found

    return download


def test_a_canvas_download(download):
    packed = make_zip(io.BytesIO(), {"hw/hw-1.py": "packed"}).getvalue()
    found = download(
        {
            "student1_101_999_hw-1.py": b"first",
            f"student1_101_1002_hw-1-{UUID}.py": b"latest",
            "student1_101_1003_cost-2.pdf": b"plot",
            "student1_101_1004_helper-1.py": b"helper",
            "student1_LATE_102_1005_work-1.zip": packed,
            "student3_103_text.html": b"No file.",
            "LATE_anon_aB3xZ_1006_hw-1.py": b"anonymous",
            "by email/hw-1.py": b"sent",
        }
    )
    assert {
        key: (r.students[0].name, r.canvas_id, r.is_late_in_canvas) for key, (r, _) in found.items()
    } == {
        "student1_101": ("student1", "101", False),
        "student1_102": ("student1", "102", True),
        "student3_103": ("student3", "103", False),
        "anon_aB3xZ": ("anon_aB3xZ", "", True),
        "by email": ("by email", "", False),
    }
    assert found["student1_101"][1] == {
        "hw-1.py": b"latest",
        "figures/cost.pdf": b"plot",
        "helper.py": b"helper",
        "helper-1.py": b"helper",
    }
    others = [found[key][1]["hw-1.py"] for key in ("student1_102", "anon_aB3xZ", "by email")]
    assert others == [b"packed", b"anonymous", b"sent"]


@pytest.mark.parametrize("joint", ["/", "_/", "_"])
def test_a_moodle_download(download, joint):
    found = download(
        {
            f"Student 1_7_assignsubmission_file{joint}hw-1.py": b"code",
            f"Student 1_7_assignsubmission_file{joint}helper-2.py": b"helper",
            f"Student 1_7_assignsubmission_onlinetext{joint}onlinetext.html": b"text",
            f"Participant_8_assignsubmission_file{joint}hw-1.py": b"blind",
        }
    )
    names = [(record.students[0].name, record.moodle_id) for record, _ in found.values()]
    assert names == [("Participant 8", "8"), ("Student 1", "7")]
    expected = {"hw-1.py": b"code", "helper-2.py": b"helper", "onlinetext.html": b"text"}
    assert found["Student 1_7"][1] == expected


def test_dated_names_are_not_one_students_files(download):
    packed = make_zip(io.BytesIO(), {"hw-1.py": ""}).getvalue()
    files = {"hw_2027_10_student1.zip": packed, "hw_2027_11_student2.zip": packed}
    assert download(files).keys() == files.keys()


def test_a_groups_files_stay_together(download):
    files = {f"student{n}_10{n}_50{n}{k}_{k}.py": b"" for n in (1, 2) for k in (1, 2)}
    found = download(files | {"team_12_103_5031_hw-1.py": b"a", "team_12_103_5032_b.py": b"b"})
    assert found.keys() == {"student1_101", "student2_102", "team_12_103"}
    record, graded = found["team_12_103"]
    assert (record.canvas_id, graded) == ("103", {"hw-1.py": b"a", "b.py": b"b"})


@pytest.mark.parametrize(
    ("name", "beside", "read"),
    [
        ("team_10_4051_88213_a.py", "", ("team_10", "4051", "a.py")),
        ("team_10_4051_88213_a.py", "team_9_4052_88200_a.py", ("team_10", "4051", "a.py")),
        ("team_10_LATE_4051_88213_a.py", "", ("team_10", "4051", "a.py")),
        ("team_10_4051_text.html", "owls_4052_88200_a.py", ("team_10", "4051", "text.html")),
        ("team_2027_4051_88213_a.py", "owls_4052_88200_a.py", ("team_2027", "4051", "a.py")),
        ("team_101_4051_88213_a.py", "team_102_4052_88200_a.py", ("team_101", "4051", "a.py")),
        ("one_4051_88213_88201_a.py", "two_4052_88200_a.py", ("one", "4051", "88201_a.py")),
        ("one_4051_88213_2027001_a.py", "two_4052_88200_7_a.py", ("one", "4051", "2027001_a.py")),
        ("one_10_501_2027_a.py", "two_11_502_a.py", ("one", "10", "2027_a.py")),
    ],
)
def test_a_number_that_ends_a_groups_name_or_begins_a_files(name, beside, read):
    found = labels_of([name, beside])[name]
    assert (found.student, found.id, found.file) == read


TIMES = st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1))


@given(st.from_regex(r"[A-Za-z0-9 #_.-]{1,9}_[a-z0-9_.@]{1,9}", fullmatch=True), TIMES, FILES)
def test_any_name_of_blackboards_is_taken_apart(name, time, file):
    found = label(f"{name}_attempt_{time:%Y-%m-%d-%H-%M-%S}_{file}")
    assert found == Label("Blackboard", name, "", file, time=time.replace(microsecond=0))


@given(
    st.from_regex(r"[A-Zé][a-z0-9 .'-]{0,12}[a-z0-9]", fullmatch=True),
    TIMES,
    st.sampled_from([" - %b %-d, %Y %-I%M %p", "- %b %d, %Y %I%M %p", " - %-d %B, %Y %H%M"]),
    FILES | st.just(""),
)
def test_any_name_of_brightspaces_is_taken_apart(name, time, form, file):
    found = label(f"1001-55 - {name}{time:{form}}" + f" - {file}" * bool(file))
    time = time.replace(second=0, microsecond=0)
    assert found == Label("Brightspace", name, "1001", file, time=time)


def test_a_blackboard_download(download):
    first, second = "HW_1_a_b_attempt_2027-03-01-10-00-00", "HW_1_a_b_attempt_2027-03-02-09-00-00"
    found = download(
        {
            f"{first}.txt": "Name: Student Ö (a_b)\r\nAssignment: HW_1\r\n",
            f"{first}_hw-1.py": b"first",
            f"{second}.txt": b"Name: Student \xc3\x96 (a_b)\n",
            f"{second}_hw-1.py": b"second",
            "HW_1_b_attempt_2027-03-01-11-00-00_hw-1.py": b"other",
        }
    )
    assert [
        (r.students[0].name, r.students[0].sid, r.clock_time.day, files["hw-1.py"])
        for r, files in found.values()
    ] == [("Student Ö", "a_b", 2, b"second"), ("b", "b", 1, b"other")]


ZIPPED = make_zip(io.BytesIO(), {"hw-1.py": "zipped"}).getvalue()


@pytest.mark.parametrize("joint", ["/", " - "])
@pytest.mark.parametrize(
    ("first", "second", "graded"),
    [
        ({"hw-1.py": b"old"}, {"HW-1.py": b"new"}, b"new"),
        ({"hw-1.py": b"old"}, {"cost.pdf": b"forgotten"}, b"old"),
        ({"hw-1.py": b"old"}, {"all.zip": ZIPPED}, b"zipped"),
        ({"all.zip": ZIPPED}, {"cost.pdf": b"forgotten"}, b"zipped"),
        ({"all.zip": ZIPPED}, {"all-2.zip": ZIPPED}, b"zipped"),
        ({"all.zip": ZIPPED}, {"hw-1.py": b"new"}, b"new"),
    ],
)
def test_a_brightspace_download(download, joint, first, second, graded):
    attempts = {"900 AM": first, "130 PM": second}
    files = {
        f"1001-55 - Student 1 - Mar 1, 2027 {time}{joint}{name}": data
        for time, own in attempts.items()
        for name, data in own.items()
    }
    [(record, found)] = download(files | {"index.html": ""}).values()
    assert (record.students[0].name, record.clock_time) == (
        "Student 1",
        datetime(2027, 3, 1, 13, 30),
    )
    assert found["hw-1.py"] == graded
    assert ("figures/cost.pdf" in found) == ("cost.pdf" in second)


def rows(data):
    return list(csv.reader(io.StringIO(data.decode(), newline="")))


FIRST = Final("Student 1", "00123", "one@example.edu", "", "", 71.5, "-2 for x < y\nSee me.")
SECOND = Final("=Student 2", "", "", "102", "", 80, "")


def test_canvass_file():
    odd = replace(SECOND, name="Points Possible", total=0)
    assert rows(gradebooks.canvas("Homework, 3", 75, [FIRST, SECOND, odd])) == [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "Homework, 3"],
        ["Points Possible", "", "", "", "", "75"],
        ["Student 1", "", "00123", "one@example.edu", "", "71.5"],
        ["'=Student 2", "102", "", "", "", "80"],
        ["points possible", "102", "", "", "", "0"],
    ]


def test_moodles_file_has_no_row_without_an_email():
    assert rows(gradebooks.moodle("Homework 3", [FIRST, SECOND], notices := [])) == [
        ["Email address", "Homework 3", "Feedback"],
        ["one@example.edu", "71.5", "&#45;2 for x &lt; y<br>See me."],
    ]
    assert notices == ["moodle.csv leaves out students with no email: =Student 2."]


def test_only_a_final_grade_goes_to_a_gradebook():
    def row(number, total):
        return asdict(Final(f"Student {number}", str(number), "", "", "", total, ""))

    finals = gradebooks.finals([row(1, 0), row(2, None), row(3, 5), row(3, 6)], notices := [])
    assert [each.name for each in finals] == ["Student 1"]
    assert "1 of 4 students have no total yet" in notices[0]
    assert "two submissions: Student 3" in notices[1]


HEADER = (
    "Identifier,Full name,Email address,Group,Grade,Maximum Grade,Last modified (grade),"
    "Feedback comments"
)
WORKSHEET = f"""\ufeff{HEADER}
Participant 7,Student 1,one@example.edu,Team 1,,75.00,-,
Participant 8,Student O'2,two@example.edu,Team 1,60.00,75.00,"Monday, 1 March 2027, 9:00 AM",- Good
Participant 9,Student 3,three@example.edu,Team 2,,75.00,-,
"""


def fill_in(tmp_path, grades, text=WORKSHEET):
    (tmp_path / "w.csv").write_bytes(text.encode())
    data = gradebooks.Worksheet(tmp_path / "w.csv", 75).filled_in(grades, notices := [], {})
    return rows(data), notices


@pytest.mark.parametrize(
    "text",
    [
        WORKSHEET,
        WORKSHEET.replace(HEADER, f"Homework 3\n\n{HEADER.upper()}").replace("75.00", '"75,00"'),
        WORKSHEET.replace("\n", ",\r\n"),
        WORKSHEET.replace("75.00", "7.5E+01") + "Total,,,,60,225,,\n",
        WORKSHEET + f"Participant 10,{'long ' * 40_000},,,,75.00,-,\n",
    ],
    ids=["as downloaded", "retitled", "an empty column", "a total", "a long cell"],
)
def test_the_worksheet_is_filled_in(tmp_path, text):
    second = Final("Student O2", "", "", "", "8", 80, "")
    absent = Final("Student 4", "", "", "", "44", 1, "")
    (header, *body), notices = fill_in(tmp_path, [FIRST, second, absent], text)
    assert header == HEADER.replace("m Grade", "m grade").split(",")
    assert [(row[0], row[4], *row[6:]) for row in body] == [
        ("Participant 7", "71.5", "-", "&#45;2 for x &lt; y<br>See me."),
        ("Participant 8", "75", "Monday, 1 March 2027, 9:00 AM", "&#45; Good"),
    ]
    assert "no row for: Student 4" in notices[0]
    assert "the worksheet has 75 for: Student O2" in notices[1]


@pytest.mark.parametrize(
    ("name", "graded"), [("Team 1", ["7", "8"]), ("Participant 9", ["9"]), ("Student 1", [])]
)
def test_a_downloads_number_counts_only_where_it_is_a_participants(tmp_path, name, graded):
    (_, *body), _ = fill_in(tmp_path, [Final(name, "", "", "", "9", 50, "")])
    assert [row[0].split()[1] for row in body] == graded


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("75.00", "100.00", "maximum grade is 100.00, and this assignment is out of 75"),
        ("Identifier", "Identifiant", "no column 'Identifier'"),
        (WORKSHEET, "", "no column 'Identifier'"),
    ],
    ids=["another maximum", "another language", "empty"],
)
def test_a_worksheet_that_does_not_fit_is_refused(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        fill_in(tmp_path, [FIRST], WORKSHEET.replace(old, new))
    assert len(fill_in(tmp_path, [FIRST])[0]) == 2


def test_a_changed_row_is_newer_than_moodles_record_of_the_last_upload(tmp_path):
    worksheet, sent = gradebooks.Worksheet(write(tmp_path, {"w.csv": WORKSHEET}) / "w.csv", 75), {}
    other = Final("Student 3", "", "", "", "9", 60, "")

    def stamps(*grades):
        return [row[6] for row in rows(worksheet.filled_in(grades, [], sent))[1:]]

    assert stamps(FIRST, other) == ["-", "-"]
    assert stamps(other) == ["-"]  # The first has no total for a while.
    changed, same = stamps(replace(FIRST, total=72), other)
    assert datetime.now(timezone.utc) - datetime.fromisoformat(changed) < timedelta(minutes=1)
    assert same == "-"
    assert stamps(replace(FIRST, total=72), other) == [changed, "-"]


@given(st.integers(1, 10**8) | st.integers(1, 10**4), st.sampled_from([" - ", "\n"]))
def test_moodles_rounded_lateness_gives_the_true_days(seconds, joint):
    parts, rest = [], seconds
    for unit, size in {"year": 31536000, "day": 86400, "hour": 3600, "min": 60, "sec": 1}.items():
        count, rest = divmod(rest, size)
        parts += [f"{count} {unit}{'s' * (count > 1)}" * bool(count)] if count or parts else []
    status = joint.join(["Submitted for grading", f"{' '.join(parts[:2])} late", "Graded"])
    found = gradebooks._late_by(status).total_seconds()
    assert seconds % 86400 == 0 or found // 86400 == seconds // 86400
    assert found == seconds if seconds < 3600 else found % 86400
