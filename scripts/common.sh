# shellcheck shell=bash
# Shared by the scripts, which all work from the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/bulkhead
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin:/sbin

say() { echo "==> $*" >&2; }
die() { echo "error: $*" >&2; exit 1; }
have() { command -v "$1" > /dev/null; }
is_root() { [ "$(id -u)" = 0 ]; }

has_node_target() { [ -d "$(rustc --print sysroot)/lib/rustlib/x86_64-unknown-none" ]; }

# lock NAME: keeps other checkouts from building the same thing until this shell ends.
lock() {
    mkdir -p "$cache"
    exec 9> "$cache/$1.lock"
    flock 9
}

# cached NAME RECIPE BUILD: prints the path of a cached folder, which `BUILD FOLDER` fills if this
# recipe has not been built yet. It gets its name only once whole, so a killed build leaves nothing
# that a later one would trust.
cached() {
    local folder partial=$cache/$1.partial
    folder=$cache/$1-$(sha256sum <<< "$2" | cut -c 1-12)
    lock "$1"
    if [ ! -d "$folder" ]; then
        rm -rf --one-file-system "$partial"
        mkdir "$partial"
        "$3" "$partial" >&2 9>&-
        mv "$partial" "$folder"
    fi
    echo "$folder"
}
