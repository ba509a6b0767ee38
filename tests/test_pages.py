"""The pages, and the headlines that they share with the terminal."""

import html
import os
import re
import shutil
import subprocess

import pytest
from test_classroom import FILES, MARKUP, RIGHT, TESTS, grade_all

from support import LOOSE, write


@pytest.fixture
def export(course, tmp_path):
    course.add(RIGHT, TESTS)
    return write(tmp_path / "assignment_9_export", FILES)


def test_the_student_view_holds_nothing_hidden(course, export, tmp_path):
    pages = {}
    for view in ("--student-view", "--only=*"):
        output = course.run(
            "grade", "a", export / "submission_2", "--html", tmp_path / "p.html", view, *LOOSE
        )
        pages[view] = output + (tmp_path / "p.html").read_text()
    for text in ("Large numbers", "4321", "0 / 5", "return x * x"):
        assert text in pages["--only=*"]
        assert text not in pages["--student-view"]
    assert "That squares it." in pages["--student-view"]


def test_a_terminal_that_cannot_show_a_students_text(course, export, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "学" in course.grade("def double(x): raise ValueError('学')").text


def test_markup_stays_text_in_a_browser(course, export, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("Chromium is not installed")
    grade_all(course, export)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (
        os.geteuid() == 0
    )
    for page in ("index.html", "submissions/submission_2/report.html"):
        run = [
            browser,
            *flags.split(),
            f"--user-data-dir={tmp_path}/profile",
            (course.root / "out" / page).as_uri(),
        ]
        dom = subprocess.run(run, capture_output=True, text=True, check=True, timeout=120).stdout
        assert html.escape(MARKUP, quote=False) in dom
        assert not re.search("<script|<img src|<title>broken", dom)
