# SPDX-License-Identifier: GPL-2.0
"""What a user can see of a device: counters, QP details, tracepoints and packets."""

import json
import re

import pytest

from rig import artifacts, cases, perftest
from rig.artifacts import ROOT
from test_traffic import pingpong

TRACING = "/sys/kernel/tracing"


def details(end):
    lines = end.run(f"rdma -dd resource show qp link {end.device}/1").stdout
    return " ".join(line for line in lines.replace("\n    ", " ").splitlines() if "type RC" in line)


def test_counters_add_up_and_are_documented(connect):
    pair = connect(parameters={"tid": 0})
    perftest.run(pair, "ib_write_bw", "-s 65536 -n 10")
    sent, received = pair.client.counters(), pair.server.counters()
    assert sent["tx_packets"] == received["rx_packets"] == 640 + sent["retransmitted_packets"]
    assert sent["tx_bytes"] == received["rx_bytes"] > 10 * 65536
    assert received["rx_write_requests"] == 10
    page = (ROOT / "docs/observability.md").read_text()
    assert [name for name in sent if f"`{name}`" not in page] == []


@pytest.mark.kernels("6.12", full=["debug"])
def test_a_qp_can_have_counters_of_its_own(connect):
    pair = connect()
    end = pair.client
    end.run(f"rdma statistic qp set link {end.device}/1 auto type on")
    waiting = cases.start(pair, "abuse", "waits_for_a_receive_for_ever")
    waiting.wait_for("ready")
    [own] = json.loads(end.run(f"rdma -j statistic qp show link {end.device}/1").stdout)
    assert own["rnr_nak_retry_err"] > 0
    waiting.stop()
    assert end.counters()["rnr_nak_retry_err"] == pytest.approx(pair.server.counters()["tx_rnr_naks"], abs=1)


def test_a_qp_says_what_it_waits_for_and_why_it_failed(connect):
    pair = connect("softhca", "softhca-t4")
    cases.start(pair, "abuse", "waits_for_a_receive_for_ever").wait_for("ready")
    for field in ("format t4", "window 128", "retries_left 7", "tid agreed", "waiting_for the peer to post a receive"):
        assert f"drv_{field}" in details(pair.client)
    pair.server.run(f"ip link set {pair.server.netdev} down")
    pair.client.wait_until("rdma -dd resource show qp | grep -q 'drv_failure retries ran out'")


def test_tracepoints(guest, connect):
    pair = connect()
    guest.run(f"mountpoint -q {TRACING} || mount -t tracefs tracing {TRACING}; echo 1 >{TRACING}/events/softhca/enable")
    guest.defer(f"echo 0 >{TRACING}/events/softhca/enable; echo >{TRACING}/trace")
    guest.run("echo 'drop opcode=send nth=3' >/sys/kernel/debug/softhca/hca1/faults")
    pingpong(pair, "ibv_rc_pingpong -e")
    trace = guest.run(f"cat {TRACING}/trace").stdout
    for event in (r"post: hca1 qpn=\d+ opcode=2 flags=0x2 length=4096", r"packet_out: hca1 qpn=\d+ opcode=0x00",
                  r"packet_in: hca0 qpn=\d+ opcode=0x02", r"retry: hca1 .* cause=selective repeat",
                  r"state: hca0 qpn=\d+ RTR -> RTS", r"completion: hca0 qpn=\d+ opcode=128 status=0 length=4096"):
        assert re.search(f"softhca_{event}", trace), event


def test_tshark_decodes_traffic_within_one_device(guest, connect):
    pair = connect(parameters={"gso": 0})
    pair.client = pair.server
    not_negotiating = "udp port 4791 and udp[8] != 0x64"
    capture = pair.server.start(f"tcpdump -Z root -i any -c 12 -w - '{not_negotiating}' >{guest.share}/roce.pcap")
    capture.wait_for("listening on")
    cases.run(pair, "transfers", "small_and_medium")
    capture.wait()
    summary = artifacts.on_host("tshark", "-r", guest.share / "roce.pcap")
    for packet in ("RC RDMA Write Only", "RC RDMA Read Request", "RC Send Only", "RC Acknowledge"):
        assert packet in summary


