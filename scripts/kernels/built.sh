# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Part of provide-kernel: kernels that are not Debian's packages. We build them, the user has, or the host runs one.

count_compiled_files() {
    local step count=0
    while read -r step _; do
        if [ "$step" = CC ] && ((++count % 100 == 0)); then
            say "$count files compiled"
        fi
    done
}

kbuild() {
    env -u MAKEFLAGS -u MAKELEVEL make -j"$(nproc)" "$@"
}

# install_tree DIRECTORY TREE
install_tree() {
    rm -rf "${1:?}/lib"
    kbuild -s -C "$2" INSTALL_MOD_PATH="$1" modules_install
    ln -sfn "$2/arch/x86/boot/bzImage" "$1/vmlinuz"
}

# configure DIRECTORY SOURCE CONFIG
configure() {
    local directory=$1 source=$2 config=$3 dropped
    kbuild -s -C "$source" O="$directory/build" KCONFIG_ALLCONFIG="$config" allnoconfig
    dropped=$(grep ^CONFIG_ "$config" | grep -vxFf "$directory/build/.config" || true)
    [ -z "$dropped" ] || die "Kconfig dropped these options:"$'\n'"$dropped"
}

build_debug_kernel() {
    configure "$@"
    say "building a debug kernel, once: up to 2,000 files, or 20 minutes on two cores"
    kbuild -C "$1/build" bzImage modules | count_compiled_files
    install_tree "$1" "$1/build"
}

build_uml_kernel() {
    export ARCH=um
    configure "$@"
    say "building User-Mode Linux, once: 800 files, or 5 minutes on two cores"
    kbuild -C "$1/build" linux modules | count_compiled_files
    install_tree "$1" "$1/build"
    ln -sfn build/linux "$1/vmlinuz"
}

# built_kernel SOURCE CONFIG FUNCTION
built_kernel() {
    local source
    source=$("$0" "${refresh[@]}" "$1")
    once "$kernels/$key-${source##*/source-}" "$3" "$source" "$2"
}

# users_kernel TREE: its modules are installed again whenever any part of it has been rebuilt.
users_kernel() {
    local directory=$kernels/$key.d stamp=$kernels/$key.d/.complete
    if [ ! -e "$1/arch/x86/boot/bzImage" ] || [ ! -e "$1/modules.order" ]; then
        die "$1 is not a built x86 kernel tree: run 'make bzImage modules' there"
    fi
    if [ -e "$stamp" ] && [ -n "$(find "$1" \( -name '*.ko' -o -name bzImage \) -newer "$stamp" -print -quit)" ]; then
        rm "$stamp"
    fi
    once "$directory" install_tree "$1"
    ln -sfn "$1" "$directory/build"
}

link_host_kernel() {
    local directory=$1 modules=/lib/modules/$2 image=/boot/vmlinuz-$2
    [ -e "$image" ] || image=$modules/vmlinuz
    [ -e "$image" ] || die "the running kernel's image is neither /boot/vmlinuz-$2 nor $image"
    [ -r "$image" ] || die "$image is not readable: run 'sudo chmod a+r $image'"
    [ -e "$modules/build/Makefile" ] || die "the running kernel's headers are not in $modules/build: install them"
    mkdir -p "$directory/lib/modules"
    ln -sfn "$modules" "$directory/lib/modules/$2"
    ln -sfn "$modules/build" "$directory/build"
    ln -sfn "$image" "$directory/vmlinuz"
}

host_kernel() {
    once "$kernels/$key.d" link_host_kernel "$(uname -r)"
}
