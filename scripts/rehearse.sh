#!/usr/bin/env bash
# Rehearse Gradescope in a clean root: its image build, then one run for each submission. Both get
# the system calls of Linux 4.14, so no Landlock, and only Docker's default capabilities.
#
# Usage, as root: scripts/rehearse.sh AUTOGRADER_ZIP SUBMISSION_FOLDER...
# SUITE and MIRROR go to debootstrap. For Gradescope's own system, set SUITE=jammy and MIRROR to an
# Ubuntu archive. The host's certificates and its settings for package indexes are used inside.
# Where Python cannot be downloaded, PYTHON_PREFIX names an installation to copy in.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2,8s/^# \?//p' "$0" >&2; exit 2; }
[ "$(id -u)" -eq 0 ] || { echo "rehearse.sh: run this as root" >&2; exit 2; }
command -v debootstrap >/dev/null || { echo "rehearse.sh: install debootstrap" >&2; exit 2; }
ls -d -- "$@" >/dev/null # A mistyped path should not cost the whole image build.

# In namespaces of its own, nothing that this mounts or starts can outlive it.
if [ $$ -ne 1 ] || [ -z "${REHEARSAL_ROOT:-}" ]; then
  root=$(mktemp -d)
  trap 'rm -rf --one-file-system "$root"' EXIT
  REHEARSAL_ROOT=$root unshare --mount --pid --kill-child --mount-proc bash "$0" "$@"
  exit
fi
root=$REHEARSAL_ROOT
top=$root/autograder

DOCKER_CAPABILITIES=-all,+audit_write,+chown,+dac_override,+fowner,+fsetid,+kill,+mknod
DOCKER_CAPABILITIES+=,+net_bind_service,+net_raw,+setfcap,+setgid,+setpcap,+setuid,+sys_chroot

# A program that runs its arguments under a seccomp filter that answers ENOSYS to every call
# newer than Linux 4.14: io_pgetevents, rseq, and all from number 424 upward.
OLD_KERNEL='
import ctypes, errno, os, platform, struct, sys

io_pgetevents, rseq = {"x86_64": (333, 334), "aarch64": (292, 293)}[platform.machine()]
LOAD, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
ALLOW, FAIL_WITH = 0x7FFF0000, 0x50000
PR_SET_SECCOMP, MODE_FILTER = 22, 2
# Each step has an operation, how many steps to skip if true and if false, and an operand.
steps = [
    (LOAD, 0, 0, 0),
    (IF_EQUAL, 3, 0, io_pgetevents),
    (IF_EQUAL, 2, 0, rseq),
    (IF_AT_LEAST, 1, 0, 424),
    (RETURN, 0, 0, ALLOW),
    (RETURN, 0, 0, FAIL_WITH | errno.ENOSYS),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))
if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_SECCOMP, ctypes.c_ulong(MODE_FILTER), program):
    sys.exit(f"rehearse.sh: cannot load the filter: {os.strerror(ctypes.get_errno())}")
os.execvp(sys.argv[1], sys.argv[1:])
'

make_root() {
  chmod 755 "$root"
  debootstrap --variant=minbase --include=ca-certificates "${SUITE:-bookworm}" "$root" \
    ${MIRROR:+"$MIRROR"} >/dev/null
  for file in /etc/hosts /etc/resolv.conf /etc/pip.conf /etc/uv/uv.toml; do
    [ ! -e "$file" ] || install -D -m 644 "$file" "$root$file"
  done
  cp -L /etc/ssl/certs/ca-certificates.crt "$root/etc/host-certificates.crt"
  [ -z "${PYTHON_PREFIX:-}" ] || cp -a "$PYTHON_PREFIX/." "$root/opt/python"
  mount -t proc proc "$root/proc"
  mount -t sysfs -o ro sysfs "$root/sys"
  mount -t tmpfs -o size=64m,nosuid,nodev,noexec shm "$root/dev/shm"
}

in_container() {
  local variables=(
    PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/python/bin HOME=/root LANG=C.UTF-8
    PIP_CERT=/etc/host-certificates.crt SSL_CERT_FILE=/etc/host-certificates.crt
  )
  for name in PIP_INDEX_URL UV_DEFAULT_INDEX UV_PYTHON_DOWNLOADS UV_PYTHON_INSTALL_MIRROR; do
    [ -z "${!name:-}" ] || variables+=("$name=${!name}")
  done
  python3 -c "$OLD_KERNEL" setpriv --bounding-set="$DOCKER_CAPABILITIES" --inh-caps=-all \
    chroot "$root" env -i "${variables[@]}" "$@"
}

build_image() {
  python3 -m zipfile -e "$1" "$top/source"
  install -m 755 "$top/source/run_autograder" "$top/run_autograder"
  if ! in_container bash /autograder/source/setup.sh >"$root/setup.log" 2>&1; then
    tail -n 40 "$root/setup.log" >&2
    return 1
  fi
  grep -E '^(Python|Making|The solution) ' "$root/setup.log"
  find "$root/tmp" "$root/var/tmp" -mindepth 1 -delete
}

grade() {
  rm -rf "$top/submission" "$top/results"
  mkdir "$top/results"
  cp -r --no-preserve=mode "$1" "$top/submission"
  echo '{"created_at": "2027-01-01T12:00:00.000000-05:00", "users": []}' \
    >"$top/submission_metadata.json"
  echo "== $1"
  # Gradescope reads the results whatever the exit status is.
  time in_container sh -c 'cd /autograder && ./run_autograder >results/stdout 2>&1 || echo "status $?"'
  cat "$top/results/stdout"
  python3 -c 'import json, sys; r = json.load(sys.stdin); print("score", r["score"], r["output"])' \
    <"$top/results/results.json"
}

make_root
build_image "$1"
for submission in "${@:2}"; do
  grade "$submission"
done
