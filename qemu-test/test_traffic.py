# SPDX-License-Identifier: GPL-2.0
"""Stock programs move data between two softhca devices, to and from in-tree rxe, and between two guests."""

import re

import pytest

from rig import LINK_TYPES, Machine, perftest
from rig.pair import connect as connect_in
from rig.selection import quick

LARGEST_FRAME = 1514
EITHER_WAY = [("softhca", "rxe"), ("rxe", "softhca")]


def move_bulk_data(pair, program, ipv6=False):
    """Runs a perftest bandwidth program, checks that its bytes crossed the link, and returns the mean frame size."""
    receiver = pair.client if program == "ib_read_bw" else pair.server
    before = receiver.traffic()
    command = perftest.command(program, "-s 65536 -n 40")
    # This perftest can pick an IPv6 GID, but its own control connection is always IPv4.
    _, client = pair.run(command, f"{command} {pair.server.ipv4}", ipv6=ipv6)
    after = receiver.traffic()
    assert perftest.Bandwidth.of(client).iterations == 40
    assert after["rx_bytes"] - before["rx_bytes"] >= 40 * 65536
    return (after["rx_bytes"] - before["rx_bytes"]) / (after["rx_packets"] - before["rx_packets"])


def rping(pair, ipv6=False):
    """rping uses rdma_cm, SEND, READ and WRITE, and with -V compares the data."""
    _, client = pair.run("rping -s -a {address} -C 5 -S 20000 -V", "rping -c -a {peer} -C 5 -S 20000 -V -v", ipv6=ipv6)
    assert client.stdout.count("ping data: rdma-ping-") == 5


def pingpong(pair, command, ipv6=False):
    command += " -d {device} -g {gid} -n 20 -c"
    for result in pair.run(command, f"{command} {pair.server.ipv4}", ipv6=ipv6):
        assert "20 iters in" in result.stdout
        assert "invalid data" not in result.output


def exchange_everything(pair, ipv6=False):
    for program in ("ib_write_bw", "ib_read_bw", "ib_send_bw"):
        move_bulk_data(pair, program, ipv6)
    pingpong(pair, "ibv_rc_pingpong -e -s 20000", ipv6)
    pingpong(pair, "ibv_ud_pingpong -e -s 1000", ipv6)
    rping(pair, ipv6)


@pytest.mark.kernels("6.12", "6.1")
def test_perftest_bandwidth_travels_in_batches(connect):
    pair = connect()
    for program in ("ib_write_bw", "ib_read_bw", "ib_send_bw"):
        assert move_bulk_data(pair, program) > 4 * LARGEST_FRAME, program


@pytest.mark.kernels("6.12", full=["6.1"])
def test_pingpongs_and_rping(connect):
    pair = connect(all_providers=True)
    for command in ("ibv_rc_pingpong", "ibv_rc_pingpong -e -m 256 -s 20000", "ibv_ud_pingpong -s 1000"):
        pingpong(pair, command)
    rping(pair)


@pytest.mark.kernels("6.12", full=["6.1"])
def test_ipv6(connect):
    pair = connect(mtu=9000)
    pair.server.run("nft 'add table ip v4; add chain ip v4 in { type filter hook input priority 0; };"
                    "add rule ip v4 in udp dport 4791 drop'")
    exchange_everything(pair, ipv6=True)


@pytest.mark.kernels("debug")
def test_traffic_under_kasan_and_lockdep(connect):
    pair = connect()
    move_bulk_data(pair, "ib_write_bw")
    pingpong(pair, "ibv_ud_pingpong -e -s 1000")
    rping(pair)
    pair.split_batches()
    rping(pair, ipv6=True)


@pytest.mark.machine(cpu="max")
def test_vector_crc_agrees_with_rxe(guest, connect):
    assert "pclmulqdq" in guest.run("cat /proc/cpuinfo").stdout
    pair = connect("rxe", "softhca", split=True)
    rping(pair)
    pingpong(pair, "ibv_rc_pingpong -e -s 20001")


@pytest.mark.parametrize("machine", quick(1, [Machine(kernel_arguments="ipv6.disable=1"), Machine("debug-backports")]),
                         ids=["disabled", "not built"])
def test_a_kernel_without_ipv6(boot, machine):
    guest = boot(machine)
    assert not guest.has_ipv6
    for link_type in LINK_TYPES:
        pair = connect_in(guest, link_type)
        move_bulk_data(pair, "ib_write_bw")
        rping(pair)
        # The first GID is link-local all the same.
        _, client = pair.run("ibv_rc_pingpong -d {device} -g 0 -n 1", f"ibv_rc_pingpong -d {{device}} -g 0 -n 1 "
                             f"{pair.server.ipv4}", check=False)
        assert client.status != 0
        guest.reset()


def test_gso_0_sends_single_packets(connect):
    pair = connect(parameters={"gso": 0})
    for program in ("ib_write_bw", "ib_read_bw"):
        assert move_bulk_data(pair, program) <= LARGEST_FRAME
    rping(pair)


@pytest.mark.kernels("6.12", full=["6.1"])
@pytest.mark.parametrize("server, client", quick(1, EITHER_WAY[::-1]))
def test_rxe_interoperates(connect, server, client):
    exchange_everything(connect(server, client, split=True))


@pytest.mark.parametrize("server, client", quick(1, EITHER_WAY))
def test_rxe_interoperates_over_ipv6(connect, server, client):
    rping(connect(server, client, split=True), ipv6=True)


@pytest.mark.full
def test_two_guests(connect_guests):
    pair = connect_guests("softhca", "softhca")
    move_bulk_data(pair, "ib_write_bw")
    move_bulk_data(pair, "ib_read_bw")
    rping(pair)


@pytest.mark.parametrize("filtered, hook", quick(1, [("server", "input"), ("client", "output")]))
def test_firewall_applies_to_batches(connect, filtered, hook):
    pair = connect()
    end = getattr(pair, filtered)
    end.run(f"nft 'add table inet wall; add chain inet wall in {{ type filter hook {hook} priority 0; }};"
            "add rule inet wall in udp dport 4791 counter drop'")
    pair.server.run("nft 'add table inet watch; add chain inet watch out { type filter hook output priority 0; };"
                    "add rule inet watch out udp dport 4791 counter'")

    _, client = pair.run(perftest.command("ib_send_bw", "-s 32768 -n 5 -u 10"), check=False)

    assert "Failed status 12" in client.output  # The retry counter ran out.
    dropped = re.search(r"packets (\d+) bytes (\d+)", end.run("nft list table inet wall").stdout)
    packets, size = map(int, dropped.groups())
    assert size > packets * LARGEST_FRAME > 0
    assert "packets 0 " in pair.server.run("nft list table inet watch").stdout

    end.run("nft delete table inet wall")
    move_bulk_data(pair, "ib_send_bw")
