# SPDX-License-Identifier: GPL-2.0
"""The measurements. Each takes a pair and a duration, returns figures, and fails if its bytes missed the link."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rig import Endpoint, Pair, artifacts, nvme, perftest
from softhca_run.vm.channel import Result

Figures = tuple[float | None, ...]
Measure = Callable[[Pair, int], Figures]

MIB = 1 << 20
GIB = 1 << 30
LATENCY_ROUNDS_PER_SECOND = 2000
CALIBRATION_ATTEMPTS = 4
ENOUGH_MESSAGES = 10


class Bound(float):
    """A figure from too few messages. The true one is below it, and no ratio is drawn from it."""


class Crossing:
    """Watches an end's netdev, to prove that the bytes which a program reports really arrived there."""

    def __init__(self, receiver: Endpoint) -> None:
        self._receiver = receiver
        self._before = receiver.traffic()

    def confirm(self, claimed_bytes: float) -> int:
        """Returns the number of frames that arrived, counting those that are then dropped on purpose."""
        arrived = {name: value - self._before[name] for name, value in self._receiver.traffic().items()}
        if arrived["rx_bytes"] < claimed_bytes:
            raise AssertionError(f"{claimed_bytes:.0f} bytes were reported, but {arrived['rx_bytes']} crossed the link")
        return arrived["rx_packets"]


def _receiver(pair: Pair, verb: str) -> Endpoint:
    return pair.client if verb == "read" else pair.server


def _run_perftest(pair: Pair, program: str, options: str, seconds: int) -> Result:
    """perftest calibrates its clock after the run. If a busy host spoils that, it prints zeroes, and is run again."""
    command = perftest.command(program, options)
    if pair.server.link_type == "siw":
        command = f"{program} -d {{device}} -R -F {options}"  # iWARP connects only through rdma_cm.
    for _ in range(CALIBRATION_ATTEMPTS):
        _, client = pair.run(command, timeout=60 + seconds)
        if "Correlation coefficient" not in client.output:
            return client
        print("perftest could not calibrate its clock; measuring again", file=sys.stderr)
    raise AssertionError("perftest cannot calibrate its clock")


def _perftest_bandwidth(pair: Pair, verb: str, options: str, seconds: int) -> perftest.Bandwidth:
    crossing = Crossing(_receiver(pair, verb))
    figures = perftest.Bandwidth.of(_run_perftest(pair, f"ib_{verb}_bw", f"{options} -D {seconds}", seconds))
    crossing.confirm(figures.iterations * figures.message_bytes)
    return figures


def tcp(pair: Pair, seconds: int, options: str = "") -> tuple[float, float]:
    """Returns iperf3's MiB/s, and its CPU seconds per GiB."""
    crossing = Crossing(pair.server)
    _, client = pair.run("iperf3 -s -1", f"cat /proc/uptime >&2; iperf3 -c {{peer}} -J -t {seconds} {options}; "
                                         "cat /proc/uptime >&2", timeout=60 + seconds)
    received = json.loads(client.stdout)["end"]["sum_received"]
    crossing.confirm(received["bytes"])
    start, idle_before, end, idle_after = map(float, client.stderr.split())
    busy = (end - start) * pair.server.guest.machine.cpus - (idle_after - idle_before)
    return received["bytes"] / received["seconds"] / MIB, busy / received["bytes"] * GIB


def bandwidth(verb: str, options: str = "") -> Measure:
    def measure(pair: Pair, seconds: int) -> Figures:
        if pair.server.link_type is None:
            return (tcp(pair, seconds)[0],)
        return (_perftest_bandwidth(pair, verb, f"-s 65536 {options}", seconds).mib_per_second,)
    return measure


def message_rate(pair: Pair, seconds: int) -> Figures:
    return (_perftest_bandwidth(pair, "write", "-s 64", seconds).messages_per_second / 1000,)


