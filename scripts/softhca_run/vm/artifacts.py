# SPDX-License-Identifier: GPL-2.0
"""Fetches and builds, on the host, what guests run: kernels and the module."""

import atexit
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
MODULE_SOURCES = ("Kbuild", "scripts/probe*", "scripts/build-module", "shim/**/*", "core/**/*", "hw/**/*", "uapi/*",
                  "kunit/*", "kunit/support/*")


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


def in_root(root: Path, *command: str | Path) -> str:
    """Like `on_host`, with the programs of another root."""
    return on_host(ROOT / "scripts/in-root", root, *command)


def _from_places(variable: str) -> str:
    return on_host("bash", "-c", f'. "$0"; echo "${variable}"', ROOT / "scripts/places.sh")


CACHE = Path(_from_places("cache"))
BUILD_DIR = Path(_from_places("build_dir"))
HOST_SUITE = _from_places("host_suite")
DEFAULT_KERNEL = _from_places("default_kernel")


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


def _digest_of_module(kernel_name: str) -> str:
    """Covers all that goes into it, so that a module can be used again without asking make, which takes seconds."""
    digest = hashlib.sha256(str(kernel(kernel_name).image.stat().st_mtime_ns).encode())
    for pattern in MODULE_SOURCES:
        for path in sorted(path for path in ROOT.glob(pattern) if path.is_file()):
            digest.update(bytes(path.relative_to(ROOT)) + path.read_bytes())
    return digest.hexdigest()[:16]


@functools.cache
def _try_module(kernel_name: str, kunit: bool) -> Module | BuildFailed:
    variant = f"{kernel(kernel_name).directory.name}{'-kunit' if kunit else ''}"
    path, kept = scratch() / variant / "softhca.ko", BUILD_DIR / "modules" / variant
    for directory in (path.parent, kept):
        directory.mkdir(parents=True, exist_ok=True)
    current = kept / _digest_of_module(kernel_name)
    with open(kept.with_name(f"{variant}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not current.exists():
            try:
                on_host(ROOT / "scripts/build-module", kernel_name, kept / "new", f"SOFTHCA_KUNIT={int(kunit)}")
            except BuildFailed as failure:
                return failure
            (kept / "new").rename(current)
            for old in set(kept.iterdir()) - {current}:
                old.unlink()
        shutil.copy(current, path)
    return Module.at(path)


def module(kernel_name: str, kunit: bool = False) -> Module:
    """Builds softhca.ko once in a run, whether or not that succeeds."""
    outcome = _try_module(kernel_name, kunit)
    if isinstance(outcome, BuildFailed):
        raise BuildFailed(*outcome.args)
    return outcome
