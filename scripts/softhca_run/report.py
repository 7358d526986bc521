# SPDX-License-Identifier: GPL-2.0
"""How a command went, in words and as JSON."""

import dataclasses
import json
import signal
import textwrap
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field

from softhca_run.evidence import Counters, Record, Stack
from softhca_run.vm.machine import Machine

MOST_SHOWN = 8
MOST_NAMED = 3
WIDTH = 116


def _owner(record: Record) -> str:
    return f"{record['process']}[{record['pid']}]" if "pid" in record else str(record.get("module") or "the kernel")


def _qp(record: Record) -> str:
    peer = f", to QP {record['peer_qp']}" if record.get("peer_qp") else ""
    where = f" at {record['peer']}" if "peer" in record else ""
    return f"{record['device']} {str(record['type']).upper()} QP {record['qp']} of {_owner(record)}{peer}{where}"


def _requests(record: Record) -> Iterator[str]:
    if "peers_request" in record:
        yield f"      the peer's request: {record['peers_request']}"
    if "request" in record:
        remote = " at {remote_address} with rkey {rkey}" if "rkey" in record else ""
        injected = ", failed by a fault rule" if "injected" in record else ""
        wr_id = ", wr_id {wr_id}," if "wr_id" in record else ""
        yield ("      its request: {request}" + wr_id + " of {bytes} bytes" + remote + injected).format_map(record)


def _finding(record: Record) -> Iterator[str]:
    where = _qp(record) if "qp" in record else f"{record['device']}, {_owner(record)}"
    times = f", {record['count']} times" if record["count"] != 1 else ""
    yield f"  {record['kind']}{', perhaps only a probe' if 'probe' in record else ''}: {where}{times}"
    yield from _requests(record)
    yield from textwrap.wrap(str(record["message"]), WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)


def _failure(record: Record) -> Iterator[str]:
    seconds = float(record["time"])
    clock = f"{time.strftime('%H:%M:%S', time.localtime(seconds))}.{int(seconds % 1 * 1000):03}"
    yield f"  {clock} {_qp(record)}: {record['cause']}"
    yield from _requests(record)
    if "check" in record:
        wanted = " for {key_bytes} bytes at {key_address}" if "key_bytes" in record else ""
        region = ", which is {region_bytes} bytes at {region_address}" if "region_bytes" in record else ""
        yield ("      key {key}" + wanted + ": {check}" + region).format_map(record)


def _waiting(record: Record) -> str:
    state = f"waits for {record['waiting_for']}" if "waiting_for" in record else "is there"
    return f"  {_qp(record)}, in {record['state']}, {state}"


def _stack(stack: Stack) -> Iterator[str]:
    threads = "" if stack.threads == [stack.pid] else f", thread {', '.join(map(str, stack.threads))},"
    where = f" in the kernel's {stack.in_kernel}" if stack.in_kernel else ""
    yield f"  {stack.process}[{stack.pid}]{threads} is {stack.state}{where}"
    yield from (f"      #{depth} {frame}" for depth, frame in enumerate(stack.frames))


def _some(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else "")


@dataclass
class Report:
    status: int
    outcome: str
    findings: list[Record] = field(default_factory=list)
    seed: str | None = None  # Of --strict.
    failures: list[Record] = field(default_factory=list)
    counters: Counters = field(default_factory=dict)
    waiting: list[Record] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)
    out_of_memory: list[Record] = field(default_factory=list)
    cores: list[str] = field(default_factory=list)
    discarded: list[str] = field(default_factory=list)

    def json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2) + "\n"

    def paragraphs(self, options: Namespace) -> Iterator[str]:
        """A shell's status is only that of its last command, so it gets no account."""
        if self.status and options.command:
            yield "\n".join(self._account())
        elif findings := self._findings():
            yield "\n".join(["these were found:" if self.status else "the command succeeded, but:", *findings])
        if self.failures and not (self.status and options.command):
            first, count = self.failures[0], len(self.failures)
            yield (f"{'1 QP' if count == 1 else f'{count} QPs'} failed, though the command did not; --report lists "
                   f"them. The first was {_qp(first)}: {first['cause']}")
        if self.out_of_memory:
            victims = _some([f"{victim['process']}[{victim['pid']}]" for victim in self.out_of_memory])
            yield (f"the guest ran out of memory, and killed {victims}. It has {options.memory or Machine.memory_mib}M,"
                   " and --memory gives it more")
        for core in self.cores:
            yield f"core dumped to {core}"
        if self.discarded:
            fate = "will be discarded with the guest" if options.inside else "were discarded"
            where = " to --start" if options.inside else ""
            yield f"writes to {_some(self.discarded)} {fate}. To keep them, add `--writable .`{where}"

    def _findings(self) -> list[str]:
        findings = sorted(self.findings, key=lambda record: "probe" in record)
        lines = [line for record in findings[:MOST_SHOWN] for line in _finding(record)]
        if len(findings) > MOST_SHOWN:
            lines.append(f"  and {len(findings) - MOST_SHOWN} more findings, which --report would list")
        return lines

    def _account(self) -> Iterator[str]:
        yield self.outcome + ("" if self.seed is None else f" (--seed {self.seed})")
        yield from self._findings()
        for record in self.failures[:MOST_SHOWN]:
            yield from _failure(record)
        if len(self.failures) > MOST_SHOWN:
            yield f"  and {len(self.failures) - MOST_SHOWN} more QPs failed, which --report would list"
        for pid in dict.fromkeys([*(qp.get("pid") for qp in self.waiting), *(stack.pid for stack in self.stacks)]):
            yield from (_waiting(qp) for qp in self.waiting if qp.get("pid") == pid)
            yield from (line for stack in self.stacks if stack.pid == pid for line in _stack(stack))
        for device, moved in self.counters.items():
            yield f"  {device} counted " + ", ".join(f"{name} {value}" for name, value in moved.items())
        if not (self.findings or self.failures or self.counters):
            yield "  no RDMA error was recorded"


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number

    def report(self) -> Report:
        return Report(128 + self.number, f"ended by {signal.Signals(self.number).name}")
