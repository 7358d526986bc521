# SPDX-License-Identifier: GPL-2.0
"""Each fault that can be injected, as a stock program sees it."""

import re

import pytest

from rig import LINK_TYPES, cases, faults, perftest
from rig.faults import inject
from rig.selection import quick
from test_traffic import pingpong


@pytest.mark.parametrize("rule, seen_by, counter", quick(2, [
    ("drop opcode=send every=9", "client", "retransmitted_packets"),
    ("drop dir=in opcode=send nth=4", "server", "tx_probes"),
    ("duplicate opcode=send rate=20% seed=3", "server", "duplicate_request"),
    ("corrupt opcode=0x01 limit=2", "server", "rx_icrc_errors"),
    ("delay us=20000 opcode=0x00 nth=4", "server", "out_of_sequence"),
    ("rnr limit=3", "server", "rnr_nak_retry_err"),
    ("nak code=sequence nth=6", "server", "packet_seq_err"),
]))
def test_rc_recovers_from(connect, rule, seen_by, counter):
    pair = connect()
    inject(pair.client, rule)
    pingpong(pair, "ibv_rc_pingpong -e")
    assert getattr(pair, seen_by).counters()[counter] > 0
    struck = re.search(r"struck (\d+)", pair.client.guest.run(f"cat {faults.path(pair.client)}").stdout)
    assert pair.client.counters()["injected_faults"] == int(struck[1]) > 0


@pytest.mark.parametrize("at, rule, status", quick(1, [
    ("server", "nak code=remote-access nth=9", 10), ("server", "nak code=remote-operation", 11),
    ("client", "complete status=retry-exceeded nth=5", 12), ("client", "complete status=local-protection", 4),
    ("client", "raise port-down", 12),
]))
def test_a_request_fails(connect, at, rule, status):
    pair = connect()
    _, client = pair.start(perftest.command("ib_write_bw", "-s 1024 -D 30 -u 12"))
    if "raise" in rule:
        pair.client.wait_until("rdma statistic show link hca1/1 | grep -q 'tx_packets [0-9][0-9][0-9]'")
    inject(getattr(pair, at), rule)
    assert f"Failed status {status}:" in client.wait(check=False).output


@pytest.mark.kernels("6.12", full=["debug"])
def test_events(connect):
    pair = connect()
    watch = pair.server.start(f"stdbuf -oL ibv_asyncwatch -d {pair.server.device}")
    watch.wait_for("async event FD")
    owner = cases.start(pair, "abuse", "reports_events")
    qpn = owner.wait_for(r"ready (\d+)\n")[1]
    for command, observer, event in ((f"qp-fatal qp={qpn}", owner, "local work queue catastrophic error"),
                                     (f"cq-error qp={qpn}", owner, "CQ error"),
                                     ("port-down", watch, "IBV_EVENT_PORT_ERR"),
                                     ("port-up", watch, "IBV_EVENT_PORT_ACTIVE"),
                                     ("device-fatal", watch, "IBV_EVENT_DEVICE_FATAL")):
        assert event not in observer.so_far().stdout
        inject(pair.server, f"raise {command}")
        observer.wait_for(event)
    cases.finish(owner)


@pytest.mark.parametrize("link_type", quick(1, LINK_TYPES))
def test_the_nth_verb_fails(connect, link_type):
    """On T4 a doorbell can be a modify_qp, and on irdma a ring is registered as memory. Neither counts."""
    end = connect(link_type).server
    for strikes, (verb, complaint) in enumerate([("reg_mr", "register MR"), ("create_cq", "create CQ"),
                                                 ("create_qp", "create QP"), ("modify_qp", "modify QP to INIT")], 1):
        inject(end, f"fail verb={verb} errno=ENOMEM nth=1")
        assert complaint in end.run(f"ibv_rc_pingpong -d {end.device}", check=False).stderr
        assert end.counters()["injected_faults"] == strikes


@pytest.mark.kernels("6.12", full=["debug"])
def test_a_rule_spares_connection_management_and_the_log_outlasts_the_qp(guest, connect):
    pair = connect()
    inject(pair.client, "complete status=retry-exceeded type=data nth=1")
    guest.run("""cp /usr/bin/rping '/run/r "ping'""")
    _, client = pair.run("rping -s -a {address} -C 1", """'/run/r "ping' -c -a {peer} -C 1""", check=False)
    assert "cq completion failed status 12" in client.output
    log = guest.run(f"cd /sys/kernel/debug/softhca/{pair.client.device}; stat -c %a failures; cat failures").stdout
    assert re.fullmatch(r'400\nnumber=1 time=[\d.]+ qp=\d+ cgroup=1 pid=\d+ process="r \\042ping" peer=192.0.2.1 '
                        r'peer_qp=\d+ type=rc cause="retries ran out" request=send wr_id=0x0 bytes=16 '
                        r'status=retry-exceeded injected=yes\n', log), log


def test_a_mistake_is_refused_with_its_cause(guest, connect):
    end = connect().server
    for line, cause in (("drop opcode=wirte", "unknown opcode 'wirte'"), ("raise qp-fatal qp=999", "no QP 999")):
        assert inject(end, line, check=False).status != 0
        assert cause in guest.run(f"cat {faults.path(end)}").stdout
        assert cause in guest.log()
    inject(end, "clear")
    assert guest.run(f"cat {faults.path(end)}; stat -c %a {faults.path(end)}").stdout == "600\n"


def test_rules_follow_a_renamed_device(guest, connect):
    pair = connect(client=None, one_namespace=True)
    inject(pair.server, "drop nth=1")
    guest.run(f"rdma dev set hca0 name renamed; rdma link add hca0 type softhca netdev {pair.client.netdev}")
    inject(pair.server, "drop nth=2")
    rules = guest.run("cd /sys/kernel/debug/softhca; grep -o 'nth=.' */faults").stdout
    assert rules.split() == ["hca0/faults:nth=2", "renamed/faults:nth=1"]
