# SPDX-License-Identifier: GPL-2.0
"""Fetches and builds, on the host, what guests run: kernels and the module."""

import atexit
import fcntl
import functools
import hashlib
import os
import shutil
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
MODULE_SOURCES = ("Kbuild", "scripts/probe*", "scripts/build-module", "shim/**/*", "core/**/*", "hw/**/*", "uapi/*")
KUNIT_SOURCES = ("kunit/*", "kunit/support/*")
BZIMAGE_SETUP_SECTORS, BZIMAGE_PAYLOAD = 0x1f1, 0x248
PVH_NOTE = b"\x12\0\0\0Xen\0"


class BuildFailed(Exception):
    """A tool on the host failed; the message holds its output."""


def on_host(*command: str | Path, show_progress: bool = False) -> str:
    """Runs a build tool and returns its standard output."""
    environment = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MAKELEVEL")}
    environment["PATH"] += ":/usr/sbin:/sbin"
    done = subprocess.run(command, env=environment, text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=None if show_progress else subprocess.PIPE)
    if done.returncode != 0:
        raise BuildFailed(f"{' '.join(map(str, command))} failed\n{done.stdout}{done.stderr or ''}")
    return done.stdout.strip()


def install_packages(group: str) -> None:
    on_host(ROOT / "scripts/install-packages", group, show_progress=True)


def in_root(root: Path, *command: str | Path) -> str:
    """Like `on_host`, with the programs of another root."""
    return on_host(ROOT / "scripts/in-root", root, *command)


_PLACES = on_host("bash", "-c", '. "$0"; printf "%s\\n" "$cache" "$host_suite" "$build_dir"',
                  ROOT / "scripts/places.sh").split("\n")
CACHE, HOST_SUITE, BUILD_DIR = Path(_PLACES[0]), _PLACES[1], Path(_PLACES[2])


@functools.cache
def scratch() -> Path:
    """A directory that lasts as long as this process. Guests run copies kept here, which no rebuild can change."""
    (CACHE / "scratch").mkdir(parents=True, exist_ok=True)
    path = Path(tempfile.mkdtemp(dir=CACHE / "scratch"))
    path.chmod(0o755)
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


@dataclass(frozen=True)
class Kernel:
    name: str
    directory: Path

    @property
    def image(self) -> Path:
        return self.directory / "vmlinuz"

    @property
    def modules(self) -> Path:
        return next((self.directory / "lib/modules").iterdir())

    @property
    def release(self) -> str:
        return self.modules.name

    @property
    def user_space(self) -> Path:
        """The root whose programs and libraries the guest runs."""
        return self._root("root")

    @property
    def toolchain(self) -> Path:
        """The root in which its modules are built."""
        return self._root("toolchain")

    def unpacked_image(self) -> Path:
        """The kernel inside the bzImage, if it has the PVH entry by which QEMU can start it. Otherwise `image`."""
        unpacked = CACHE / "initramfs" / f"{self.directory.name}-{self.image.stat().st_mtime_ns}.vmlinux"
        if not unpacked.exists():
            image = self.image.read_bytes()
            offset, length = struct.unpack_from("<II", image, BZIMAGE_PAYLOAD)
            packed = image[(image[BZIMAGE_SETUP_SECTORS] + 1) * 512 + offset:][:length - 4]  # Its size follows it.
            kernel = subprocess.run(["zstd", "-dc"], input=packed, capture_output=True).stdout
            unpacked.parent.mkdir(exist_ok=True)
            (scratch() / "vmlinux").write_bytes(kernel if PVH_NOTE in kernel else b"")
            (scratch() / "vmlinux").replace(unpacked)
        return unpacked if unpacked.stat().st_size else self.image

    def _root(self, link: str) -> Path:
        own = self.directory / link
        return own.resolve() if own.exists() else Path("/")


@functools.cache
def kernel(name: str) -> Kernel:
    """`name` is whatever scripts/provide-kernel takes."""
    return Kernel(name, Path(on_host(ROOT / "scripts/provide-kernel", name, show_progress=True)))


@dataclass(frozen=True)
class Module:
    path: Path
    dependencies: tuple[str, ...]

    @classmethod
    def at(cls, path: Path) -> "Module":
        return cls(path, tuple(on_host("modinfo", "-F", "depends", path).replace(",", " ").split()))


def _digest_of_module(kernel_name: str, kunit: bool) -> str:
    """Covers all that goes into it, so that a module can be used again without asking make, which takes seconds."""
    digest = hashlib.sha256(str(kernel(kernel_name).image.stat().st_mtime_ns).encode())
    for pattern in MODULE_SOURCES + (KUNIT_SOURCES if kunit else ()):
        for path in sorted(path for path in ROOT.glob(pattern) if path.is_file()):
            digest.update(bytes(path.relative_to(ROOT)) + path.read_bytes())
    return digest.hexdigest()[:16]


def _try_module(kernel_name: str, kunit: bool, show_progress: bool) -> Module | BuildFailed:
    variant = f"{kernel(kernel_name).directory.name}{'-kunit' if kunit else ''}"
    path, kept = scratch() / variant / "softhca.ko", BUILD_DIR / "modules" / variant
    for directory in (path.parent, kept):
        directory.mkdir(parents=True, exist_ok=True)
    current = kept / _digest_of_module(kernel_name, kunit)
    with open(kept.with_name(f"{variant}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not current.exists():
            try:
                on_host(ROOT / "scripts/build-module", *(["--progress"] if show_progress else []), kernel_name,
                        kept / "new", f"SOFTHCA_KUNIT={int(kunit)}", show_progress=show_progress)
            except BuildFailed as failure:
                return failure
            (kept / "new").rename(current)
            for old in set(kept.iterdir()) - {current}:
                old.unlink()
        shutil.copy(current, path)
    return Module.at(path)


_modules: dict[tuple[str, bool], Module | BuildFailed] = {}


def module(kernel_name: str, kunit: bool = False, show_progress: bool = False) -> Module:
    """Builds softhca.ko once in a run, whether or not that succeeds."""
    if not (outcome := _modules.get((kernel_name, kunit))):
        outcome = _modules[kernel_name, kunit] = _try_module(kernel_name, kunit, show_progress)
    if isinstance(outcome, BuildFailed):
        raise BuildFailed(*outcome.args)
    return outcome
