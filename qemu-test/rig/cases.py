# SPDX-License-Identifier: GPL-2.0
"""Runs the named cases of a program that is built on programs/support/cases.h."""

import re

from rig import artifacts
from rig.pair import Pair
from softhca_run.vm.channel import Process


def names(program: str) -> list[str]:
    """The cases in programs/PROGRAM.cpp, read from its source so that collecting tests compiles nothing."""
    source = (artifacts.ROOT / "qemu-test/programs" / f"{program}.cpp").read_text()
    return re.findall(r"^CASE\((\w+)\)", source, re.MULTILINE)


def start(pair: Pair, program: str, *cases: str, ipv6: bool = False, prefix: str = "") -> Process:
    """Starts one process, in the server's namespace, that opens both of the pair's devices. `prefix` is shell text."""
    ends = " ".join(f"{end.device} {end.gid_index(ipv6)}" for end in pair.ends)
    chosen = ":".join(f"case.{name}" for name in cases)
    return pair.server.start(f"{prefix} {artifacts.program(program)} {ends} --gtest_filter={chosen}")


def finish(process: Process, timeout: float = 60) -> str:
    """Returns the output of what `start` gave. Raises unless each case passed: GoogleTest ignores a wrong name."""
    __tracebackhide__ = True
    output = process.wait(timeout).stdout
    passed = re.findall(r"^\[ +OK \] (\S+)", output, re.MULTILINE)
    assert sorted(passed) == sorted(process.command.rpartition("=")[2].split(":")), output
    return output


def run(pair: Pair, program: str, *cases: str, ipv6: bool = False, prefix: str = "", timeout: float = 120) -> str:
    """Runs those cases, or else all of them, in the source's order."""
    __tracebackhide__ = True
    return finish(start(pair, program, *(cases or names(program)), ipv6=ipv6, prefix=prefix), timeout)
