# SPDX-License-Identifier: GPL-2.0
"""Writes fault rules to a device, as docs/fault-injection.md describes."""

import contextlib
import shlex
from collections.abc import Iterator

from rig.endpoint import Endpoint
from softhca_run.vm.channel import Result


def path(end: Endpoint) -> str:
    return f"/sys/kernel/debug/softhca/{end.device}/faults"


def inject(end: Endpoint, line: str, check: bool = True) -> Result:
    return end.guest.run(f"/bin/echo {shlex.quote(line)} >{path(end)}", check=check)


@contextlib.contextmanager
def one_qp_failure(end: Endpoint, nth: int) -> Iterator[None]:
    """Fails this end's `nth` send request from now, and with it its QP. The body must post that many."""
    inject(end, f"complete status=retry-exceeded nth={nth}")
    yield
    assert end.counters()["injected_faults"] == 1
