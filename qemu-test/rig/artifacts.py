# SPDX-License-Identifier: GPL-2.0
"""Fetches and builds, on the host, what guests run: kernels, the module and test programs."""

import atexit
import fcntl
import functools
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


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


@functools.cache
def _try_module(kernel_name: str, kunit: bool) -> Module | BuildFailed:
    path = scratch() / f"{kernel(kernel_name).directory.name}{'-kunit' if kunit else ''}" / "softhca.ko"
    path.parent.mkdir(exist_ok=True)
    try:
        on_host(ROOT / "scripts/build-module", kernel_name, path, f"SOFTHCA_KUNIT={int(kunit)}")
    except BuildFailed as failure:
        return failure
    return Module.at(path)


def module(kernel_name: str, kunit: bool = False) -> Module:
    """Builds softhca.ko once in a run, whether or not that succeeds."""
    outcome = _try_module(kernel_name, kunit)
    if isinstance(outcome, BuildFailed):
        raise BuildFailed(*outcome.args)
    return outcome


@functools.cache
def program(name: str) -> Path:
    """Compiles qemu-test/programs/NAME.c or NAME.cpp, and returns a path that is valid in every guest."""
    directory = BUILD_DIR / "programs"
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        on_host("make", "-s", "-j2", "-C", ROOT / "qemu-test/programs", f"O={directory}", directory / name)
        return Path(shutil.copy(directory / name, scratch()))
