# SPDX-License-Identifier: GPL-2.0
"""TID RDMA on a real kernel: through loss and reordering, falling back, and under forged packets."""

import pytest

from rig import LINK_TYPES, cases
from rig.artifacts import ROOT
from rig.selection import quick

ALWAYS = {"tid_always": 1}
ORDERED = ("large", "overlapping_writes_land_in_order", "last_byte_is_written_last")
COUNT_TID_OPCODES = ("nft 'add table netdev seen{0}; add chain netdev seen{0} in "
                     "{{ type filter hook ingress device {1} priority 0; }};"
                     "add rule netdev seen{0} in udp dport 4791 @th,64,8 0xe0-0xe7 counter'")


@pytest.mark.parametrize("link_type", quick(1, LINK_TYPES))
def test_loss_costs_only_the_lost_packets(connect, link_type):
    pair = connect(link_type, loss=2, parameters=ALWAYS)
    cases.run(pair, "transfers", *ORDERED)
    client = pair.client.counters()
    assert client["tid_write_requests"] > 0 and client["tid_read_requests"] > 0
    assert 0 < client["tid_retransmitted_packets"] < 0.1 * client["tid_tx_packets"]


@pytest.mark.kernels("6.12", full=["debug"])
def test_reordering_with_loss(connect):
    pair = connect(loss=1, netem="delay 1ms reorder 10% duplicate 1%", parameters=ALWAYS)
    cases.run(pair, "transfers", *ORDERED)
    assert pair.server.counters()["tid_duplicate_packets"] > 0


@pytest.mark.parametrize("peer", quick(1, ["softhca", "tid=0", "rxe"]))
def test_only_a_willing_peer_sees_tid_opcodes(guest, connect, peer):
    pair = connect("rxe" if peer == "rxe" else None, "softhca", split=True, parameters=ALWAYS)
    if peer != "rxe":
        guest.only_providers("rxe")
        guest.run(f"echo {int(peer == 'softhca')} >/sys/module/softhca/parameters/tid")
        pair.server.add_device("softhca")
    for end in pair.ends:
        end.run(COUNT_TID_OPCODES.format(end.number, end.netdev))
    cases.run(pair, "transfers", "large")
    for end in pair.ends:
        assert ("packets 0 " in end.run(f"nft list table netdev seen{end.number}").stdout) == (peer != "softhca")


def test_one_flow_is_enough(connect):
    pair = connect(parameters={"tid_flows": 1, **ALWAYS})
    _, client = pair.run("ib_write_bw -d {device} -x {gid} -F -s 1048576 -n 5 -q 4")
    assert pair.server.counters()["tid_flow_waits"] > 0
    assert "tid_flow 0" in pair.server.guest.run("cat /sys/kernel/debug/softhca/hca0/objects").stdout


@pytest.mark.kernels("6.12", full=["debug"])
def test_forged_packets_write_nothing(connect):
    """The forger copies real TID packets off the link and spoils them, so only their TID headers are wrong."""
    pair = connect(split=True, parameters=ALWAYS)
    forger = pair.client.start(f"/usr/bin/python3 {ROOT}/qemu-test/programs/forge_tid.py {pair.client.netdev}")
    forger.wait_for("ready")
    for _ in range(8):  # A copy is malformed only while its segment is open. One that comes later is merely stale.
        cases.run(pair, "transfers", *ORDERED)
        counters = pair.server.counters()
        if counters["rx_drop_malformed"] > 0:
            break
    assert counters["tid_stale_packets"] > 0 and counters["rx_drop_malformed"] > 0
    assert counters["rx_icrc_errors"] == 0
