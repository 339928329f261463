# shellcheck shell=bash
# Opens every job. A job works in an empty folder, and either says what went wrong or is silent.
set -eEuo pipefail
trap 'echo "${0##*/}:$LINENO: $BASH_COMMAND: status $?" >&2' ERR

jobs=$(dirname "$(realpath "$0")")
export sources=$jobs/sources
HOME=$(mktemp --directory)
cd "$HOME"

fail() { echo "${0##*/}:${BASH_LINENO[-2]}: $*" >&2; exit 1; }

# same ACTUAL EXPECTED
same() { [ "$1" = "$2" ] || fail "got '$1', not '$2'"; }

# holds FILE PATTERN
holds() { grep -qE -- "$2" "$1" || fail "no '$2' in: $(tail -n 20 "$1")"; }

# quietly COMMAND...: keeps its output in `log`, and shows that only if it fails.
quietly() { "$@" > log 2>&1 || fail "$* gave status $?: $(tail -n 20 log)"; }

# eventually COMMAND...: the runner's time limit ends a wait in vain.
eventually() { until "$@"; do sleep 0.1; done; }
