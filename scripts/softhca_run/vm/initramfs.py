# SPDX-License-Identifier: GPL-2.0
"""Packs the initramfs: busybox, what is in boot/, and modules, which load sooner for being unpacked here."""

import hashlib
import shutil
import tempfile
from pathlib import Path

from softhca_run.vm.artifacts import CACHE, HOST_SUITE, Kernel, in_root, on_host

BOOT = Path(__file__).parent / "boot"
BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay")
RDMA_MODULES = ("rdma_ucm", "ib_umad", "veth", "configfs")
DECOMPRESSORS = {".ko": "cat", ".xz": "xz -dc", ".zst": "zstd -dc", ".gz": "gzip -dc"}


def _pack(tree: Path) -> bytes:
    archive = tree.with_suffix(".cpio")
    on_host("sh", "-c", 'cd "$0" && find . | cpio --quiet -o -H newc -R 0:0 >"$1"', tree, archive)
    return archive.read_bytes()


def _copy_modules(kernel: Kernel, names: tuple[str, ...], directory: Path) -> None:
    plan = on_host("modprobe", "-C", "/dev/null", "-d", kernel.directory, "-S", kernel.release, "--show-depends", "-a",
                   *names)
    files = dict.fromkeys(Path(line.split()[1]) for line in plan.splitlines() if line.startswith("insmod"))
    for order, file in enumerate(files):
        on_host("sh", "-c", f'{DECOMPRESSORS[file.suffix]} <"$0" >"$1"', file, directory / f"{order:02}.ko")


def _add_programs(kernel: Kernel, tree: Path) -> None:
    """All are linked statically. Only Debian is relied on for that, so on another system they come from a root."""
    builder = Path("/") if HOST_SUITE else kernel.toolchain
    if kernel.name == "arm64":
        shutil.copy(kernel.user_space / "bin/busybox", tree / "bin")
    else:
        in_root(builder, "sh", "-c", 'cp "$(command -v busybox)" "$0"', tree / "bin")
    shutil.copy(BOOT / "init", tree)
    for source in BOOT.glob("*.c"):
        in_root(builder, "aarch64-linux-gnu-gcc" if kernel.name == "arm64" else "gcc", "-O2", "-Wall", "-Wextra", "-s",
                "-static", "-o", tree / source.stem, source)


def _common_part(kernel: Kernel, modules: tuple[str, ...], work: Path) -> bytes:
    sources = b"".join(path.read_bytes() for path in (Path(__file__), *sorted(BOOT.iterdir())))
    sources += f"{modules} {kernel.image.stat().st_mtime_ns}".encode()  # A user's tree can be built again.
    cached = CACHE / "initramfs" / f"{kernel.directory.name}-{hashlib.sha256(sources).hexdigest()[:12]}"
    if not cached.exists():
        tree = work / "common"
        for directory in (tree / "bin", tree / "modules", cached.parent):
            directory.mkdir(parents=True, exist_ok=True)
        _add_programs(kernel, tree)
        _copy_modules(kernel, modules, tree / "modules")
        (work / "whole").write_bytes(_pack(tree))
        (work / "whole").replace(cached)
    return cached.read_bytes()


def write(output: Path, kernel: Kernel, modules: tuple[str, ...], mounts: list[str]) -> None:
    """`mounts` has a line for each 9p export, in the form that boot/init reads."""
    with tempfile.TemporaryDirectory(dir=output.parent) as work:
        own = Path(work) / "own"
        own.mkdir()
        (own / "mounts").write_text("".join(f"{line}\n" for line in mounts))
        output.write_bytes(_common_part(kernel, BOOT_MODULES + RDMA_MODULES + modules, Path(work)) + _pack(own))
