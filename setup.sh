#!/usr/bin/env bash
# Gradescope runs this once, when it builds the autograder's image.
set -euo pipefail
root=${AUTOGRADER_ROOT:-/autograder}
cd "$root/source"
umask 022 # Student code runs as other users, who must be able to read the libraries.

export DEBIAN_FRONTEND=noninteractive
apt-get update
xargs apt-get install -y --no-install-recommends python3 python3-venv libseccomp2 <packages.txt

# Gradescope's own harness runs on the system's Python, so leave that alone.
python3 -m venv "$root/venv"
"$root/venv/bin/python" -m pip install --no-cache-dir -r requirements.txt
"$root/venv/bin/python" -m compileall -q autograder

# Grading the solution proves the image, and fills the caches somewhere that outlasts /tmp.
XDG_CACHE_HOME="$root/venv/cache" "$root/venv/bin/python" -m autograder.grading "$root" --prove
