# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Part of provide-kernel: downloads and unpacks packages of any Debian suite, from the mirror that the host uses.
# The lists are our own, so this needs no privileges and leaves the host's apt as it is. apt checks their signatures.

keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# mirror_of SUITE: by what the host's lists say of themselves, or before it has any, by the name in its sources.
mirror_of() {
    # shellcheck disable=SC2016
    local targets=(apt-get indextargets --format '$(REPO_URI)')
    {
        "${targets[@]}" 'Origin: Debian' "Codename: $1"
        "${targets[@]}" --no-release-info 'Component: main' "Release: $1"
    } | sed -n '1s|/$||p'
}

# Another system's apt knows neither Debian's mirror nor its keys.
sources_of() {
    local suite=$1 kind=deb mirror security=
    if [ -n "$host_suite" ]; then
        mirror=$(mirror_of "$host_suite")
        security=$(mirror_of "$host_suite-security")
        [ -n "$mirror" ] || die "apt has no source for Debian's $host_suite suite"
    else
        "$root/scripts/install-packages" foreign || die "they fetch Debian's kernel; the kernel 'host' needs none"
        [ -s "$keyring" ] || die "$keyring is missing: install debian-archive-keyring, or on Fedora debian-keyring"
        kind="deb [signed-by=$keyring]" mirror=${SOFTHCA_MIRROR:-http://deb.debian.org/debian}
    fi
    echo "$kind $mirror $suite main"
    [ "$suite" = testing ] || echo "$kind ${security:-$mirror-security} $suite-security main"
    [ "$suite" != trixie ] || echo "$kind $mirror $suite-backports main"
}

# use_suite SUITE [ARCHITECTURE]: the functions below then work on that suite, as if nothing were installed.
use_suite() {
    local architecture=${2-amd64} state
    state=$cache/apt/$1-$architecture
    mkdir -p "$state/lists/partial"
    touch "$state/status"
    sources_of "$1" >"$state/sources.list"
    apt_options=(-o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
        -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=/dev/null -o Dir::Etc::Preferences=/dev/null
        -o Dir::Etc::PreferencesParts=/dev/null -o APT::Default-Release= -o Dir::State="$state"
        -o Dir::State::status="$state/status" -o Dir::Cache="$state" -o Dir::Cache::pkgcache=pkgcache.bin
        -o APT::Sandbox::User="$(id -un)" -o Acquire::AllowInsecureRepositories=false
        -o APT::Get::AllowUnauthenticated=false)
    say "reading Debian's lists for $1"
    flock "$state" apt-get "${apt_options[@]}" -qq update >&2 || say "apt could not read all of $state/sources.list"
}

# field_of PACKAGE[/SUITE] FIELD
field_of() {
    apt-cache "${apt_options[@]}" show --no-all-versions "$1" | sed -n "s/^$2: //p" | grep . ||
        die "apt does not know $1"
}

# dependencies_of PACKAGE[/SUITE] PATTERN
dependencies_of() {
    field_of "$1" Depends | tr ',|' '\n' | awk '{ print $1 }' | grep -E "$2"
}

# unpack DIRECTORY PACKAGE...
unpack() {
    local directory=$1 deb
    shift
    mkdir -p "$directory/debs"
    (cd "$directory/debs" && apt-get "${apt_options[@]}" -qq download "$@" >&2)
    say "unpacking $(du -sm "$directory/debs" | cut -f1) MB"
    for deb in "$directory"/debs/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink --no-same-owner -C "$directory"
    done
    rm -r "$directory/debs"
}

# unpack_root DIRECTORY PACKAGE...: a root that has those packages and all that they need. No package's own scripts
# run, since they would want privileges, so the little that we need of them is done here.
unpack_root() {
    local directory=$1 packages part
    shift
    packages=$(apt-get "${apt_options[@]}" --simulate --no-install-recommends install '?essential' mawk "$@" |
        awk '$1 == "Inst" { print $2 }')
    say "downloading $(wc -l <<<"$packages") packages for ${directory##*/}"
    rm -rf "${directory:?}"/*
    for part in bin sbin lib lib64; do
        mkdir -p "$directory/usr/$part"
        ln -s "usr/$part" "$directory/$part"
    done
    # shellcheck disable=SC2086
    unpack "$directory" $packages
    ln -s mawk "$directory/usr/bin/awk"
    cp "$directory/usr/share/base-passwd/passwd.master" "$directory/etc/passwd"
    cp "$directory/usr/share/base-passwd/group.master" "$directory/etc/group"
    # These belong to whoever unpacked them, so mount would stop being root.
    find "$directory" -type f -perm /ug+s -exec chmod ug-s {} +
}