def latency(verb: str) -> Measure:
    def measure(pair: Pair, seconds: int) -> Figures:
        crossing = Crossing(_receiver(pair, verb))
        rounds = LATENCY_ROUNDS_PER_SECOND * seconds
        figures = perftest.Latency.of(_run_perftest(pair, f"ib_{verb}_lat", f"-s 64 -n {rounds}", seconds))
        crossing.confirm(figures.iterations * 64)
        return figures.median_us, figures.p99_us
    return measure


def bench_qps_command(pair: Pair, arguments: str, ipv6: bool = False) -> str:
    devices = " ".join(f"{end.device} {end.gid_index(ipv6)}" for end in (pair.client, pair.server))
    return f"{artifacts.program('bench_qps')} {devices} {arguments}"


def bench_qps(pair: Pair, arguments: str, ipv6: bool = False) -> Any:
    return json.loads(pair.client.run(bench_qps_command(pair, arguments, ipv6), timeout=120).stdout)


@dataclass(frozen=True)
class Stream:
    messages: int
    size: int
    dead_qps: int
    seconds: float
    cpu_seconds: float
    messages_by_qp: list[int]
    frames: int | None  # Unknown if some requests never finished, since their packets cannot be told apart.

    @classmethod
    def run(cls, pair: Pair, verb: str, qps: int, size: int, depth: int, seconds: int) -> "Stream":
        crossing = Crossing(_receiver(pair, verb))
        report = bench_qps(pair, f"{verb} {qps} {size} {depth} {seconds}")
        frames = crossing.confirm(report["messages"] * size)
        return cls(report["messages"], size, report["dead"], report["seconds"], report["cpu_seconds"],
                   report["messages_in_time"], None if report["unfinished"] else frames)

    @property
    def total_bytes(self) -> int:
        return self.messages * self.size

    @property
    def mib_per_second(self) -> float:
        if self.messages < ENOUGH_MESSAGES:
            return Bound((self.total_bytes + self.size) / self.seconds / MIB)
        return self.total_bytes / self.seconds / MIB

    @property
    def smallest_share(self) -> float:
        return min(self.messages_by_qp) / max(1, sum(self.messages_by_qp))


def cpu_per_byte(pair: Pair, seconds: int) -> Figures:
    if pair.server.link_type is None:
        return (tcp(pair, seconds)[1],)
    stream = Stream.run(pair, "write", qps=1, size=65536, depth=16, seconds=seconds)
    return (stream.cpu_seconds / stream.total_bytes * GIB,)


def fairness(qps: int, size: int) -> Measure:
    def measure(pair: Pair, seconds: int) -> Figures:
        return (100 * qps * Stream.run(pair, "write", qps, size, depth=2, seconds=seconds).smallest_share,)
    return measure


def qp_cost(pair: Pair, _seconds: int) -> Figures:
    report = bench_qps(pair, "cost 2000")
    return report["kib_per_qp"], report["seconds_per_qp"] * 1e6


def idle_cpu(pair: Pair, seconds: int) -> Figures:
    report = bench_qps(pair, f"idle 16 4096 1 {seconds}")
    return (max(0.0, 100 * report["cpu_seconds"] / report["seconds"]),)


def nvme_reads(pair: Pair, seconds: int) -> Figures:
    """Leaves the disk attached, so it comes last on its link. null_blk keeps storage out of the figures."""
    pair.server.run("modprobe null_blk")
    disk = nvme.attach(pair, "/dev/nullb0")
    crossing = Crossing(pair.client)
    report = pair.client.run(f"fio --output-format=json --filename={disk} --direct=1 --ioengine=libaio --thread "
                             f"--time_based --runtime={seconds} --name=random --rw=randread --bs=4k --iodepth=32 "
                             "--name=sequential --stonewall --rw=read --bs=128k --iodepth=8", timeout=60 + 2 * seconds)
    random, sequential = (job["read"] for job in json.loads(report.stdout)["jobs"])
    crossing.confirm(random["io_bytes"] + sequential["io_bytes"])
    return random["iops"] / 1000, sequential["bw_bytes"] / MIB
