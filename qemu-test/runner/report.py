# SPDX-License-Identifier: GPL-2.0
"""What the devices can tell of a run: the QPs that failed, the error counters that moved, and who was waiting."""

import json
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rig.endpoint import Endpoint
from rig.guest import Guest

# These also cover the in-tree driver's names. rx_drop_qp_state is left out: it moves whenever one end is ready first.
ERROR_COUNTER = re.compile(r"err|drop(?!_qp_state)|exceeded|invalid|nak|retransmit|repaired|duplicate|out_of|overflow|"
                           r"injected")
MOST_SHOWN = 8

Record = dict[str, str | int | float]


def _in_each_namespace(guest: Guest, ends: Sequence[Endpoint], command: str) -> list[str]:
    namespaces = dict.fromkeys(end.namespace for end in ends) or {None: None}
    return [process.wait(check=False).stdout for process in [guest.start(command, name) for name in namespaces]]


def _value(name: str, text: str) -> str | int | float:
    """Addresses, keys and wr_ids stay in hexadecimal: not every reader of JSON has integers of 64 bits."""
    if name == "process":
        octets = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), text.encode())
        return octets.decode(errors="replace")
    return float(text) if name == "time" else int(text) if text.isdecimal() else text


def failures(guest: Guest) -> list[Record]:
    records: list[Record] = []
    for line in guest.run("grep -sH . /sys/kernel/debug/softhca/*/failures", check=False).stdout.splitlines():
        path, _, fields = line.partition("/failures:")
        pairs = (word.split("=", 1) for word in shlex.split(fields))
        records.append({"device": path.rpartition("/")[2], **{name: _value(name, text) for name, text in pairs}})
    return sorted(records, key=lambda record: float(record["time"]))


def error_counters(guest: Guest, ends: Sequence[Endpoint]) -> dict[str, dict[str, int]]:
    devices = {}
    for listing in _in_each_namespace(guest, ends, "rdma -j statistic show link"):
        for port in json.loads(listing or "[]"):
            if moved := {name: value for name, value in port.items() if value and ERROR_COUNTER.search(name)}:
                devices[port["ifname"]] = moved
    return devices


def waiting(guest: Guest, ends: Sequence[Endpoint]) -> list[Record]:
    """Every QP but QP1. iproute2 repeats a name in the JSON of a driver's fields, so this reads its text."""
    records: list[Record] = []
    for line in "".join(_in_each_namespace(guest, ends, "rdma -dd resource show qp")).split("link ")[1:]:
        patterns = {"device": r"^(\S+)/", "qp": r"lqpn (\d+)", "peer_qp": r"rqpn (\d+)", "type": r"type (\w+)",
                    "state": r"state (\w+)", "pid": r"pid (\d+)", "process": r"comm (\S+)",
                    "requests_in_flight": r"drv_requests_in_flight (\d+)",
                    "waiting_for": r"drv_waiting_for (.*?)\s*(drv_|$)"}
        record = {name: _value("", match[1]) for name, pattern in patterns.items()
                  if (match := re.search(pattern, line, re.MULTILINE))}
        if record["type"] != "GSI":
            records.append(record)
    return records


def _qp(record: Record) -> str:
    owner = f"{record['process']}[{record['pid']}]" if "pid" in record else record.get("module", "the kernel")
    peer = f", to QP {record['peer_qp']}" if record.get("peer_qp") else ""
    where = f" at {record['peer']}" if "peer" in record else ""
    return f"{record['device']} {str(record['type']).upper()} QP {record['qp']} of {owner}{peer}{where}"


def _failure(record: Record) -> Iterator[str]:
    seconds = float(record["time"])
    clock = f"{time.strftime('%H:%M:%S', time.localtime(seconds))}.{int(seconds % 1 * 1000):03}"
    yield f"  {clock} {_qp(record)}: {record['cause']}"
    if "peers_request" in record:
        yield f"      the peer's request: {record['peers_request']}"
    if "request" in record:
        remote = " at {remote_address} with rkey {rkey}" if "rkey" in record else ""
        injected = ", failed by a fault rule" if "injected" in record else ""
        wr_id = ", wr_id {wr_id}," if "wr_id" in record else ""
        yield ("      its request: {request}" + wr_id + " of {bytes} bytes" + remote + injected).format_map(record)
    if "check" in record:
        wanted = " for {key_bytes} bytes at {key_address}" if "key_bytes" in record else ""
        region = ", which is {region_bytes} bytes at {region_address}" if "region_bytes" in record else ""
        yield ("      key {key}" + wanted + ": {check}" + region).format_map(record)


@dataclass
class Report:
    status: int
    outcome: str
    failures: list[Record] = field(default_factory=list)
    counters: dict[str, dict[str, int]] = field(default_factory=dict)
    waiting: list[Record] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        yield self.outcome
        for record in self.failures[:MOST_SHOWN]:
            yield from _failure(record)
        if len(self.failures) > MOST_SHOWN:
            yield f"  and {len(self.failures) - MOST_SHOWN} more QPs failed, which --report would list"
        for record in self.waiting:
            state = f"waits for {record['waiting_for']}" if "waiting_for" in record else "is there"
            yield f"  {_qp(record)}, in {record['state']}, {state}"
        for device, moved in self.counters.items():
            yield f"  {device} counted " + ", ".join(f"{name} {value}" for name, value in moved.items())
        if not (self.failures or self.counters):
            yield "  no RDMA error was recorded"
