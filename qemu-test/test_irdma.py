# SPDX-License-Identifier: GPL-2.0
"""The stock irdma provider drives softhca-irdma devices."""

import pytest

from rig import cases, perftest, rdma_core
from rig.artifacts import ROOT
from test_traffic import pingpong, rping

IRDMA = "softhca-irdma"


@pytest.mark.full
@pytest.mark.kernels("6.12", "6.1", "testing")
def test_pingpongs_rping_and_udaddy(connect):
    pair = connect(IRDMA)
    for command in ("ibv_rc_pingpong", "ibv_rc_pingpong -e -s 20000", "ibv_ud_pingpong -s 1000",
                    "ibv_ud_pingpong -e -s 1000"):
        pingpong(pair, command)
    rping(pair)
    for result in pair.run("udaddy -b {address}", "udaddy -s {peer}"):
        assert "test complete" in result.stdout


@pytest.mark.full
def test_perftest(connect):
    pair = connect(IRDMA)
    for operation in ("send", "write", "read"):
        client = perftest.run(pair, f"ib_{operation}_bw", "-s 16384 -n 300")
        assert perftest.Bandwidth.of(client).iterations == 300
        client = perftest.run(pair, f"ib_{operation}_lat", "-n 50 -R")
        assert perftest.Latency.of(client).iterations == 50


@pytest.mark.full
def test_rdma_core_suite(connect):
    report = rdma_core.run(connect(IRDMA, one_namespace=True).server, timeout=900)
    documented = (ROOT / "docs/format-irdma.md").read_text()
    assert [name for name in report.failed if f"`{name.split('.')[-1]}`" not in documented] == [], report.failures()
    assert len(report.passed) >= 50


@pytest.mark.kernels("6.12", full=["debug"])
def test_rings(connect):
    cases.run(connect(IRDMA), "irdma_provider")


@pytest.mark.full
def test_the_real_driver_leaves_us_alone(guest, connect):
    """It looks devices up by netdev and driver id whenever an address changes."""
    pair = connect(IRDMA, one_namespace=True)
    guest.run("modprobe irdma")
    guest.defer("modprobe -r irdma")
    guest.run("""
        ip address add 198.51.100.1/24 dev veth0
        ip address add 2001:db8:1::1/64 dev veth0 nodad
        ip neighbour add 198.51.100.2 lladdr 02:00:00:00:00:09 dev veth0
        ip link set veth0 mtu 1600
        ip address del 198.51.100.1/24 dev veth0
    """)
    rping(pair)
