"""The lab's verdicts and hints, on more submissions than its own folder has to teach by."""

from pathlib import Path

import pytest

from autograder.builder import examples
from autograder.builder.course import Source
from autograder.builder.examples import Edit, Example
from autograder.builder.zips import staged_bundle
from autograder.grading.environment import provide
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents

from support import PROJECT

EXAMPLES = {name.rpartition(" ")[2]: e for name, e in examples.load(Path(__file__).parent).items()}
TEST_ERROR = "np.mean((model.predict(phi_test) - y_test) ** 2)"
TRAIN_ERROR = "np.mean((model.predict(phi_train) - y_train) ** 2)"
BOTH_ERRORS = f"{TRAIN_ERROR})\n        test_errors.append({TEST_ERROR}"


def errors_as(formula):
    train, test = (formula.replace("SET", name) for name in ("train", "test"))
    return BOTH_ERRORS, f"{train})\n        test_errors.append({test}"


# For each answer: a slip in it, and the words that name the cause.
SLIPS = [
    [
        ("[[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]]", "[[1, 1, 1], [0, 1, 2]]", "the transpose. Each"),
        ("[[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]]", "[[0], [1], [2]]", "ones is missing"),
        ("np.array([[3.0, 3.0], [3.0, 5.0]])", "X_ex1 @ X_ex1.T", "goes on the left"),
        ("[1.5, 0.5]", "[0.5, 1.5]", "The intercept comes first"),
    ],
    [
        ("w, float(y_mean - x_mean @ w)", "y_mean - x_mean @ w, w", "slopes come first"),
        ("y_mean - x_mean @ w", "y_mean + x_mean @ w", "wrong sign"),
        (" + alpha * np.eye(X.shape[1])", "", "alpha has no effect"),
        ("X.mean(axis=0), y", "np.full(X.shape[1], X.mean()), y", "Give mean an axis"),
    ],
    [
        ("alpha * np.eye(A.shape[1])", "alpha", "on the diagonal"),
        ("float(np.linalg.cond(", "float(1 / np.linalg.cond(", "upside down"),
        ("A.T @ A + alpha * np.eye(A.shape[1])", "A @ A.T + alpha * np.eye(len(A))", "pose first"),
        ("return float(np.lin", "A = np.c_[np.ones(len(A)), A]; return float(np.lin", "another."),
    ],
    [
        (*errors_as("model.score(phi_SET, y_SET)"), "values of R²"),
        (*errors_as("np.mean(abs(model.predict(phi_SET) - y_SET))"), "mean absolute"),
        (*errors_as("np.mean((model.predict(phi_SET) - y_SET[:, None]) ** 2)"), "Keep y 1-D"),
        ("np.argmin(test_mse))]", "np.argmin(train_mse))]", "least training error"),
    ],
    [
        ("return 2 / np", "return 1 / np", "half of the rate"),
        ("2 / len(X) * design", "1 / len(X) * design", "twice the rate"),
        ("2 / len(X) * design", "design", "missing its factor"),
        ("design).max()", "design).min()", "smallest eigenvalue"),
    ],
    [
        ('solver="gd", lr=lr).fit', ").fit", "the exact fit"),
        (", lr=lr).fit", ").fit", "lr has no effect"),
        ("model.score(scaled, y)", "model.score(X, y)", "raw features"),
        (
            "scaled = standardize(X)[0]",
            "scaled, y = standardize(X)[0], (y - y.mean()) / y.std()",
            "y was",
        ),
    ],
]


@pytest.fixture(scope="module")
def grader():
    bundle = staged_bundle(Source(PROJECT, "regression_lab"), print)
    with Parents(bundle, provide(bundle, print)) as parents:
        yield Grader(parents, trusted=True)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_graded_as_it_says(grader, name, tmp_path):
    EXAMPLES[name].make(grader.bundle.solution, tmp_path / "work")
    assert EXAMPLES[name].surprises(grader.grade(tmp_path / "work")) == []


@pytest.mark.parametrize("slips", list(zip(*SLIPS, strict=True)), ids=range(4))
def test_a_common_slip_is_named(grader, slips, tmp_path):
    example = Example(edits=[Edit("exercises.ipynb", old, new) for old, new, _ in slips])
    example.make(grader.bundle.solution, tmp_path / "work")
    feedback = "\n".join(grader.grade(tmp_path / "work").messages())
    assert [says for *_, says in slips if says not in feedback] == []
