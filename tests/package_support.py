"""Small packages of the tests' own, which are installed from a folder with uv kept offline."""

import json
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from autograder.grading import environment, store
from autograder.model.versions import dotted

from support import PROJECT, make_zip, write

OURS = dotted(sys.version_info[:3])
SOLUTION = "def f():\n    # BEGIN SOLUTION\n    return 1\n    # END SOLUTION\n"
SYSCONFIG = """# system configuration generated and used by the sysconfig module
build_time_vars = {"CC": "cc"}
"""
TEST = "@weight(1)\ndef test_f(): assert student.f() == 1"


def wheel(folder, name, version, metadata="", code=""):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"VERSION = {version!r}\n{code}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    return make_zip(folder / f"{name}-{version}-py3-none-any.whl", files)


def sdist(folder, name, before_building=""):
    """A release without a wheel, whose build needs no other package."""
    source = folder.parent / f"{name}-1.0"
    backend = f"""
        import os, shutil, time
        def build_wheel(folder, *_, **__):
            {before_building}
            return os.path.basename(shutil.copy("{name}-1.0-py3-none-any.whl", folder))
    """
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    description = f"Metadata-Version: 2.2\nName: {name}\nVersion: 1.0\n"
    write(source, {"backend.py": backend, "pyproject.toml": project, "PKG-INFO": description})
    wheel(source, name, "1.0")
    with tarfile.open(folder / f"{source.name}.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    return Path(archive.name)


def output_of(python, code):
    return subprocess.check_output([python, "-I", "-c", code], text=True).strip()


def members(autograder):
    with zipfile.ZipFile(autograder) as archive:
        return json.loads(archive.read("bundle.json")), archive.read("requirements.txt").decode()


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    (tmp_path / "wheels").mkdir()
    return tmp_path / "wheels"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Lists a release in an index that uv tries first, so it asks no other for that package."""
    monkeypatch.setenv("UV_INDEX", (tmp_path / "index").as_uri())

    def add(release):
        page = tmp_path / "index" / release.name.partition("-")[0].replace("_", "-") / "index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        with page.open("a") as file:
            file.write(f'<a href="{release.as_uri()}">{release.name}</a>\n')

    return add


@pytest.fixture
def offline(wheels, tmp_path, monkeypatch):
    """An empty store, and no packages but those in the folder, which starts with tiny 1.0."""
    monkeypatch.setenv(store.VARIABLE, str(tmp_path / "store"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_FIND_LINKS", str(wheels))
    monkeypatch.setenv("UV_OFFLINE", "1")
    wheel(wheels, "tiny", "1.0")
    return wheels


def provide(*packages, version=OURS):
    """The interpreter, and all that was said."""
    said = []
    python = environment.with_packages(version, packages or ["tiny==1.0"], said.append)
    return python, "\n".join(said)


def start_providing(*packages, **options):
    code = "import sys; from autograder.grading.environment import with_packages\n"
    code += "print(with_packages(sys.argv[1], sys.argv[2:], print))"
    command = [sys.executable, "-u", "-c", code, OURS, *packages]
    return subprocess.Popen(command, cwd=PROJECT, stdout=subprocess.PIPE, text=True, **options)
