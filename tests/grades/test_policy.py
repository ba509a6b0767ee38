import subprocess
import sys
from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from autograder.model import policy
from autograder.model.config import Cap, Config, Late

from support import environment, gradescope, linux_only, run_autograder

DUE = datetime.fromisoformat("2027-03-01T23:59:00-05:00")
SPEC = Config("T", ["a.py"], late=Late(10, grace_minutes=15, max_percent=30), cap=Cap(2))
RESULTS = {"score": 50, "output": "", "tests": [], "extra_data": {"grader_fault": False}}


def at(hours):
    return (DUE + timedelta(hours=hours)).isoformat()


def metadata(hours, earlier=(), **more):
    previous = [{"submission_time": at(h), "score": "7.0", **extra} for h, extra in earlier]
    return {
        "created_at": at(hours),
        "assignment": {"due_date": at(0)},
        "previous_submissions": previous,
        **more,
    }


@pytest.mark.parametrize(
    ("hours", "score"), [(-1, 50), (0.25, 50), (0.26, 45), (24, 45), (24.1, 40), (500, 35)]
)
def test_the_late_penalty(hours, score):
    results = policy.apply(SPEC, policy.from_metadata(metadata(hours)), RESULTS)
    assert (results["score"], "Late penalty" in results["output"]) == (score, score < 50)


def test_a_students_own_due_date_comes_first_and_the_configs_last():
    users = [{"assignment": {"due_date": at(0)}}, {"assignment": {"due_date": at(48)}}]
    assert (
        policy.apply(SPEC, policy.from_metadata(metadata(30, users=users)), RESULTS)["score"] == 50
    )
    attempt = policy.from_metadata(metadata(30, assignment=None))
    assert policy.apply(replace(SPEC, due=DUE), attempt, RESULTS)["score"] == 40


@pytest.mark.parametrize(
    ("due", "time", "extension", "days", "without_a_zone"),
    [
        ("11-06T20:00-04:00", "11-07T19:30-05:00", 0, 1, 2),
        ("11-06T17:00-07:00", "11-08T01:01+00:00", 0, 2, 2),
        ("03-13T20:00-05:00", "03-14T20:30-04:00", 0, 2, 1),
        ("11-06T20:00-04:00", "11-07T19:30-05:00", 1, 0, 1),
        ("11-07T01:30-04:00", "11-07T01:10-05:00", 0, 1, 1),
        ("11-07T01:30-05:00", "11-07T01:50-04:00", 0, 0, 0),
    ],
)
def test_a_late_day_is_a_calendar_day(due, time, extension, days, without_a_zone):
    due, time = (datetime.fromisoformat(f"2027-{each}") for each in (due, time))
    attempt = policy.Attempt(time, due, [], timedelta(days=extension))
    assert policy.lateness(replace(SPEC, timezone="America/New_York"), attempt)[0] == days
    assert policy.lateness(SPEC, attempt)[0] == without_a_zone


def test_the_zone_needs_no_data_of_the_systems():
    code = (
        "from autograder.model.config import Config; from datetime import datetime\n"
        "print(datetime(2027, 7, 1, tzinfo=Config('T', ['a'], timezone='Europe/Rome').zone))"
    )
    run = [sys.executable, "-c", code]
    assert b"+02:00" in subprocess.check_output(run, env=environment(PYTHONTZPATH=""))


@pytest.mark.parametrize(
    ("own", "extends", "score"), [(0, False, 40), (0, True, 45), (48, True, 50)]
)
def test_a_due_date_that_was_moved(own, extends, score):
    spec = replace(SPEC, due=DUE + timedelta(hours=24), late=Late(10, extend_to_due=extends))
    attempt = policy.from_metadata(metadata(30, assignment={"due_date": at(own)}))
    assert policy.apply(spec, attempt, RESULTS)["score"] == score


def test_policy_is_off_by_default():
    attempt, spec = (
        policy.from_metadata(metadata(99, [(98, {})] * 9)),
        Config("T", ["a.py"], due=DUE),
    )
    assert (policy.capped(spec, attempt), policy.apply(spec, attempt, RESULTS)["score"]) == (
        None,
        50,
    )


FAULT = {"results": {"extra_data": {"grader_fault": True}}}


@pytest.mark.parametrize(
    ("earlier", "capped"),
    [
        ([(-2, {})], False),
        ([(-1, {}), (-2, {})], True),
        ([(-25, {}), (-1, {})], False),
        ([(-2, {"autograder_error": True}), (-1, {})], False),
        ([(-2, {}), (-1, FAULT)], False),
        ([(-26, {}), (-25, {}), (-3, {}), (-2.5, {})], False),  # The last two were capped.
        ([(-1, {}), (1, {}), (2, {})], False),  # A regrade can see later submissions.
    ],
)
def test_the_cap(earlier, capped):
    assert bool(policy.capped(SPEC, policy.from_metadata(metadata(0, earlier)))) == capped


def test_a_fault_is_remembered_after_gradescope_drops_its_results():
    second = policy.apply(SPEC, policy.from_metadata(metadata(-1, [(-2, FAULT)])), RESULTS)
    assert not policy.capped(
        SPEC, policy.from_metadata(metadata(0, [(-2, {}), (-1, {"results": second})]))
    )


def test_a_capped_submission_keeps_the_last_graded_score_and_hides_it():
    earlier = [(-3, {}), (-2, {"score": 9}), (-1, {"score": 0, **FAULT})]
    results = policy.capped(SPEC, policy.from_metadata(metadata(0, earlier)))
    assert (results["score"], results["tests"][0]["visibility"]) == (9, "after_published")
    assert "Submit again from 2027-03-02 20:59 -0500" in results["output"]


def extended(days, *arguments):
    return replace(policy.from_metadata(metadata(*arguments)), extension=timedelta(days=days))


@pytest.mark.parametrize(("days", "score"), [(0, 40), (0.5, 45), (1.25, 50)])
def test_an_extension_moves_the_due_date_but_not_the_record_of_it(days, score):
    results = policy.apply(SPEC, extended(days, 30), RESULTS)
    assert (results["score"], results["extra_data"]["due"]) == (score, at(0))


@pytest.mark.parametrize(("days", "score"), [(0, 8), (1, 9), (2, 10)])
def test_an_extension_lifts_the_penalty_from_a_score_that_stands(days, score):
    attempt = extended(days, 32, [(30, {}), (31, {"score": 8})])
    assert policy.capped(SPEC, attempt)["score"] == score


@linux_only
def test_on_gradescope(course, tmp_path):
    config = "timezone = 'Asia/Tokyo'\n[late]\npercent_per_day = 25\n[cap]\nper_day = 1"
    autograder = course.add("x = 1", "@weight(4)\ndef test_a(): assert student.x", config).build()
    first = run_autograder(
        gradescope(tmp_path / "1", autograder, {"student.py": "x = 1"}, metadata(2))
    )
    assert (first["score"], "25%" in first["output"]) == (3, True)
    assert "due at 2027-03-02 13:59 +0900" in first["output"]
    again = metadata(3, [(2, {"score": 3, "results": first})])
    second = run_autograder(gradescope(tmp_path / "2", autograder, {"student.py": "x = 0"}, again))
    assert (second["score"], second["tests"]) == (3, first["tests"])
    assert "was not graded" in second["output"]
