# shellcheck shell=bash
# Shared by the images that add packages to the Debian image. The packages are only unpacked, which
# is quick and needs no root. The script lists them in `packages`, and defines
# `configure BASE ROOT`, which does as much of their own scripts as their programs need.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

packages=()
base=$(scripts/debian-image)

# download BASE FOLDER: fetches the packages that BASE lacks, and changes nothing of the host's apt.
download() {
    local apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none
        -o Dir::State="$1/var/lib/apt" -o Dir::State::Status="$1/var/lib/dpkg/status"
        -o Dir::Cache="$2" -o Dir::Etc::SourceList="$1/etc/apt/sources.list"
        -o Dir::Etc::SourceParts=/dev/null -o Dir::Etc::Preferences=/dev/null
        -o Dir::Etc::PreferencesParts=/dev/null
        -o Dir::Etc::TrustedParts="$1/etc/apt/trusted.gpg.d" -o Debug::NoLocking=true)
    mkdir -p "$2/archives/partial" "$1/var/lib/apt/lists/partial"
    # The host's hooks are for the host's packages.
    printf '#clear %s;\n' APT::Update::{Pre-Invoke,Post-Invoke,Post-Invoke-Success} > "$2/apt.conf"
    "${apt[@]}" --config-file "$2/apt.conf" update
    "${apt[@]}" install --download-only --no-install-recommends "${packages[@]}"
}

# compile_python BASE ROOT FOLDER...: compiles with the image's Python, since the host's may differ.
compile_python() {
    local libraries=$1/usr/lib/x86_64-linux-gnu
    "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$1/usr/bin/python3.11" -I \
        -m compileall -q -s "$2" -p / "${@:3}"
}

build() {
    say "Adding ${packages[*]} to the Debian image, once."
    local package
    umask 022
    mkdir -p "$1"/{base,root/usr/{bin,sbin,lib}}
    tar --extract --file "$base" --directory "$1/base" --exclude './dev/*' --exclude ./usr/share
    download "$1/base" "$1/apt"
    ln -s usr/{bin,sbin,lib} "$1/root"
    for package in "$1"/apt/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" |
            tar --extract --keep-directory-symlink --directory "$1/root" --exclude ./usr/share/doc \
                --exclude ./usr/share/locale --exclude ./usr/share/man
    done
    configure "$1/base" "$1/root"
    cp "$base" "$1/root.tar"
    tar --append --file "$1/root.tar" --owner 0 --group 0 --numeric-owner --directory "$1/root" .
    rm -rf --one-file-system "$1"/{apt,base,root}
}

# print_image NAME [RECIPE]: RECIPE is whatever else `configure` depends on.
print_image() {
    local recipe folder
    recipe="${base#"$cache"} ${packages[*]} ${2:-} $(declare -f download compile_python configure build)"
    folder=$(set -e; cached "$1" "$recipe" build)
    echo "$folder/root.tar"
}
