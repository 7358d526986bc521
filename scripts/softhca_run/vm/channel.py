# SPDX-License-Identifier: GPL-2.0
"""The host's end of the conversation with boot/agent.c: starts commands in a guest and collects what they print."""

import contextlib
import enum
import itertools
import os
import re
import socket
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from signal import SIGKILL
from typing import BinaryIO

FRAME = struct.Struct("<4I")
Kind = enum.IntEnum("Kind", ["SPAWN", "SIGNAL", "STDIN", "READY", "FED", "STDOUT", "STDERR", "EXIT"], start=0)
MOST_INPUT_BYTES = 1 << 16
MOST_COMMAND_BYTES = (1 << 17) - 1


class CommandFailed(AssertionError):
    """A command in the guest failed, or outlasted its time limit."""


class GuestDied(AssertionError):
    """The guest stopped, or stopped answering."""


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

    def __init__(self, channel: "Channel", job: int, command: str, echo: tuple[BinaryIO, BinaryIO] | None) -> None:
        self.command = command
        self.status: int | None = None
        self.feeding = False  # Whether the agent still holds some of its input.
        self._channel = channel
        self._job = job
        self._echo = echo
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
        self._channel.send(Kind.SIGNAL, self._job, value=number)

    def feed(self, data: bytes) -> None:
        """Waits until all of `data` is in the pipe of its standard input. Empty data closes that pipe."""
        self.feeding = True
        self._channel.send(Kind.STDIN, self._job, payload=data)
        self._channel.wait_until(lambda: not (data and self.feeding and self.running), None)

    def stop(self, number: int = SIGKILL, timeout: float = 30) -> Result:
        self.signal(number)
        return self.wait(timeout, check=False)

    def take_output(self, stream: int, data: bytes) -> None:
        if self._echo:
            with contextlib.suppress(BrokenPipeError):
                self._echo[stream].write(data)
                self._echo[stream].flush()
        else:
            self._streams[stream].extend(data)


class Channel:
    def __init__(self, connection: socket.socket, patience: float) -> None:
        self.open = True
        self._ready = False
        self._connection = connection
        self._patience = patience
        self._changed = threading.Condition()
        self._sending = threading.Lock()
        self._jobs = itertools.count()
        self._running: dict[int, Process] = {}
        threading.Thread(target=self._listen, daemon=True).start()

    def wait_until(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        __tracebackhide__ = True
        with self._changed:
            self._changed.wait_for(lambda: condition() or not self.open, timeout and timeout * self._patience)
            if not condition() and not self.open:
                raise GuestDied("the guest stopped")
            return condition()

    def wait_for_agent(self, timeout: float) -> None:
        if not self.wait_until(lambda: self._ready, timeout):
            raise GuestDied("the guest did not finish booting")

    def send(self, kind: Kind, job: int, value: int = 0, payload: bytes = b"") -> None:
        try:
            with self._sending:
                self._connection.sendall(FRAME.pack(kind, job, value, len(payload)) + payload)
        except OSError as error:
            raise GuestDied("the guest stopped") from error

    def spawn(self, command: str, echo: tuple[BinaryIO, BinaryIO] | None = None, fed: bool = False) -> Process:
        """With `echo`, the command's two output streams go to those files as they come, and are not kept.

        One command at a time can be `fed` its standard input. The others read /dev/null.
        """
        if len(payload := os.fsencode(command)) > MOST_COMMAND_BYTES:
            raise CommandFailed(f"a command and its environment can have at most {MOST_COMMAND_BYTES} bytes")
        job = next(self._jobs)
        with self._changed:
            process = self._running[job] = Process(self, job, command, echo)
        self.send(Kind.SPAWN, job, fed, payload)
        return process

    def running(self) -> list[Process]:
        with self._changed:
            return list(self._running.values())

    def _listen(self) -> None:
        with self._connection, self._connection.makefile("rb") as stream, contextlib.suppress(ConnectionError):
            while len(header := stream.read(FRAME.size)) == FRAME.size:
                kind, job, value, length = FRAME.unpack(header)
                payload = stream.read(length)
                with self._changed:
                    if kind == Kind.READY:
                        self._ready = True
                    elif kind == Kind.FED:
                        self._running[job].feeding = False
                    elif kind == Kind.EXIT:
                        self._running.pop(job).status = value
                    else:
                        self._running[job].take_output(kind - Kind.STDOUT, payload)
                    self._changed.notify_all()
        with self._changed:
            self.open = False
            self._changed.notify_all()
