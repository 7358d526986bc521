# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Sourced by the other scripts: where the checkout is, where downloads and builds are kept, and what system this is.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/softhca
build_dir=$(realpath -m "${SOFTHCA_BUILD_DIR:-$cache/builds/${root##*/}-$(cksum <<<"$root" | cut -d' ' -f1)}")
PATH=$PATH:/usr/sbin:/sbin

# Whether apt installs this system's packages. Others can have it too, and provide-kernel then downloads with it.
has_apt=false
if [ -x "$(command -v apt-get)" ] && grep -qE '^ID(_LIKE)?=.*(debian|ubuntu)' /etc/os-release; then
    has_apt=true
fi

# bookworm or trixie on Debian 12 or 13, whose own compilers build for their kernels. It is empty on other systems.
host_suite=
if $has_apt && grep -qx ID=debian /etc/os-release; then
    host_suite=$(sed -En 's/^VERSION_CODENAME=(bookworm|trixie)$/\1/p' /etc/os-release)
fi
