# SPDX-License-Identifier: GPL-2.0
"""Runs perftest, and reads the figures that its programs print."""

import re
import warnings
from dataclasses import dataclass

from rig.pair import Pair
from softhca_run.vm.channel import CommandFailed, Result

ROW = re.compile(r"^ *\d+ +\d+(?:[ \t]+[-\d.]+|[ \t]+-?(?:inf|nan))+[ \t]*$", re.MULTILINE)
NOBODY_LISTENS = "RDMA_CM_EVENT_REJECTED; error: 8."
CONNECT_ATTEMPTS = 3


def command(program: str, options: str = "") -> str:
    """A command for Pair.run. -F skips a check of the CPU's frequency, which means nothing in a guest."""
    return f"{program} -d {{device}} -x {{gid}} -F {options}".strip()


def run(pair: Pair, program: str, options: str) -> Result:
    """Returns the client's result, if both ends succeed.

    With -R the ends connect twice, and the client does not wait for the server to listen again. Debian 12's perftest
    crashes when it is early, on any adapter, so that failure alone gets another attempt.
    """
    __tracebackhide__ = True
    for _ in range(CONNECT_ATTEMPTS):
        server, client = pair.run(command(program, options), check=False)
        if server.status == client.status == 0:
            return client
        if NOBODY_LISTENS not in client.output:
            break
        warnings.warn(f"{program} connected before its server listened")
    raise CommandFailed(f"perftest did not succeed\nserver: {server}\nclient: {client}")


def _last_row(result: Result) -> list[float]:
    if not (rows := ROW.findall(result.stdout)):
        raise CommandFailed(f"perftest printed no figures:\n{result}")
    return [float(field) for field in rows[-1].split()]


def iterations(result: Result) -> int:
    """From the last row of any program's output."""
    return int(_last_row(result)[1])


@dataclass(frozen=True)
class Bandwidth:
    message_bytes: int
    iterations: int
    mib_per_second: float
    messages_per_second: float

    @classmethod
    def of(cls, result: Result) -> "Bandwidth":
        size, iterations, _, average, millions = _last_row(result)
        return cls(int(size), int(iterations), average, millions * 1e6)


@dataclass(frozen=True)
class Latency:
    iterations: int
    median_us: float
    p99_us: float

    @classmethod
    def of(cls, result: Result) -> "Latency":
        row = _last_row(result)
        return cls(int(row[1]), row[4], row[7])
