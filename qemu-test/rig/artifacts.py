# SPDX-License-Identifier: GPL-2.0
"""What tests have built on the host: their own programs, and the kernels and module that softhca-run provides."""

import fcntl
import functools
import shutil
from pathlib import Path

from softhca_run.vm.artifacts import (BUILD_DIR, CACHE, HOST_SUITE, ROOT, BuildFailed, Kernel, Module, in_root, kernel,
                                      module, on_host, scratch)

__all__ = ["BUILD_DIR", "CACHE", "HOST_SUITE", "ROOT", "BuildFailed", "Kernel", "Module", "in_root", "kernel",
           "module", "on_host", "program", "scratch"]


@functools.cache
def program(name: str) -> Path:
    """Compiles qemu-test/programs/NAME.c or NAME.cpp, and returns a path that is valid in every guest."""
    directory = BUILD_DIR / "programs"
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        on_host("make", "-s", "-j2", "-C", ROOT / "qemu-test/programs", f"O={directory}", directory / name)
        return Path(shutil.copy(directory / name, scratch()))
