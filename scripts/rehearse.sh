#!/usr/bin/env bash
# Rehearse Gradescope in a clean root: its image build, then one run for each submission.
#
# Usage, as root: scripts/rehearse.sh AUTOGRADER_ZIP SUBMISSION_FOLDER...
# SUITE and MIRROR go to debootstrap. For Gradescope's own system, set SUITE=jammy and MIRROR to an
# Ubuntu archive. The host's package sources and certificates are used inside the root.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2,6s/^# \?//p' "$0" >&2; exit 2; }

# In a mount namespace of its own, nothing that this mounts can outlive it.
if [ -z "${ROOT:-}" ] || [ "${REHEARSING:-}" != "$ROOT" ]; then
  ROOT=$(mktemp -d)
  trap 'rm -rf --one-file-system "$ROOT"' EXIT
  ROOT=$ROOT REHEARSING=$ROOT unshare --mount bash "$0" "$@"
  exit
fi

chmod 755 "$ROOT"
debootstrap --variant=minbase --include=ca-certificates "${SUITE:-bookworm}" "$ROOT" ${MIRROR:+"$MIRROR"} >/dev/null
for file in /etc/hosts /etc/resolv.conf /etc/pip.conf; do
  [ ! -e "$file" ] || cp -L "$file" "$ROOT$file"
done
cp -L /etc/ssl/certs/ca-certificates.crt "$ROOT/etc/host-certificates.crt"
mount -t proc proc "$ROOT/proc"
inside() {
  env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 PIP_CERT=/etc/host-certificates.crt \
    chroot "$ROOT" "$@"
}

top=$ROOT/autograder
python3 -m zipfile -e "$1" "$top/source"
install -m 755 "$top/source/run_autograder" "$top/run_autograder"
inside bash /autograder/source/setup.sh | tail -n 1
find "$ROOT/tmp" "$ROOT/var/tmp" -mindepth 1 -delete

for submission in "${@:2}"; do
  rm -rf "$top/submission" "$top/results"
  mkdir "$top/results"
  cp -r --no-preserve=mode "$submission" "$top/submission"
  echo '{"created_at": "2027-01-01T12:00:00.000000-05:00", "users": []}' >"$top/submission_metadata.json"
  echo "== $submission"
  time inside sh -c 'cd /autograder && ./run_autograder >results/stdout 2>&1'
  cat "$top/results/stdout"
  python3 -c 'import json, sys; r = json.load(sys.stdin); print("score", r["score"], r["output"])' \
    <"$top/results/results.json"
done
