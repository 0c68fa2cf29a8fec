# shellcheck shell=bash
# Sourced first by every script.

set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

# Debian keeps pgbouncer, haproxy and runuser where an ordinary user's PATH does not look.
PATH=$PATH:/usr/sbin:/sbin

step() { printf '==> %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^$/s/^# \?//p' "$0"; }

exit_if_help() {
  if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    usage
    exit
  fi
}

# configure PRESET [CMAKE_OPTION...]
configure() { cmake -S "$root" --log-level=WARNING --preset "$@" >/dev/null; }

# build PRESET TARGET...
build() {
  step "Building ${*:2} ($1)"
  (cd "$root" && cmake --build --preset "$1" --target "${@:2}")
}

# Prints the bin folder of the newest PostgreSQL server that Debian's packages have installed.
debian_server() {
  dirname "$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort --version-sort | tail -n 1)"
}

# run_with_harness MODULE [ARGUMENT...]
# Builds the binary unless one is named, and becomes that module of integration/.
run_with_harness() {
  if [[ -z ${PGTETHER_TEST_BINARY:-} ]]; then
    configure release
    build release pgtether >&2
  fi
  export PGTETHER_TEST_BINARY=${PGTETHER_TEST_BINARY:-$root/build/release/pgtether}
  export PGTETHER_TEST_SERVERS=${PGTETHER_TEST_SERVERS:-$(debian_server)}
  PYTHONPATH=$root/integration exec /usr/bin/python3 -P -m "$@"
}
