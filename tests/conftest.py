import os
import shutil
import signal
import subprocess
import tempfile

import pytest
from hypothesis import settings
from uv import find_uv_bin

import warm
from browser import browser  # noqa: F401  This is a fixture.
from modes import mode, top  # noqa: F401  These are fixtures.
from package_support import offline, publish, wheels  # noqa: F401  These are fixtures.
from support import PROJECT, Course, gradepack

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=150, database=None
)
settings.load_profile("seeded")
# A shell has its background jobs ignore Ctrl-C, and commands that tests stop would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Most tests in these files take seconds: they build, install, start a browser or wait for a limit.
SLOW = (
    "accidents audit blame build check_cells data documents environment hw03 import "
    "import_masters in_worker install lab library_objects notebook_habits notebook_places "
    "ordinary_python pandas_assignment pinning progress released_zips routing suites time "
    "helpers_in_a_worker hidden_inputs like_pytest tripwires as_in_jupyter lab_examples "
    "class_runs classroom docs follow_through handles object_styles pages_in_a_browser "
    "shared_workers"
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") in SLOW.split() or "dist" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that parallel test processes have in common."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def private_cache(shared):
    """Builds start afresh in each run, but packages and environments are kept between runs."""
    uv_cache = subprocess.check_output([find_uv_bin(), "cache", "dir"], text=True).strip()
    os.environ["UV_CACHE_DIR"] = uv_cache
    os.environ["UV_PYTHON_DOWNLOADS"] = "never"
    # Student code runs as other users, who cannot enter pytest's own temporary folders.
    environments = f"{tempfile.gettempdir()}/gradepack-test-environments-{os.geteuid()}"
    os.environ.setdefault("GRADEPACK_ENVIRONMENTS", environments)
    os.environ["XDG_CACHE_HOME"] = str(shared / "cache")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    warm.remember_variables()


@pytest.fixture
def course(tmp_path):
    return Course(tmp_path / "course")


@pytest.fixture(scope="session")
def dist(shared):
    """Both assignments, built once with all their examples."""
    import fcntl

    with (shared / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        gradepack("build", "--out", shared / "dist", cwd=PROJECT)
    return shared / "dist"


@pytest.fixture
def work(tmp_path):
    """A correct HW03 submission to edit."""
    ignore = shutil.ignore_patterns("examples", "__pycache__")
    return shutil.copytree(PROJECT / "solution/hw03", tmp_path / "work", ignore=ignore)
