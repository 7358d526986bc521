# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Part of provide-kernel: Debian's own kernels, and the compilers and programs of the suites that they come from.

# unpack_kernel DIRECTORY SUITE RELEASE ARCHITECTURE
unpack_kernel() {
    local directory=$1 suite=$2 release=$3 image headers support
    say "downloading Linux $release"
    rm -rf "${directory:?}"/*
    # The newer packages leave the image, the modules or the configuration to others that are named like them.
    mapfile -t image < <(dependencies_of "linux-image-$release" "^linux-.*-${release//+/\\+}$")
    mapfile -t support < <(dependencies_of "linux-headers-$release" '^linux-(headers-.*-common|kbuild-)')
    unpack "$directory" "linux-image-$release" "linux-headers-$release" "${image[@]}"
    [ "$4" = amd64 ] || use_suite "$suite"  # kbuild's tools run on the host.
    unpack "$directory" "${support[@]}"
    if [ -d "$directory/usr/lib/modules" ]; then
        mkdir -p "$directory/lib"
        mv "$directory/usr/lib/modules" "$directory/lib/"
    fi
    # The headers name their two halves by absolute paths.
    headers=usr/src/linux-headers-$release
    sed -Ei "s|([ =])/usr/src/|\1$directory/usr/src/|" "$directory/$headers/Makefile"
    ln -s "$headers" "$directory/build"
    ln -sr "$(find "$directory" -maxdepth 4 -type f -name 'vmlinuz*' -print -quit)" "$directory/vmlinuz"
    depmod -b "$directory" "$release"
}

# A guest would otherwise compile Python's library anew in each boot. in-root keeps /usr read-only, but not $1/usr.
unpack_native_root() {
    unpack_root "$@"
    [ ! -e "$1/usr/bin/python3" ] || "$root/scripts/in-root" "$1" /usr/bin/python3 -m compileall -qq "$1"/usr/lib/python3*
}

# root_of NAME FUNCTION GROUP...: a root with those groups of packages.txt, for the caller's $release and $compiler.
root_of() {
    local packages
    packages=$("$root/scripts/install-packages" --list "${@:3}")
    # shellcheck disable=SC2086
    once "$cache/roots/$1-$(digest <<<"$packages $release")" "$2" $packages $compiler
}

# debian_kernel SUITE META_PACKAGE[/SUITE] [GROUP...]
#
# A module is built by its kernel's own compiler, so a kernel of another suite than the host's comes with a root that
# has it. Given groups of packages.txt, that root has those too, and is the guest's.
debian_kernel() {
    local suite=$1 release compiler directory tools groups=(compiler)
    use_suite "$suite"
    release=$(dependencies_of "$2" '^linux-image-' | sed 's/^linux-image-//')
    directory=$(once "$kernels/$release" unpack_kernel "$suite" "$release" amd64)
    if [ "$suite" != "$host_suite" ]; then
        compiler=$(dependencies_of "linux-headers-$release" '^(gcc|linux-compiler-gcc)-[0-9]' | grep -oE 'gcc-[0-9]+')
        compiler=${compiler/gcc/g++}
        [ -n "$host_suite" ] || groups+=(static)
        tools=$(root_of "$suite" unpack_native_root "${groups[@]}" "${@:3}")
        ln -sfn "$tools" "$directory/toolchain"
        [ $# = 2 ] || ln -sfn "$tools" "$directory/root"
    fi
    echo "$directory"
}

# arm64_kernel META_PACKAGE: it is cross-built for by the host, whose programs its guest cannot run.
arm64_kernel() {
    local release compiler='' directory programs
    [ -n "$host_suite" ] || die "arm64 is cross-built for only on Debian 12 and 13"
    use_suite "$host_suite" arm64
    release=$(dependencies_of "$1" '^linux-image-' | sed 's/^linux-image-//')
    programs=$(root_of "$host_suite-arm64" unpack_root traffic static)
    directory=$(once "$kernels/$release" unpack_kernel "$host_suite" "$release" arm64)
    rm -rf "$directory/root"
    ln -s "$programs" "$directory/root"
    echo "$directory"
}

unpack_source() {
    say "downloading $2"
    unpack "$1/package" "$2"
    tar -xf "$1/package/usr/src/$2.tar.xz" -C "$1" --strip-components=1
    rm -r "$1/package"
}

# linux_source SUITE META_PACKAGE[/SUITE]
linux_source() {
    local package version
    use_suite "$1"
    package=$(dependencies_of "$2" '^linux-source-' || echo "$2")
    version=$(field_of "$package" Version)
    once "$kernels/source-${version//[^0-9a-z.]/-}" unpack_source "$package"
}
