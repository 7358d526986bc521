# SPDX-License-Identifier: GPL-2.0
"""Reads what a guest can tell of a command: findings, failed and waiting QPs, counters, stacks and killed processes."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from softhca_run.cluster import NODES, Device, in_namespace
from softhca_run.vm.channel import Process
from softhca_run.vm.guest import Access

# These also cover the in-tree driver's names. rx_drop_qp_state is left out: it moves whenever one end is ready first.
ERROR_COUNTER = re.compile(r"err|drop(?!_qp_state)|exceeded|invalid|nak|retransmit|repaired|duplicate|out_of|overflow|"
                           r"injected")
LOGS = "/sys/kernel/debug/softhca/*/failures /sys/kernel/debug/softhca/*/findings"
COUNTERS = " ".join(f"{top}/sys/class/infiniband/*/ports/1/hw_counters" for top in ("", f"{NODES}/*"))
MOST_STACKS = 32
MOST_FRAMES = 24
STACK_SECONDS = 20

Record = dict[str, str | int | float]
Counters = dict[str, dict[str, int]]


@dataclass
class Stack:
    """Of the threads of one process that stand at the same place."""

    pid: int
    process: str
    threads: list[int]
    state: str  # Such as "running" or "sleeping".
    in_kernel: str  # The function in which they sleep, if the kernel says.
    frames: list[str]


def _value(name: str, text: str) -> str | int | float:
    """Addresses, keys and wr_ids stay in hexadecimal: not every reader of JSON has integers of 64 bits."""
    if name == "process":
        octets = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), text.encode())
        return octets.decode(errors="replace")
    return float(text) if name == "time" else int(text) if text.isdecimal() else text


def read(guest: Access, with_counters: bool) -> Process:
    """Its output is a listing for `failures`, `findings` and `error_counters`."""
    return guest.chore(f"grep -rsH . {LOGS} {COUNTERS if with_counters else ''}; :")


def _log(listing: str, file: str) -> list[Record]:
    records: list[Record] = []
    for device, fields in re.findall(rf"^/sys/kernel/debug/softhca/([^/]*)/{file}:(.*)", listing, re.MULTILINE):
        pairs = (word.split("=", 1) for word in shlex.split(fields))
        records.append({"device": device, **{name: _value(name, text) for name, text in pairs}})
    return sorted(records, key=lambda record: float(record["time"]))


def failures(listing: str) -> list[Record]:
    return _log(listing, "failures")


def findings(listing: str) -> list[Record]:
    return _log(listing, "findings")


def error_counters(listing: str, since: Counters) -> Counters:
    devices: Counters = {}
    for device, name, value in sorted(re.findall(r"/([^/]+)/ports/1/hw_counters/(\w+):(\d+)", listing)):
        if ERROR_COUNTER.search(name) and (rise := int(value) - since.get(device, {}).get(name, 0)) > 0:
            devices.setdefault(device, {})[name] = rise
    return devices


def waiting(guest: Access, devices: Iterable[Device]) -> list[Record]:
    """Every QP but QP1. iproute2 repeats a name in the JSON of a driver's fields, so this reads its text."""
    patterns = {"device": r"^(\S+)/", "qp": r"lqpn (\d+)", "peer_qp": r"rqpn (\d+)", "type": r"type (\w+)",
                "state": r"state (\w+)", "pid": r"pid (\d+)", "process": r"comm (\S+)",
                "requests_in_flight": r"drv_requests_in_flight (\d+)",
                "waiting_for": r"drv_waiting_for (.*?)\s*(drv_|$)"}
    namespaces = dict.fromkeys(device.node for device in devices) or {None: None}
    askers = [guest.start(f"{in_namespace(namespace)}rdma -dd resource show qp") for namespace in namespaces]
    records = [{name: _value("", match[1]) for name, pattern in patterns.items()
                if (match := re.search(pattern, line, re.MULTILINE))}
               for line in "".join(asker.wait(check=False).stdout for asker in askers).split("link ")[1:]]
    return [record for record in records if record["type"] != "GSI"]


def _frames(listing: str) -> list[str]:
    return [f"{symbol.strip() or address} ({(source or module).rpartition('/')[2]})" for address, symbol, module, source
            in re.findall(r"^#\d+ +(\w+)(.*?) - (.*)(?:\n {4}(.*))?", listing, re.MULTILINE)]


def _stacks_of(pid: int, listing: str) -> list[Stack]:
    name, _, rest = listing.partition("\n")
    unwound = dict(re.findall(r"^TID (\d+):\n((?:[# ].*\n)*)", rest, re.MULTILINE))
    places: dict[tuple[str, ...], list[int]] = {}
    functions = dict(re.findall(r"^/proc/\d+/task/(\d+)/wchan:(\D.*)", rest, re.MULTILINE))
    for thread, state in re.findall(r"^/proc/\d+/task/(\d+)/status:State:.*\((.*)\)", rest, re.MULTILINE):
        place = (state, functions.get(thread, ""), *_frames(unwound.get(thread, "")))
        places.setdefault(place, []).append(int(thread))
    return [Stack(pid, name, sorted(threads), place[0], place[1], list(place[2:])) for place, threads in places.items()]


def stacks(guest: Access, pids: list[int]) -> list[Stack]:
    """Where a thread sleeps is read first, since unwinding its stack wakes it. The kernel's own threads have no exe."""
    script = f"""cd /proc/$pid; [ -e exe ]; cat comm
        grep -sH State: /proc/$pid/task/*/status; grep -sH . /proc/$pid/task/*/wchan
        timeout -s KILL {STACK_SECONDS * guest.machine.patience} eu-stack --module --source -n {MOST_FRAMES} -p $pid"""
    askers = {pid: guest.start(f"pid={pid}; {script}") for pid in pids[:MOST_STACKS]}
    return [stack for pid, asker in askers.items() for stack in _stacks_of(pid, asker.wait(check=False).stdout)]


def killed_for_memory(log: str) -> list[Record]:
    return [{"pid": int(pid), "process": name}
            for pid, name in re.findall(r"Out of memory.*: Killed process (\d+) \((.*)\) total-vm", log)]
