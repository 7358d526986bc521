# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Sourced by the other scripts: where the checkout is, and where downloads and builds are kept outside it.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/softhca
build_dir=$(realpath -m "${SOFTHCA_BUILD_DIR:-$cache/builds/${root##*/}-$(cksum <<<"$root" | cut -d' ' -f1)}")
PATH=$PATH:/usr/sbin:/sbin
