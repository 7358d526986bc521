# SPDX-License-Identifier: GPL-2.0
"""A guest that stays: the process that keeps it, and the way to reach that process by the guest's name.

The keeper knows nothing of commands. It lends its channel to each caller, who then does all that a run with a guest of
its own would do, and it clears up after a caller who has gone.
"""

import contextlib
import fcntl
import itertools
import os
import pickle
import queue
import signal
import socket
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from softhca_run.cluster import Cluster
from softhca_run.freshness import Watcher
from softhca_run.job import Traces
from softhca_run.options import IDLE_SECONDS, BadOption
from softhca_run.vm import artifacts
from softhca_run.vm.channel import Channel, Frame, GuestDied, Kind, frames
from softhca_run.vm.guest import Access, Guest
from softhca_run.vm.machine import Machine
from softhca_run.vm.session import GUEST_FAILED

GUESTS = artifacts.CACHE / "guests"
JOIN, STOP = b"j", b"s"


@dataclass(frozen=True)
class Welcome:
    """What the keeper tells a caller. Only their user can reach the socket, which is why it may be pickled."""

    party: int
    machine: Machine
    directory: Path
    cluster: Cluster
    options: Namespace


class Address:
    """A guest's directory holds its socket and its keeper's log. The keeper has a lock on it."""

    def __init__(self, name: str, create: bool = False) -> None:
        self.name = name
        self.log = GUESTS / name / "log"
        if create:
            self.log.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._directory = os.open(self.log.parent, os.O_RDONLY)
        self._socket = f"/proc/self/fd/{self._directory}/socket"  # Its real path may be too long for a socket.

    def claim(self) -> socket.socket:
        try:
            fcntl.flock(self._directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadOption(f"--start: '{self.name}' is running already; --stop {self.name} ends it") from None
        Path(self._socket).unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self._socket)
        listener.listen(socket.SOMAXCONN)
        return listener

    def call(self, request: bytes) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(self._socket)
        connection.sendall(request)
        return connection

    def wait_until_free(self) -> None:
        fcntl.flock(self._directory, fcntl.LOCK_SH)


class Keeper:
    def __init__(self, guest: Guest, cluster: Cluster, options: Namespace) -> None:
        self._guest = guest
        self._cluster = cluster
        self._options = options
        self._watcher = Watcher(guest, cluster.root)
        self._last_used = time.monotonic()
        self._stopped = False

    def serve(self, listener: socket.socket) -> str:
        """Returns why it has ended."""
        idle_seconds = IDLE_SECONDS if self._options.idle is None else self._options.idle
        parties = itertools.count(1)
        listener.settimeout(1)
        while self._guest.channel.open:
            self._watcher.wanted = bool(self._guest.channel.other_parties)
            if self._watcher.wanted:
                self._last_used = time.monotonic()
            elif 0 < idle_seconds < time.monotonic() - self._last_used:
                return f"it ended after {idle_seconds:g} s without a command; see --idle"
            with contextlib.suppress(TimeoutError, ConnectionError):
                connection = listener.accept()[0]
                if connection.recv(1) == STOP:
                    return "it was stopped"
                self._admit(connection, next(parties))
        raise GuestDied("the guest stopped")

    def _admit(self, connection: socket.socket, party: int) -> None:
        """Frames wait in a queue, since a caller may be slow or suspended. The agent keeps that short."""
        outbox = queue.SimpleQueue[Frame | None]()
        self._guest.channel.other_parties[party] = outbox.put

        def deliver() -> None:
            with contextlib.suppress(OSError):
                for frame in iter(outbox.get, None):
                    connection.sendall(bytes(frame))

        def lend() -> None:
            with connection, contextlib.suppress(GuestDied):
                self._pass_requests_on(connection, party)
            outbox.put(None)

        for task in (deliver, lend):
            threading.Thread(target=task, daemon=True).start()

    def _pass_requests_on(self, connection: socket.socket, party: int) -> None:
        guest, jobs = self._guest, set()
        try:
            self._watcher.catch_up()
            welcome = Welcome(party, guest.machine, guest.directory, self._cluster, self._options)
            guest.channel.other_parties[party](Frame(0, Kind.READY, payload=pickle.dumps(welcome)))
            for frame in frames(connection):
                jobs.add(frame.job)
                guest.channel.send(frame)
            for job in jobs:
                guest.channel.send(Frame(job, Kind.SIGNAL, signal.SIGKILL))
            guest.chore(Traces(party).remove())
        finally:
            del guest.channel.other_parties[party]


def _leave_the_caller(log: Path) -> None:
    """Whoever reads the caller's output waits until no process has it open."""
    os.setsid()
    os.chdir("/")
    with open(os.devnull) as nothing, open(log, "w") as file:
        for descriptor, source in enumerate((nothing, file, file)):
            os.dup2(source.fileno(), descriptor)


def _await_keeper(keeper: int, news: int, log: Path) -> NoReturn:
    """Exits without tidying, since the scratch directory is now the keeper's."""
    status = GUEST_FAILED
    try:
        status = 0 if os.read(news, 1) else os.waitstatus_to_exitcode(os.waitpid(keeper, 0)[1]) % 256
        print(log.read_text(), end="", file=sys.stderr, flush=True)
    except BaseException:
        os.kill(keeper, signal.SIGTERM)
        status = 128 + signal.SIGINT
    finally:
        os._exit(status)


def detach(address: Address) -> Callable[[], None]:
    """Returns only in a new process. The old one exits when that calls what is returned, or else with its status."""
    news, announcement = os.pipe()
    if keeper := os.fork():
        os.close(announcement)
        _await_keeper(keeper, news, address.log)
    _leave_the_caller(address.log)

    def announce() -> None:
        os.write(announcement, b"!")
    return announce


def join(name: str) -> tuple[Access, Welcome]:
    try:
        connection = Address(name).call(JOIN)
        welcome: Welcome = pickle.loads(next(frames(connection)).payload)
    except (FileNotFoundError, ConnectionError, StopIteration):
        log = GUESTS / name / "log"
        last_words = log.read_text().strip().rpartition("\n")[2] if log.exists() else ""
        raise BadOption(f"--in: no guest called '{name}' is running{f' ({last_words})' if last_words else ''}; "
                        f"--start {name} boots one") from None
    access = Access(welcome.machine, Channel(connection, welcome.machine.patience, welcome.party), welcome.directory)
    access.forget_log()
    return access, welcome


def stop(name: str) -> bool:
    """Returns, once it is gone, whether it was running."""
    try:
        address = Address(name)
        with address.call(STOP):
            address.wait_until_free()
    except (FileNotFoundError, ConnectionError):
        return False
    return True
