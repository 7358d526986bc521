# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Sourced by the other scripts: where the checkout is, where downloads and builds are kept, and what system this is.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/softhca
build_dir=$(realpath -m "${SOFTHCA_BUILD_DIR:-$cache/builds/${root##*/}-$(cksum <<<"$root" | cut -d' ' -f1)}")
PATH=$PATH:/usr/sbin:/sbin

has_apt=false
[ ! -x "$(command -v apt-get)" ] || has_apt=true

# The host's Debian suite, such as bookworm. It is empty on other systems.
host_suite=
if $has_apt && grep -qx ID=debian /etc/os-release; then
    host_suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
fi
case $host_suite in
bookworm | trixie) default_kernel=6.12 ;;
*) default_kernel=host ;;
esac
