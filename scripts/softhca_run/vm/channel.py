# SPDX-License-Identifier: GPL-2.0
"""The host's end of the conversation with boot/agent.c: starts commands in a guest and collects what they print."""

import contextlib
import enum
import itertools
import os
import re
import select
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from signal import SIGKILL, SIGPIPE
from typing import NamedTuple

HEADER = struct.Struct("<Q3I")
Kind = enum.IntEnum("Kind", ["SPAWN", "CHORE", "ATTACH", "SIGNAL", "STDIN", "RESIZE", "TAKEN", "READY", "FED",
                             "STDOUT", "STDERR", "EXIT"], start=0)
MOST_INPUT_BYTES = 1 << 16
MOST_COMMAND_BYTES = (1 << 17) - 1
PARTY_SHIFT = 32


class CommandFailed(AssertionError):
    """A command in the guest failed, or outlasted its time limit."""


class GuestDied(AssertionError):
    """The guest stopped, or stopped answering."""


class Frame(NamedTuple):
    job: int
    kind: int
    value: int = 0
    payload: bytes = b""

    def __bytes__(self) -> bytes:
        return HEADER.pack(self.job, self.kind, self.value, len(self.payload)) + self.payload


def frames(connection: socket.socket) -> Iterator[Frame]:
    """Ends when the connection does, and leaves out a frame that was cut short."""
    with connection.makefile("rb") as stream, contextlib.suppress(ConnectionError):
        while len(header := stream.read(HEADER.size)) == HEADER.size:
            job, kind, value, length = HEADER.unpack(header)
            if len(payload := stream.read(length)) == length:
                yield Frame(job, kind, value, payload)


@dataclass(frozen=True)
class Result:
    command: str
    status: int | None  # 128 plus the signal for a command that was killed; None for one that still runs.
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    def __str__(self) -> str:
        return f"$ {self.command}\n{self.output}[{'running' if self.status is None else f'status {self.status}'}]"


class Process:
    """A shell command in a guest, with all the processes that it starts."""

    def __init__(self, channel: "Channel", job: int, command: str) -> None:
        self.command = command
        self.status: int | None = None
        self._channel = channel
        self._job = job
        self._streams = (bytearray(), bytearray())

    @property
    def running(self) -> bool:
        return self.status is None

    def so_far(self) -> Result:
        stdout, stderr = (bytes(stream).decode(errors="replace") for stream in self._streams)
        return Result(self.command, self.status, stdout, stderr)

    def finishes_within(self, timeout: float | None) -> bool:
        return self._channel.wait_until(lambda: not self.running, timeout)

    def wait(self, timeout: float | None = 60, check: bool = True) -> Result:
        """Waits for the end. Raises CommandFailed on a timeout and, with `check`, on a status other than 0."""
        __tracebackhide__ = True
        if not self.finishes_within(timeout):
            raise CommandFailed(f"still running after {timeout} s:\n{self.so_far()}")
        if check and self.status != 0:
            raise CommandFailed(f"command failed:\n{self.so_far()}")
        return self.so_far()

    def wait_for(self, pattern: str, timeout: float = 60) -> re.Match[str]:
        """Waits until the output matches a regular expression. Most programs need `stdbuf -oL` to print in time."""
        __tracebackhide__ = True
        expression = re.compile(pattern, re.MULTILINE)
        self._channel.wait_until(lambda: not self.running or bool(expression.search(self.so_far().output)), timeout)
        if match := expression.search(self.so_far().output):
            return match
        raise CommandFailed(f"no {pattern!r} in the output:\n{self.so_far()}")

    def signal(self, number: int) -> None:
        self._channel.send(Frame(self._job, Kind.SIGNAL, number))

    def stop(self, number: int = SIGKILL, timeout: float = 30) -> Result:
        self.signal(number)
        return self.wait(timeout, check=False)

    def take(self, frame: Frame) -> None:
        if frame.kind == Kind.EXIT:
            self.status = frame.value
        else:
            self._streams[frame.kind - Kind.STDOUT].extend(frame.payload)


