# SPDX-License-Identifier: GPL-2.0
"""The stock irdma provider drives softhca-irdma devices."""

import pytest

from rig import cases, rdma_core
from rig.artifacts import ROOT
from test_traffic import pingpong, rping

IRDMA = "softhca-irdma"


@pytest.mark.kernels("6.12", full=["6.1", "testing"])
def test_pingpongs_rping_and_udaddy(connect):
    pair = connect(IRDMA)
    for command in ("ibv_rc_pingpong", "ibv_rc_pingpong -e -s 20000", "ibv_ud_pingpong -s 1000",
                    "ibv_ud_pingpong -e -s 1000"):
        pingpong(pair, command)
    rping(pair)
    for result in pair.run("udaddy -b {address}", "udaddy -s {peer}"):
        assert "test complete" in result.stdout


def test_rdma_core_suite(guest, connect, record_property):
    report = rdma_core.run(connect(IRDMA, one_namespace=True).server, timeout=900)
    documented = (ROOT / "docs/format-irdma.md").read_text()
    assert [name for name in report.failed if f"`{name.split('.')[-1]}`" not in documented] == [], report.failures()
    record_property("passed", len(report.passed))
    assert len(report.passed) >= rdma_core.floor(guest, documented=56, elsewhere=50)


@pytest.mark.kernels("6.12", full=["debug"])
def test_rings(connect):
    cases.run(connect(IRDMA), "irdma_provider")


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
