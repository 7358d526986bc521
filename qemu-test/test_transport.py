# SPDX-License-Identifier: GPL-2.0
"""Selective repeat and congestion control on a real kernel. How fast they go is for `make bench` and the simulator."""

import json

import pytest

from bench import transport
from bench.measures import Stream, bench_qps, bench_qps_command
from rig import LINK_TYPES, cases
from rig.selection import quick

UD_SEND_ONLY = 0x64
ORDERED = ("small_and_medium", "large", "overlapping_writes_land_in_order", "last_byte_is_written_last")


@pytest.fixture
def deep_backlog(guest):
    """The receive backlog holds a whole window. At its usual 1,000 packets, a CPU that falls behind drops some."""
    backlog = "/proc/sys/net/core/netdev_max_backlog"
    guest.defer(f"echo {guest.run(f'cat {backlog}').stdout.strip()} >{backlog}")
    guest.run(f"echo 16384 >{backlog}")


@pytest.mark.parametrize("link_type", quick(1, LINK_TYPES))
def test_only_lost_packets_are_sent_again(deep_backlog, connect, link_type):
    """The negotiation's datagrams are spared: until one is repeated, its QP would go back N."""
    pair = connect(link_type, loss=2)
    for end in pair.ends:
        end.run(f"nft insert rule netdev loss{end.number} arriving udp dport 4791 @th,64,8 {UD_SEND_ONLY} accept")
    cases.run(pair, "transfers", *ORDERED, prefix="PATIENT=1")
    server, client = (end.counters() for end in pair.ends)
    assert 0 < client["retransmitted_packets"] < 0.1 * client["tx_packets"]
    assert 0 < server["repaired_responses"] < 0.1 * server["tx_packets"]
    assert client["tid_tx_packets"] == 0


@pytest.mark.kernels("6.12", full=["debug"])
def test_order_holds_through_loss_reordering_and_duplicates(guest, connect):
    pair = connect(loss=1, netem="delay 1ms reorder 10% duplicate 1%")
    cases.run(pair, "transfers", *ORDERED)
    assert all(end.counters()["rx_held_packets"] > 0 for end in pair.ends)
    assert guest.run("cat /sys/kernel/debug/softhca/*/objects").stdout.count("held_bytes 0") == 2


def test_a_clean_link_carries_standard_packets(deep_backlog, connect):
    """The timeout is long, so that an emulator's pause is not taken for a loss."""
    pair = connect(split=True)
    cases.run(pair, "transfers", "large", prefix="PATIENT=1")
    for counters in (end.counters() for end in pair.ends):
        assert counters["tid_connections"] == 1
        assert counters["rx_held_packets"] + counters["tid_tx_packets"] + counters["retransmitted_packets"] == 0
        assert counters["tx_probes"] + counters["tx_sacks"] <= 3


@pytest.mark.parametrize("verb", quick(1, ["read", "write"]))
def test_a_crowd_survives_a_slow_link(connect, verb):
    pair = connect(netem="rate 50mbit", one_namespace=True)
    stream = Stream.run(pair, verb, qps=128, size=65536, depth=1, seconds=2)
    assert stream.dead_qps == 0 and stream.messages >= 128


@pytest.mark.parametrize("trouble", quick(1, ["slow", "dead", "unresolvable"]))
def test_no_qp_suffers_for_anothers_peer(connect, trouble):
    pair = connect(one_namespace=True)
    client = pair.client
    client.run(transport.SHAPE.format(netdev=client.netdev, protocol="ip"))
    crowd = client.start(bench_qps_command(pair, "write 64 262144 2 600"))
    client.wait_until(f"[ $(cat /sys/class/net/{client.netdev}/statistics/tx_bytes) -gt 200000 ]")
    if trouble == "dead":
        client.run(f"ip neighbour replace {pair.server.ipv4} lladdr 02:00:00:00:00:99 dev {client.netdev}")
    elif trouble == "unresolvable":
        client.run(f"echo 8 >/proc/sys/net/ipv4/conf/{pair.server.netdev}/arp_ignore\n"
                   f"ip neighbour del {pair.server.ipv4} dev {client.netdev}")
    report = bench_qps(pair, "write 1 64 1 1", ipv6=True)
    assert report["dead"] == 0 and report["messages"] > 100
    if trouble == "slow":
        assert crowd.running and client.counters()["req_transport_retries_exceeded"] == 0
    else:
        assert json.loads(crowd.wait(30).stdout)["dead"] == 64


def test_marks_draw_cnps_and_slow_the_sender(connect):
    pair = connect(split=True, one_namespace=True)
    pair.server.run("nft 'add table netdev marks; add chain netdev marks in "
                    f"{{ type filter hook ingress device {pair.server.netdev} priority 0; }};"
                    "add rule netdev marks in ip ecn ect0 udp dport 4791 numgen random mod 100 lt 5 ip ecn set ce'")
    Stream.run(pair, "write", qps=1, size=65536, depth=8, seconds=1)
    server, client = (end.counters() for end in pair.ends)
    assert server["np_cnp_sent"] > 0 and client["rp_cnp_handled"] > 0 and client["congestion_events"] > 0
    assert server["rx_icrc_errors"] == 0


@pytest.mark.parametrize("link_type", quick(1, LINK_TYPES))
def test_credits_take_the_place_of_rnr_naks(connect, link_type):
    """Without credits, two receives would draw a NAK for every second message. The first NAK may cost a whole window.
    A receiver that is a millisecond late draws more, which each cost one message."""
    pair = connect(link_type, one_namespace=True)
    messages = bench_qps(pair, "paced 1 25000 2 1")["per_second"]
    client, naks = pair.client.counters(), pair.server.counters()["tx_rnr_naks"]
    assert client["credit_waits"] > 0 and 0 < naks < messages / 3
    assert client["retransmitted_packets"] < 2 * naks + 256


@pytest.mark.kernels("6.12", full=["6.1", "debug"])
def test_a_cpu_that_a_real_time_task_has_taken_stalls_no_qp(guest, connect):
    """Without the watchdog, QPs would move only while the kernel throttles the task: a twentieth of the time."""
    pair = connect(one_namespace=True)
    command = f"taskset 1 {bench_qps_command(pair, 'write 4 65536 8 2')}"
    free = json.loads(pair.client.run(command).stdout)
    taken = json.loads(guest.run(f"taskset -p 1 $$ >/dev/null\n"
                                 f"timeout 30 taskset 2 chrt -f 50 sh -c 'while :; do :; done' &\n"
                                 f"sleep 0.2; {command}; kill $!").stdout)
    assert taken["dead"] == 0 and min(taken["messages_in_time"]) > min(free["messages_in_time"]) / 6