def _packed(size: os.terminal_size) -> int:
    return (size.lines or 24) << 16 | (size.columns or 80)


class Attached(Process):
    """A command that can be given input, and whose output goes to our own as it comes."""

    _feeding = False  # Whether the agent still holds some of its input.

    def feed(self, data: bytes) -> None:
        """Waits until all of `data` is in the pipe of its standard input. Empty data closes that pipe."""
        self._feeding = True
        self._channel.send(Frame(self._job, Kind.STDIN, payload=data))
        self._channel.wait_until(lambda: not (data and self._feeding and self.running), None)

    def resize(self, size: os.terminal_size) -> None:
        self._channel.send(Frame(self._job, Kind.RESIZE, _packed(size)))

    def take(self, frame: Frame) -> None:
        if frame.kind == Kind.FED:
            self._feeding = False
        elif frame.kind == Kind.EXIT:
            super().take(frame)
        else:
            self._print(1 + frame.kind - Kind.STDOUT, frame.payload)

    def _print(self, descriptor: int, data: bytes) -> None:
        """A command whose output has nowhere to go gets SIGPIPE, as it would on the host."""
        with contextlib.suppress(GuestDied):
            try:
                while data:
                    select.select([], [descriptor], [])
                    with contextlib.suppress(BlockingIOError):
                        data = data[os.write(descriptor, data):]
            except OSError:
                self.signal(SIGPIPE)
            self._channel.send(Frame(self._job, Kind.TAKEN))


class Channel:
    """Other processes can share one channel. Each is a party, whose number is the upper half of its jobs' numbers."""

    def __init__(self, connection: socket.socket, patience: float, party: int = 0) -> None:
        self.open = True
        self.patience = patience
        self.other_parties: dict[int, Callable[[Frame], None]] = {}  # Where their frames go. These must not wait.
        self._ready = False
        self._connection = connection
        self._changed = threading.Condition()
        self._sending = threading.Lock()
        self._jobs = itertools.count(party << PARTY_SHIFT)
        self._running: dict[int, Process] = {}
        threading.Thread(target=self._listen, daemon=True).start()

    def wait_until(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        __tracebackhide__ = True
        with self._changed:
            self._changed.wait_for(lambda: condition() or not self.open, timeout and timeout * self.patience)
            if not condition() and not self.open:
                raise GuestDied("the guest stopped")
            return condition()

    def wait_for_agent(self, timeout: float) -> None:
        if not self.wait_until(lambda: self._ready, timeout):
            raise GuestDied("the guest did not finish booting")

    def send(self, frame: Frame) -> None:
        try:
            with self._sending:
                self._connection.sendall(bytes(frame))
        except OSError as error:
            raise GuestDied("the guest stopped") from error

    def spawn(self, command: str, kind: Kind = Kind.SPAWN) -> Process:
        """The command reads /dev/null."""
        process = Process(self, job := next(self._jobs), command)
        self._launch(process, Frame(job, kind))
        return process

    def attach(self, command: str, terminal: os.terminal_size | None) -> Attached:
        process = Attached(self, job := next(self._jobs), command)
        self._launch(process, Frame(job, Kind.ATTACH, _packed(terminal) if terminal else 0))
        return process

    def running(self) -> list[Process]:
        with self._changed:
            return list(self._running.values())

    def _launch(self, process: Process, request: Frame) -> None:
        if len(payload := os.fsencode(process.command)) > MOST_COMMAND_BYTES:
            raise CommandFailed(f"a command and its environment can have at most {MOST_COMMAND_BYTES} bytes")
        with self._changed:
            self._running[request.job] = process
        self.send(request._replace(payload=payload))

    def _listen(self) -> None:
        with self._connection:
            for frame in frames(self._connection):
                if forward := self.other_parties.get(frame.job >> PARTY_SHIFT):
                    forward(frame)
                    continue
                with self._changed:
                    self._ready |= frame.kind == Kind.READY
                    if process := self._running.get(frame.job):
                        process.take(frame)
                        if not process.running:
                            del self._running[frame.job]
                    self._changed.notify_all()
        with self._changed:
            self.open = False
            self._changed.notify_all()
