# SPDX-License-Identifier: GPL-2.0
"""What programs that were written for an adapter assume of a connection."""

import re

import pytest

from rig import LINK_TYPES, cases, perftest
from rig.selection import quick


@pytest.mark.parametrize("server, client", quick(2, [
    ("softhca", "softhca"), ("rxe", "softhca"), *((link_type, link_type) for link_type in LINK_TYPES[1:])]))
def test_a_long_read_takes_one_of_the_responders_slots(connect, server, client):
    cases.run(connect(server, client, netem="delay 1ms", split=server == "rxe", mtu=9000), "connections",
              "a_long_read_takes_one_of_the_responders_slots")


def test_a_short_write_shows_in_ascending_order(connect):
    cases.run(connect(), "connections", "a_short_write_shows_in_ascending_order")


def test_a_stream_keeps_its_speed_beside_broken_connections(connect):
    print(cases.run(connect(netem="delay 1ms rate 100mbit"), "connections",
                    "a_stream_keeps_its_speed_beside_broken_connections"))


@pytest.mark.parametrize("service", ["RC", "UC"])
def test_the_ecn_bits_of_a_traffic_class_mark_nothing(connect, service):
    pair = connect()
    perftest.run(pair, "ib_write_bw", f"-c {service} -n 20 --tclass 107")
    counters = pair.server.counters()
    assert counters["rx_write_requests"] > 0 == counters["np_ecn_marked_roce_packets"]


@pytest.mark.parametrize("verb", ["send", "read", "atomic"])
def test_an_mlx5_consumer_may_arm_before_it_polls(connect, verb):
    assert perftest.Latency.of(perftest.run(connect("softhca-mlx5"), f"ib_{verb}_lat", "-e -n 50")).iterations == 50


@pytest.mark.ucx
def test_ucx_finds_atomics(connect):
    found = connect().server.run("ucx_info -d -t rc_verbs", timeout=120).stdout
    assert re.search(r"atomic_fadd: +64 bit", found) and re.search(r"atomic_cswap: +64 bit", found)
