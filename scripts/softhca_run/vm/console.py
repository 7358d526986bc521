# SPDX-License-Identifier: GPL-2.0
"""Reads a guest's serial console, and recognises a kernel in trouble."""

import re
import subprocess
from pathlib import Path

TROUBLE = re.compile(r"WARNING:|\bBUG[: ]|\bOops\b|UBSAN:|Kernel panic|general protection fault, |int3: |"
                     r"blocked for more than|detected (expedited )?stall|new suspected memory leaks|"
                     r"unregister_netdevice: waiting|trying to register non-static key|\[ cut here \]")
SHORT_OF_MEMORY = re.compile(r"page allocation failure|invoked oom-killer")


class KernelTrouble(AssertionError):
    """The guest's kernel printed a warning, an oops or a sanitizer's report."""


def first_trouble(log: str, may_run_out_of_memory: bool = False) -> str | None:
    patterns = [TROUBLE] if may_run_out_of_memory else [TROUBLE, SHORT_OF_MEMORY]
    return next((line for line in log.splitlines() if any(pattern.search(line) for pattern in patterns)), None)


def is_emulator_fault(log: str) -> bool:
    """Multi-threaded emulation can run a stale breakpoint while the kernel patches its own code, whatever is loaded."""
    return "int3: " in (first_trouble(log) or "")


def demangled(log: str) -> str:
    if "_Z" not in log:
        return log
    return subprocess.run(["c++filt"], input=log, text=True, capture_output=True, check=True).stdout


class Console:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._start = 0

    def read(self) -> str:
        """Returns what has been printed since the last call of `forget`."""
        with self._path.open("rb") as file:
            file.seek(self._start)
            return file.read().decode(errors="replace").replace("\r", "")

    def forget(self) -> None:
        self._start = self._path.stat().st_size
