# SPDX-License-Identifier: GPL-2.0
"""Gives a command-line tool a guest of its own, and reports what goes wrong with it."""

import sys
from collections.abc import Callable
from typing import TypeVar

from softhca_run.vm.artifacts import BuildFailed
from softhca_run.vm.guest import Access, AnyGuest
from softhca_run.vm.machine import Machine

GUEST_FAILED = 125
ATTEMPTS = 3

Outcome = TypeVar("Outcome")


def last_words(guest: Access, failure: Exception) -> str:
    log = guest.console()
    hint = ": it ran out of memory, and needs more --memory" if "deadlocked on memory" in log else ""
    return f"{log}\n{failure}{hint}".lstrip()


def in_fresh_guest(boot: Callable[[Machine], AnyGuest], machine: Machine,
                   work: Callable[[AnyGuest], Outcome]) -> Outcome | None:
    """Returns what `work` returns, or says on the standard error why it could not finish."""
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            guest = boot(machine)
        except (AssertionError, BuildFailed) as failure:
            print(failure, file=sys.stderr)
            break
        try:
            with guest:
                return work(guest)
        except (AssertionError, BuildFailed) as failure:
            if not (attempts_left and guest.repeatable and guest.hit_emulator_fault()):
                print(last_words(guest, failure), file=sys.stderr)
                break
            print("the emulator's int3 fault killed the guest; starting again", file=sys.stderr)
    return None
