from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from autograder.model import policy
from autograder.model.config import Cap, Config, Late

from support import gradescope, linux_only, run_autograder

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
    config = "[late]\npercent_per_day = 25\n[cap]\nper_day = 1"
    autograder = course.add("x = 1", "@weight(4)\ndef test_a(): assert student.x", config).build()
    first = run_autograder(
        gradescope(tmp_path / "1", autograder, {"student.py": "x = 1"}, metadata(2))
    )
    assert (first["score"], "25%" in first["output"]) == (3, True)
    again = metadata(3, [(2, {"score": 3, "results": first})])
    second = run_autograder(gradescope(tmp_path / "2", autograder, {"student.py": "x = 0"}, again))
    assert (second["score"], second["tests"]) == (3, first["tests"])
    assert "was not graded" in second["output"]
