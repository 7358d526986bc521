# SPDX-License-Identifier: GPL-2.0
"""A device goes when it is told to, and a broken network or a hostile process ends in an error, not a hang."""

import re

import pytest

from rig import LINK_TYPES, cases
from rig.selection import quick
from test_traffic import rping

RETRY_EXCEEDED = "status 12"


def stream(pair, case="until_failure"):
    process = cases.start(pair, "transfers", case)
    process.wait_for("round 8")
    return process


def keeps_going(process):
    rounds = process.so_far().stdout.count("round")
    process.wait_for(f"round {8 * (rounds + 1)}\n")
    return process.running


@pytest.mark.parametrize("link_type, removal", quick(2, [
    *((link_type, "rdma link del hca1") for link_type in LINK_TYPES),
    ("softhca", "ip -n client link del veth1"),
    ("softhca-irdma", "ip netns del client"),
]))
def test_a_stopped_process_does_not_delay_removal(guest, connect, link_type, removal):
    pair = connect(link_type)
    holder = cases.start(pair, "abuse", "outlives_its_device")
    holder.wait_for("ready")
    times = guest.run(f"cut -d' ' -f1 /proc/uptime; {removal}; while [ -e /sys/class/infiniband/hca1 ]; do :; done;"
                      "cut -d' ' -f1 /proc/uptime").stdout.split()
    assert float(times[1]) - float(times[0]) < 2 * guest.machine.patience
    unloading = guest.run("rmmod softhca", check=False)
    assert unloading.status == 0 or "in use" in unloading.stderr
    holder.signal(18)
    cases.finish(holder)


@pytest.mark.machine(memory_mib=8192)
@pytest.mark.parametrize("qps", quick(1, [2048, 16_384, 262_144]))
def test_removal_takes_a_second_more_for_each_16384_qps(guest, connect, qps, record_property):
    guest.run("sysctl vm.max_map_count=1000000")
    cases.start(connect(), "abuse", "holds_many_qps", prefix=f"ROUNDS={qps}").wait_for("ready", timeout=qps / 100)
    began, ended = map(float, guest.run("cut -d' ' -f1 /proc/uptime; rdma link del hca1; cut -d' ' -f1 /proc/uptime",
                                        timeout=100).stdout.split())
    record_property("seconds", ended - began)
    print(f"removed in {ended - began:.2f} s")
    assert ended - began < (1 + qps / 16_384) * guest.machine.patience


def test_unloading_rxe_takes_our_devices_harmlessly(guest, connect):
    pair = connect()
    process = stream(pair)
    guest.run("modprobe rdma_rxe; rmmod rdma_rxe")
    assert guest.run("ls /sys/class/infiniband").stdout == ""
    process.stop()
    for end in pair.ends:
        end.add_device("softhca")
    rping(pair)


def test_a_short_outage_is_survived_and_a_long_one_is_reported(connect):
    pair = connect()
    process = stream(pair)
    pair.server.run("printf 'link set veth0 down\\nlink set veth0 up\\n' | ip -batch -")
    assert keeps_going(process)
    pair.server.run("ip link set veth0 down")
    assert RETRY_EXCEEDED in process.wait().stdout
    assert pair.client.counters()["req_transport_retries_exceeded"] == 1


@pytest.mark.parametrize("change, counter", quick(1, [
    ("ip link set veth1 mtu 800", "tx_drop_mtu"), ("ip address flush dev veth1", "tx_drop_no_route")]))
def test_a_change_under_traffic_fails_with_its_cause(connect, change, counter):
    pair = connect()
    process = stream(pair, "writes_until_failure")
    assert pair.client.counters()[counter] == 0
    pair.client.run(change)
    assert RETRY_EXCEEDED in process.wait().stdout
    assert pair.client.counters()[counter] > 0


def test_endless_rnr_backs_off(connect):
    pair = connect()
    cases.start(pair, "abuse", "waits_for_a_receive_for_ever").wait_for("ready")
    pair.server.run("sleep 1")
    count = f"rdma statistic show link {pair.server.device}/1 | grep -o 'tx_rnr_naks [0-9]*'; cat /proc/uptime"
    output = pair.server.run(f"{count}; sleep 1; {count}").stdout
    first, start, _, second, end, _ = map(float, re.findall(r"[\d.]+", output))
    assert 0 < (second - first) / (end - start) < 25


def test_a_flood_and_a_tireless_poster_starve_nobody(connect):
    pair = connect()
    pair.start("ib_write_bw -d {device} -x {gid} -F -c UC -D 600")
    pair.client.start(f"""/usr/bin/python3 -c '
import os, socket
link = socket.socket(type=socket.SOCK_DGRAM)
link.setsockopt(socket.SOL_UDP, 103, 1000)  # UDP_SEGMENT
junk = (bytes.fromhex("6400ffff00000001") + os.urandom(992)) * 60
while True:
    link.sendto(junk, ("{pair.server.ipv4}", 4791))'""")
    pair.server.wait_until(f"rdma statistic show link {pair.server.device}/1 | grep -q 'rx_icrc_errors [1-9]'")
    cases.run(pair, "transfers", "small_and_medium")
    objects = pair.server.guest.run("cat /sys/kernel/debug/softhca/hca0/objects").stdout
    assert int(re.search(r"queued_bytes (\d+)", objects)[1]) < 4 << 20
    assert "softhca" not in pair.server.guest.log().replace("softhca: loading out-of-tree", "").replace(
        "softhca: module verification", "")


def test_memory_is_charged_to_its_user(guest, connect):
    pair = connect(one_namespace=True)
    cases.run(pair, "abuse", "pins_count_against_the_memlock_limit")
    guest.run("mkdir -p /run/cgroup; mount -t cgroup2 none /run/cgroup; cd /run/cgroup;"
              "echo +memory >cgroup.subtree_control; mkdir -p user")
    guest.defer("umount /run/cgroup")
    holder = cases.start(pair, "abuse", "holds_large_rings", prefix="echo $$ >/run/cgroup/user/cgroup.procs; exec")
    holder.wait_for("ready")
    charged = guest.run("grep '^kernel ' /run/cgroup/user/memory.stat").stdout
    assert int(charged.split()[1]) >= 500_000 * 64
