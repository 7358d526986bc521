# SPDX-License-Identifier: GPL-2.0
"""Reads a guest's serial console, and recognises a kernel in trouble."""

import re
import subprocess
from pathlib import Path

TROUBLE = re.compile(r"WARNING:|\bBUG[: ]|\bOops\b|UBSAN:|Kernel panic|general protection fault, |int3: |"
                     r"blocked for more than|detected (expedited )?stall|page allocation failure|"
                     r"invoked oom-killer|new suspected memory leaks|unregister_netdevice: waiting|"
                     r"trying to register non-static key|\[ cut here \]")


class KernelTrouble(AssertionError):
    """The guest's kernel printed a warning, an oops or a sanitizer's report."""


def first_trouble(log: str) -> str | None:
    return next((line for line in log.splitlines() if TROUBLE.search(line)), None)


def is_emulator_fault(log: str) -> bool:
    """Multi-threaded emulation can run a stale breakpoint while the kernel patches its own code, whatever is loaded."""
    return "int3: " in (first_trouble(log) or "")


def demangled(log: str) -> str:
    return subprocess.run(["c++filt"], input=log, text=True, capture_output=True, check=True).stdout


class Console:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._start = 0

    def read(self) -> str:
        """Returns what has been printed since the last call of `forget`."""
        return self._path.read_bytes()[self._start:].decode(errors="replace").replace("\r", "")

    def forget(self) -> None:
        self._start = self._path.stat().st_size
