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


@pytest.mark.full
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
