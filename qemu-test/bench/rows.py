# SPDX-License-Identifier: GPL-2.0
"""What is measured, on which link and for which drivers: the rows of the tables."""

from dataclasses import dataclass

from bench import measures, transport
from bench.drivers import Link
from bench.measures import MIB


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


FORMATS = ("t4", "irdma", "mlx5")
RIVALS = ("softhca", *FORMATS, "rxe")
MIXED = ("to-rxe", "from-rxe")
TRANSPORTS = ("softhca", "tid=0", "rxe")

SPEED, COST, PEER, BAD_LINK, SHORT_MESSAGES, CROWDS = TABLES = (
    "Speed", "Cost and fairness", "With rxe as the peer", "1 MiB on a bad link", "Shorter messages on a bad link",
    "Long paths, crowds and queues")

# In a guest the firewall rule that drops packets costs as much as repairing them. The links that lossy ones are
# compared with have it too, at a rate that rounds to none.
NO_LOSS = 1e-9
BAD_LINKS = {
    "whole": ("clean, batches whole", Link()),
    "clean": ("clean", Link(loss=NO_LOSS)),
    "loss0.1": ("0.1% loss", Link(loss=0.1)),
    "loss1": ("1% loss", Link(loss=1)),
    "loss5": ("5% loss", Link(loss=5)),
    "delay": ("1 ms each way", Link(loss=NO_LOSS, netem="delay 1ms")),
    "delay-loss1": ("1 ms each way, 1% loss", Link(loss=1, netem="delay 1ms")),
    "delay-loss5": ("1 ms each way, 5% loss", Link(loss=5, netem="delay 1ms")),
    "delay-reorder": ("1 ms each way, 10% reordering", Link(netem="delay 1ms reorder 10%")),
}
VERBS = ("write", "read", "send")
# Verb, bytes and depth. Each keeps more posted than a 2 ms round trip holds.
SHORT_SHAPES = (*((verb, size, depth) for size, depth in ((4 << 10, 512), (64 << 10, 64)) for verb in VERBS),
                ("mix", 256 << 10, 16))


def _rate(title: str) -> tuple[Figure]:
    return (Figure(title, "MiB/s"),)


def _bad_link_row(verb: str, size: int, depth: int, condition: str) -> Row:
    """TCP has no verbs or sizes, so it stands beside the largest WRITEs."""
    link_title, link = BAD_LINKS[condition]
    large = size == MIB
    what = "WRITE, then SEND" if verb == "mix" else verb.upper()
    figures: tuple[Figure, ...] = _rate(f"{what}, {link_title}" if large else f"{size >> 10} KiB {what}, {link_title}")
    count_packets = link.loss > NO_LOSS or "reorder" in (link.netem or "")
    if count_packets:
        figures += (Figure("… packets sent per packet needed", "", False),)
    usual = TRANSPORTS + {"write": ("tid_always", "tcp"), "read": ("tid_always",)}.get(verb if large else "", ())
    name = f"tid-{verb}-{condition}" if large else f"{verb}-{size >> 10}k-{condition}"
    return Row(name, BAD_LINK if large else SHORT_MESSAGES, figures,
               transport.goodput(verb, size, depth, count_packets), usual, FORMATS, link)


def _crowd_row(name: str, figures: tuple[Figure, ...], measure: measures.Measure, link: Link, duration_factor: int = 1,
               also: tuple[str, ...] = ("tcp",)) -> Row:
    return Row(name, CROWDS, figures, measure, TRANSPORTS + also, FORMATS, link, duration_factor)


ROWS = (
    Row("write", SPEED, _rate("64 KiB WRITE"), measures.bandwidth("write"), (*RIVALS, "siw", "tcp")),
    *(Row(verb, SPEED, _rate(f"64 KiB {verb.upper()}"), measures.bandwidth(verb), (*RIVALS, "siw"))
      for verb in ("read", "send")),
    Row("write-odp", SPEED, _rate("64 KiB WRITE, on-demand regions"), measures.bandwidth("write", "--odp"),
        ("softhca", *FORMATS)),
    Row("write-9000", SPEED, _rate("64 KiB WRITE, MTU 9000"), measures.bandwidth("write"), (*RIVALS, "tcp"), ("siw",),
        Link(mtu=9000)),
    *(Row(f"{verb}-9000", SPEED, _rate(f"64 KiB {verb.upper()}, MTU 9000"), measures.bandwidth(verb), RIVALS, ("siw",),
          Link(mtu=9000)) for verb in ("read", "send")),
    Row("write-split", SPEED, _rate("64 KiB WRITE, batches split"), measures.bandwidth("write"), RIVALS,
        link=Link(split=True)),
    *(Row(f"{verb}-gro", SPEED, _rate(f"64 KiB {verb.upper()}, batches split, GRO"), measures.bandwidth(verb), RIVALS,
          link=Link(gro=True)) for verb in ("write", "read")),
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

    *(_bad_link_row(verb, MIB, 4, condition) for verb in VERBS for condition in BAD_LINKS),
    *(_bad_link_row(*shape, condition) for shape in SHORT_SHAPES for condition in BAD_LINKS
      if condition not in ("whole", "loss0.1")),

    *(_crowd_row(f"far-{work}", _rate(f"256 KiB {title}, 1 ms each way"),
                 transport.whole(transport.goodput(work, 256 << 10, 16)), Link(netem="delay 1ms"), also=("tid_always",))
      for work, title in (("mix", "WRITE, then SEND"), ("write", "WRITE to one address"), ("keys", "WRITE, two keys"))),
    _crowd_row("far-9000", _rate("1 MiB WRITE, 1 ms each way, MTU 9000"),
               transport.whole(transport.goodput("write", MIB, 16)), Link(mtu=9000, netem="delay 1ms"), 2),
    *(_crowd_row(f"crowd-{verb}", (Figure(f"128 QPs {verb.upper()} over 50 Mbit/s", "% of link"),
                                   Figure("… QPs that died", "", False)), transport.crowd(verb, 50),
                 Link(netem="rate 50mbit"), 4, ("tcp",) if verb == "write" else ()) for verb in ("write", "read")),
    _crowd_row("slow-peer", (Figure("64 B round trip, alone", "µs", False),
                             Figure("… beside 64 QPs to a peer behind 10 Mbit/s", "µs", False)),
               transport.beside_a_slow_peer, Link(), 2),
    *(_crowd_row(name, (Figure(f"Two senders, 100 Mbit/s, {title}", "% of link"),
                        Figure("… the slower one's share", "%")),
                 transport.two_senders(100), Link(netem=netem), 3)
      for name, title, netem in (("short-queue", "a 32 KB queue", "rate 100mbit limit 29"),
                                 ("tid-bottleneck", "1 ms, 100 packets", "delay 1ms rate 100mbit limit 100"))),
    *(_crowd_row(f"receives-{receives}", (Figure(f"25,000 SENDs a second offered to {receives} receives", "k/s"),),
                 transport.shallow(25_000, receives), Link(), also=()) for receives in (256, 16, 4)),

    Row("nvme", SPEED, (Figure("NVMe, 4 KiB random reads", "k/s"), Figure("NVMe, 128 KiB sequential reads", "MiB/s")),
        measures.nvme_reads, RIVALS),
)
