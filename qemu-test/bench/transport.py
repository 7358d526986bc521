# SPDX-License-Identifier: GPL-2.0
"""Measurements of the transport: bad links, crowds and short queues. A pair's IPv6 addresses serve as a second peer."""

import json
import re

from bench.measures import MIB, Figures, Measure, Stream, bench_qps, bench_qps_command, tcp
from rig import Pair

PACKET_PAYLOAD = 1024  # The path MTU that a netdev MTU of 1500 allows.
MEGABIT = 1e6 / 8

SHAPE = """
tc qdisc add dev {netdev} root handle 1: prio bands 2 priomap 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0
tc qdisc add dev {netdev} parent 1:2 netem rate 10mbit limit 100000
tc filter add dev {netdev} parent 1: protocol {protocol} u32 match u32 0 0 flowid 1:2
"""


def _is_tcp(pair: Pair) -> bool:
    return pair.server.link_type is None


def goodput(work: str, size: int, depth: int, count_packets: bool = False) -> Measure:
    def measure(pair: Pair, seconds: int) -> Figures:
        if _is_tcp(pair):
            return (tcp(pair, seconds)[0], None)[:1 + count_packets]
        stream = Stream.run(pair, work, 1, size, depth, seconds)
        packets = stream.frames and stream.frames * PACKET_PAYLOAD / stream.total_bytes
        return (stream.mib_per_second, packets)[:1 + count_packets]
    return measure


def whole(inner: Measure) -> Measure:
    """Lets batches cross a link with netem unsplit, or the splitting would be what limits the speed."""
    def measure(pair: Pair, seconds: int) -> Figures:
        for end in pair.ends:
            end.run(f"ethtool -K {end.netdev} tx-udp-segmentation on tso on")
        figures = inner(pair, seconds)
        pair.split_batches()
        return figures
    return measure


def crowd(verb: str, megabits: int) -> Measure:
    def measure(pair: Pair, seconds: int) -> Figures:
        if _is_tcp(pair):
            return 100 * tcp(pair, seconds, "-P 128 -l 64K")[0] * MIB / (megabits * MEGABIT), None
        stream = Stream.run(pair, verb, 128, 65536, 1, seconds)
        return 100 * stream.total_bytes / stream.seconds / (megabits * MEGABIT), stream.dead_qps
    return measure


def _round_trip(pair: Pair, seconds: int) -> float | None:
    """In microseconds, over IPv4. None if the connection died."""
    if _is_tcp(pair):
        server = pair.serve("sockperf server --tcp -i {address}")
        report = pair.client.run(f"sockperf ping-pong --tcp -i {pair.server.ipv4} -m 64 -t {seconds} --full-rtt").stdout
        server.stop()
        return float(re.findall(r"Round trip is ([\d.]+)", report)[0])
    stream = bench_qps(pair, f"write 1 64 1 {seconds}")
    return None if stream["dead"] else 1e6 * stream["seconds"] / max(1, stream["messages"])


def beside_a_slow_peer(pair: Pair, seconds: int) -> Figures:
    pair.client.run(SHAPE.format(netdev=pair.client.netdev, protocol="ipv6"))
    alone = _round_trip(pair, seconds)
    before = pair.server.traffic()["rx_bytes"]
    if _is_tcp(pair):
        others = list(pair.start("iperf3 -s -1", "iperf3 -c {peer} -P 64 -t 600", ipv6=True))
    else:
        others = [pair.client.start(bench_qps_command(pair, "write 64 262144 2 600", ipv6=True))]
    pair.server.wait_until(f"[ $(cat /sys/class/net/{pair.server.netdev}/statistics/rx_bytes) -gt {before + 200_000} ]")
    beside = _round_trip(pair, seconds)
    for process in others:
        process.stop()
    pair.client.run(f"tc qdisc del dev {pair.client.netdev} root")
    return alone, beside


def two_senders(megabits: int) -> Measure:
    def measure(pair: Pair, seconds: int) -> Figures:
        if _is_tcp(pair):
            _, client = pair.run("iperf3 -s -1", f"iperf3 -c {{peer}} -J -P 2 -t {seconds}")
            rates = [each["receiver"]["bits_per_second"] / 8 for each in json.loads(client.stdout)["end"]["streams"]]
        else:
            commands = [bench_qps_command(pair, f"write 1 65536 4 {seconds}", ipv6) for ipv6 in (False, True)]
            reports = [json.loads(sender.wait().stdout) for sender in [pair.client.start(each) for each in commands]]
            rates = [65536 * report["messages"] / report["seconds"] for report in reports]
        return 100 * sum(rates) / (megabits * MEGABIT), 100 * min(rates) / max(1, sum(rates))
    return measure


def shallow(per_second: int, receives: int) -> Measure:
    def measure(pair: Pair, seconds: int) -> Figures:
        return (bench_qps(pair, f"paced 1 {per_second} {receives} {seconds}")["per_second"] / 1000,)
    return measure
