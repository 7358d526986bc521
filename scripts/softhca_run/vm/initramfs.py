# SPDX-License-Identifier: GPL-2.0
"""Packs the initramfs: busybox, what is in boot/, and the modules that it takes to mount the host's files."""

import hashlib
import shutil
import tempfile
from pathlib import Path

from softhca_run.vm.artifacts import CACHE, Kernel, on_host

BOOT = Path(__file__).parent / "boot"
BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay")
DECOMPRESSORS = {".ko": "cat", ".xz": "xz -dc", ".zst": "zstd -dc", ".gz": "gzip -dc"}


def _pack(tree: Path) -> bytes:
    archive = tree.with_suffix(".cpio")
    on_host("sh", "-c", 'cd "$0" && find . | cpio --quiet -o -H newc -R 0:0 >"$1"', tree, archive)
    return archive.read_bytes()


def _copy_modules(kernel: Kernel, directory: Path) -> None:
    plan = on_host("modprobe", "-C", "/dev/null", "-d", kernel.directory, "-S", kernel.release, "--show-depends", "-a",
                   *BOOT_MODULES)
    files = dict.fromkeys(Path(line.split()[1]) for line in plan.splitlines() if line.startswith("insmod"))
    for order, file in enumerate(files):
        on_host("sh", "-c", f'{DECOMPRESSORS[file.suffix]} <"$0" >"$1"', file, directory / f"{order:02}.ko")


def _common_part(kernel: Kernel, work: Path) -> bytes:
    sources = b"".join(path.read_bytes() for path in (Path(__file__), *sorted(BOOT.iterdir())))
    sources += str(kernel.image.stat().st_mtime_ns).encode()  # A user's tree can be built again.
    cached = CACHE / "initramfs" / f"{kernel.directory.name}-{hashlib.sha256(sources).hexdigest()[:12]}"
    if not cached.exists():
        tree = work / "common"
        for directory in (tree / "bin", tree / "modules", cached.parent):
            directory.mkdir(parents=True, exist_ok=True)
        if kernel.name == "arm64":
            busybox, compiler = kernel.user_space / "bin/busybox", "aarch64-linux-gnu-gcc"
        else:
            busybox, compiler = Path(on_host("sh", "-c", "command -v busybox")), "gcc"
        shutil.copy(busybox, tree / "bin")
        shutil.copy(BOOT / "init", tree)
        for source in BOOT.glob("*.c"):
            on_host(compiler, "-O2", "-Wall", "-Wextra", "-s", "-o", tree / source.stem, source)
        _copy_modules(kernel, tree / "modules")
        (work / "whole").write_bytes(_pack(tree))
        (work / "whole").replace(cached)
    return cached.read_bytes()


def write(output: Path, kernel: Kernel, mounts: list[str]) -> None:
    """`mounts` has a line for each 9p export, in the form that boot/init reads."""
    with tempfile.TemporaryDirectory(dir=output.parent) as work:
        own = Path(work) / "own"
        own.mkdir()
        (own / "mounts").write_text("".join(f"{line}\n" for line in mounts))
        output.write_bytes(_common_part(kernel, Path(work)) + _pack(own))
