# SPDX-License-Identifier: GPL-2.0
"""The rows for User-Mode Linux, where pump/ drives each contender from inside the kernel."""

import bisect
import collections
import contextlib
import functools
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import transport
from bench.drivers import Link
from bench.measures import MIB, Crossing, Figures, Measure
from bench.rows import SPEED, Figure, Row
from rig import Guest, Pair, artifacts
from softhca_run.vm import console

PROFILE_LINES = 40
profiling = False


@functools.cache
def _modules() -> Path:
    kernel = artifacts.kernel("uml")
    tree = artifacts.BUILD_DIR / f"pump-{kernel.directory.name}"
    shutil.copytree(Path(__file__).parent / "pump", tree, dirs_exist_ok=True)
    artifacts.on_host("make", "-j2", "-C", kernel.directory / "build", "ARCH=um", f"M={tree}", "modules")
    return tree


def prepare(guest: Guest) -> None:
    crc = artifacts.Module.at(_modules() / "fast_crc.ko")
    guest.run(f"modprobe -a {' '.join(crc.dependencies)}; [ -d /sys/module/fast_crc ] || insmod {crc.path}")


def _print_profile(guest: Guest, data: Path) -> None:
    """perf cannot see the guest's modules, so the guest's own table names each address."""
    table = sorted((int(address, 16), name) for address, _, name, *_ in
                   map(str.split, guest.run("cat /proc/kallsyms").stdout.splitlines()))
    starts = [start for start, _ in table]
    samples = [int(word, 16) for word in artifacts.on_host("perf", "script", "-i", data, "-F", "ip").split()]
    counts = collections.Counter(table[bisect.bisect(starts, address) - 1][1] if address < starts[-1] + MIB
                                 else "(the host)" for address in samples)
    lines = (f"{100 * count / len(samples):5.1f}%  {name}\n" for name, count in counts.most_common(PROFILE_LINES))
    print(console.demangled("".join(lines)), file=sys.stderr)


@contextlib.contextmanager
def _profile(guest: Guest) -> Iterator[None]:
    data = artifacts.scratch() / "perf.data"
    with subprocess.Popen(["perf", "record", "-q", "-F", "10000", "-p", str(guest.pid), "-o", str(data)]) as perf:
        try:
            yield
        finally:
            perf.send_signal(signal.SIGINT)
    _print_profile(guest, data)


def _pump(pair: Pair, seconds: int, verb: str, size: int, settings: str) -> float:
    """Returns messages per second."""
    guest = pair.client.guest
    crossing = Crossing(pair.client if verb == "read" else pair.server)
    with _profile(guest) if profiling else contextlib.nullcontext():
        guest.run(f"insmod {_modules()}/pump.ko client={pair.client.ipv4} server={pair.server.ipv4} verb={verb} "
                  f"tcp={int(pair.client.link_type is None)} bytes={size} milliseconds={1000 * seconds} {settings}")
    figures = guest.run("cd /sys/module/pump/parameters; cat messages nanoseconds; rmmod pump").stdout
    messages, nanoseconds = map(int, figures.split())
    crossing.confirm(messages * size / (2 if "ping_pong" in settings else 1))
    return messages / nanoseconds * 1e9


def _stream(verb: str, size: int, depth: int, per_unit: float) -> Measure:
    def measure(pair: Pair, seconds: int) -> Figures:
        signal_every = 1 if pair.client.link_type is None or size > 4096 else 16
        return (_pump(pair, seconds, verb, size, f"depth={depth} signal_every={signal_every}") / per_unit,)
    return measure


def _latency(pair: Pair, seconds: int) -> Figures:
    return (1e6 / _pump(pair, seconds, "send", 64, "ping_pong=1 depth=32"),)


def _bandwidth(name: str, verb: str, kib: int, title: str = "", link: Link = Link(), depth: int = 16) -> Row:
    """TCP has no verbs, so it stands beside the WRITEs."""
    measure = _stream(verb, kib << 10, depth, MIB / (kib << 10))
    return Row(name, SPEED, (Figure(f"{kib} KiB {verb.upper()}{title}", "MiB/s"),),
               transport.whole(measure) if link.netem else measure, EVERYONE if verb == "write" else RDMA, link=link)


RDMA = ("softhca", "rxe", "siw")
EVERYONE = (*RDMA, "tcp")
ROWS = (
    *(_bandwidth(verb, verb, 64) for verb in ("write", "read")),
    _bandwidth("write-9000", "write", 64, ", MTU 9000", Link(mtu=9000)),
    _bandwidth("write-gro", "write", 64, ", batches split, GRO", Link(gro=True)),
    _bandwidth("write-far", "write", 64, ", 1 ms each way", Link(netem="delay 1ms"), 128),
    *(_bandwidth(f"{verb}-4k", verb, 4, depth=128) for verb in ("write", "send", "read")),
    Row("rate", SPEED, (Figure("64 B WRITE", "k/s"),), _stream("write", 64, 128, 1000), RDMA),
    Row("latency", SPEED, (Figure("64 B SEND latency", "µs", False),), _latency, EVERYONE),
)
