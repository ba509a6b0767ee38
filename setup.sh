#!/usr/bin/env bash
# Gradescope runs this once, when it builds the autograder's image. Any error stops it.
set -euo pipefail
root=${AUTOGRADER_ROOT:-/autograder}
cd "$root/source"
umask 022 # Student code runs as other users, who must be able to read the libraries.

export DEBIAN_FRONTEND=noninteractive
apt-get update
xargs apt-get install -y --no-install-recommends ca-certificates libseccomp2 python3 python3-venv \
  <packages.txt

# Gradescope's own harness runs on the system's Python, so nothing is installed into that. It only
# runs the installer, from a temporary environment.
installer=$(mktemp -d)
trap 'rm -rf "$installer"' EXIT
python3 -m venv "$installer"
"$installer/bin/python" -m pip install --no-cache-dir -r installer.txt

# `gradepack grade` gets its environment from the same function. An image is built only once,
# so a download is worth trying again, and a cache of downloads would only take up room.
needs_compiler=3
make_environment() {
  UV_HTTP_RETRIES=3 UV_NO_CACHE=1 "$installer/bin/python" -u -m autograder.grading "$root" --install
}
make_environment || {
  [ $? -eq "$needs_compiler" ]
  echo "A package has no wheel, so it is built again with a compiler."
  apt-get install -y --no-install-recommends build-essential python3-dev
  make_environment
}

python=$(readlink "$root/venv")/bin/python
"$python" -m compileall -q autograder

# Grading the solution proves the image, and fills the caches somewhere that outlasts /tmp.
XDG_CACHE_HOME=$root/cache "$python" -m autograder.grading "$root" --prove
