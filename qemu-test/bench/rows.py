# SPDX-License-Identifier: GPL-2.0
"""What is measured, on which link and for which drivers: the rows of the tables."""

from dataclasses import dataclass

from bench import measures
from bench.drivers import Link


@dataclass(frozen=True)
class Figure:
    title: str
    unit: str
    more_is_better: bool = True


@dataclass(frozen=True)
class Row:
    name: str
    table: str
    figures: tuple[Figure, ...]
    measure: measures.Measure
    usual: tuple[str, ...]  # The drivers of a default run.
    others: tuple[str, ...] = ()  # Those to which the row also applies.
    link: Link = Link()
    duration_factor: int = 1


FORMATS = ("t4", "irdma")
RIVALS = ("softhca", *FORMATS, "rxe")
MIXED = ("to-rxe", "from-rxe")
TID_RIVALS = ("softhca", "tid=0", "rxe")

SPEED, COST, PEER, BAD_LINK = TABLES = ("Speed", "Cost and fairness", "With rxe as the peer", "1 MiB on a bad link")

BAD_LINKS = {
    "whole": ("clean, batches whole", Link()),
    "clean": ("clean", Link(split=True)),
    "loss0.1": ("0.1% loss", Link(loss=0.1)),
    "loss1": ("1% loss", Link(loss=1)),
    "loss5": ("5% loss", Link(loss=5)),
    "delay": ("1 ms each way", Link(netem="delay 1ms")),
    "delay-loss1": ("1 ms each way, 1% loss", Link(loss=1, netem="delay 1ms")),
    "delay-reorder": ("1 ms each way, 10% reordering", Link(netem="delay 1ms reorder 10%")),
}


def _rate(title: str) -> tuple[Figure]:
    return (Figure(title, "MiB/s"),)


def _bad_link_row(verb: str, name: str, title: str, link: Link) -> Row:
    figures: tuple[Figure, ...] = _rate(f"{verb.upper()}, {title}")
    count_packets = link.layout.split
    if count_packets:
        figures += (Figure("… packets sent per packet needed", "", False),)
    measure = measures.goodput(verb, count_packets)
    return Row(f"tid-{verb}-{name}", BAD_LINK, figures, measure, TID_RIVALS, FORMATS, link)


ROWS = (
    Row("write", SPEED, _rate("64 KiB WRITE"), measures.bandwidth("write"), (*RIVALS, "siw", "tcp")),
    *(Row(verb, SPEED, _rate(f"64 KiB {verb.upper()}"), measures.bandwidth(verb), (*RIVALS, "siw"))
      for verb in ("read", "send")),
    Row("write-9000", SPEED, _rate("64 KiB WRITE, MTU 9000"), measures.bandwidth("write"), (*RIVALS, "tcp"), ("siw",),
        Link(mtu=9000)),
    *(Row(f"{verb}-9000", SPEED, _rate(f"64 KiB {verb.upper()}, MTU 9000"), measures.bandwidth(verb), RIVALS, ("siw",),
          Link(mtu=9000)) for verb in ("read", "send")),
    Row("write-split", SPEED, _rate("64 KiB WRITE, batches split"), measures.bandwidth("write"), RIVALS,
        link=Link(split=True)),
    Row("rate", SPEED, (Figure("64 B WRITE", "k/s"),), measures.message_rate, (*RIVALS, "siw")),
    *(Row(f"{verb}-latency", SPEED, (Figure(f"64 B {verb.upper()} latency", "µs", False),
                                     Figure("… 99th percentile", "µs", False)), measures.latency(verb),
          (*RIVALS, "siw")) for verb in ("send", "read")),
    Row("qps-16", SPEED, _rate("64 KiB WRITE, 16 QPs"), measures.bandwidth("write", "-q 16 -t 16"), RIVALS),
    Row("qps-1024", SPEED, _rate("64 KiB WRITE, 1,024 QPs"), measures.bandwidth("write", "-q 1024 -t 2 -Q 1"), RIVALS,
        duration_factor=4),

    Row("fair-16", COST, (Figure("Slowest of 16 QPs", "% of mean"),), measures.fairness(16, 65536), RIVALS),
    Row("fair-1024", COST, (Figure("Slowest of 1,024 QPs", "% of mean"),), measures.fairness(1024, 4096), RIVALS,
        duration_factor=2),
    Row("cpu", COST, (Figure("CPU time, 64 KiB WRITE", "s/GiB", False),), measures.cpu_per_byte, (*RIVALS, "tcp")),
    Row("idle", COST, (Figure("CPU use, 16 idle QPs", "% of a CPU", False),), measures.idle_cpu, RIVALS),
    Row("qp-cost", COST, (Figure("Kernel memory per QP", "KiB", False), Figure("QP create and destroy", "µs", False)),
        measures.qp_cost, RIVALS),

    *(Row(f"peer-{verb}", PEER, _rate(f"64 KiB {verb.upper()}, batches split"), measures.bandwidth(verb),
          (*MIXED, "rxe"), link=Link(split=True)) for verb in ("write", "read")),

    *(_bad_link_row(verb, name, *condition) for name, condition in BAD_LINKS.items() for verb in ("write", "read")),
    Row("tid-bottleneck", BAD_LINK, (Figure("Two WRITE senders, one 100 Mbit/s queue", "MiB/s"),
                                     Figure("… the slower one's share", "%")), measures.shared_bottleneck, TID_RIVALS,
        FORMATS, Link(netem="delay 1ms rate 100mbit limit 100"), duration_factor=3),

    Row("nvme", SPEED, (Figure("NVMe, 4 KiB random reads", "k/s"), Figure("NVMe, 128 KiB sequential reads", "MiB/s")),
        measures.nvme_reads, RIVALS),
)