def port_counters(end):
    lines = end.run(f"cd /sys/class/infiniband/{end.device}/ports/1/counters; grep . *").stdout
    return {name: int(value) for name, _, value in (line.partition(":") for line in lines.splitlines())}


@pytest.mark.kernels("6.12", full=["6.1", "backports"])
def test_standard_port_counters(connect):
    pair = connect(one_namespace=True)
    perftest.run(pair, "ib_write_bw", "-s 65536 -n 10")
    for state, seen in (("down", "DOWN"), ("up", "ACTIVE")):
        pair.client.run(f"ip link set {pair.client.netdev} {state}")
        pair.client.wait_until(f"grep -q {seen} /sys/class/infiniband/hca1/ports/1/state")
    standard, own = port_counters(pair.client), pair.client.counters()
    assert standard["port_xmit_data"] == own["tx_bytes"] // 4 > 10 * 65536 // 4
    assert standard["port_rcv_packets"] == own["rx_packets"] > 0
    assert (standard["link_downed"], standard["port_rcv_errors"]) == (1, 0)


@pytest.mark.kernels("6.12", full=["6.1", "backports"])
def test_a_peer_reads_and_clears_the_port_counters(connect):
    pair = connect()
    get, set_, basic, extended, received_data = 1, 2, 0x12, 0x1d, 0x2

    def ask(method, attribute, port=1, select=0):
        answer = pair.client.run(
            f"/usr/bin/python3 {ROOT}/qemu-test/programs/ask_port_counters.py {pair.client.device} "
            f"{pair.client.gid_index(ipv6=True)} {pair.server.ipv6} {method} {attribute} {port} {select}")
        status, data = answer.stdout.split()
        return int(status), bytes.fromhex(data)

    perftest.run(pair, "ib_write_bw", "-s 65536 -n 10")
    pair.server.gid_index(ipv6=True)
    status, data = ask(get, basic)
    assert (status, int.from_bytes(data[28:32], "big")) == (0, pair.server.counters()["rx_bytes"] // 4)
    status, data = ask(set_, extended, select=received_data)
    assert (status, data[16:24]) == (0, bytes(8)) and int.from_bytes(data[32:40], "big") > 640
    assert (ask(get, basic, port=2)[0], ask(get, 0x7777)[0]) == (0x1c, 0x0c)


@pytest.mark.kernels("backports")
@pytest.mark.machine(cpu="qemu64,+pclmulqdq,+ssse3,+sse4.1")
def test_monitoring_tools_find_what_they_look_for(connect):
    pair = connect(one_namespace=True)
    end = pair.server
    perftest.run(pair, "ib_write_bw", "-s 65536 -n 10")
    end.run("printf 'rack 7' >/sys/class/infiniband/hca0/node_desc")
    assert end.run("cat /sys/class/infiniband/hca0/node_desc").stdout == "rack 7\n"
    status = end.run("ibstat hca0").stdout
    assert "CA type: softhca" in status and not re.search(r"^\t[^P].*: *$", status, re.MULTILINE)

    end.run("ip link set lo up")
    end.start("prometheus-node-exporter --collector.disable-defaults --collector.infiniband "
              "--web.listen-address 127.0.0.1:9100")
    metrics = end.wait_until("""python3 -c 'from urllib.request import urlopen
print(urlopen("http://127.0.0.1:9100/metrics").read().decode())'""").stdout
    assert 'node_scrape_collector_success{collector="infiniband"} 1' in metrics
    received = re.search(r'node_infiniband_port_data_received_bytes_total{device="hca0",port="1"} (\S+)', metrics)
    assert float(received[1]) == end.counters()["rx_bytes"] // 4 * 4 > 10 * 65536
