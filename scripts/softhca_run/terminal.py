# SPDX-License-Identifier: GPL-2.0
"""Joins our standard input, and our terminal if there is one, to the command's."""

import contextlib
import os
import signal
import termios
import threading
import tty
from collections.abc import Iterator

from softhca_run.vm.channel import MOST_INPUT_BYTES, Attached, GuestDied
from softhca_run.vm.guest import Access


def is_ours(for_shell: bool) -> bool:
    """A terminal merges the two output streams and adds carriage returns, so any redirection rules it out."""
    try:
        return (for_shell or (os.isatty(1) and os.isatty(2))) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def _forward_input(guest: Access, process: Attached) -> None:
    with contextlib.suppress(GuestDied):
        with contextlib.suppress(OSError):
            while process.running and (data := os.read(0, MOST_INPUT_BYTES)):
                guest.repeatable = False
                process.feed(data)
        process.feed(b"")


@contextlib.contextmanager
def _raw(process: Attached) -> Iterator[None]:
    """The guest's terminal does the echoing and editing, and turns Ctrl-C into a signal."""
    def resize() -> None:
        with contextlib.suppress(GuestDied, OSError):
            process.resize(os.get_terminal_size(0))

    settings = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    # A handler that sent the size itself could interrupt another send, and wait for its lock.
    signal.signal(signal.SIGWINCH, lambda *_: threading.Thread(target=resize, daemon=True).start())
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, settings)


@contextlib.contextmanager
def attached(guest: Access, script: str, terminal: bool) -> Iterator[Attached]:
    process = guest.channel.attach(script, os.get_terminal_size(0) if terminal else None)
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # In the background, a terminal then reads as ended.
    with _raw(process) if terminal else contextlib.nullcontext():
        threading.Thread(target=_forward_input, args=(guest, process), daemon=True).start()
        yield process
