# SPDX-License-Identifier: GPL-2.0
"""RDS and SMC-R, the kernel's sockets over RDMA, on every format and with a QP that fails in mid-transfer."""

import pytest

from rig import consumers, faults
from rig.selection import each_format

MIB = 1 << 20
RDS_MESSAGE_BYTES = 15_000  # On average, at least.
SMC_BYTES = 2_000_000


def run_rds(pair, program, messages):
    """RDS puts up to eight pages in a READ, whatever the device says it can take, and T4 takes one."""
    read_bytes = 4096 if pair.client.link_type == "softhca-t4" else MIB
    consumers.load(pair.server.guest, "rds_rdma")
    # On Linux 7.2, unloading rds_rdma races with the shutdown of connections that still have a device.
    pair.server.guest.defer("; ".join(f"rdma link del {end.device} || true" for end in pair.ends))
    pair.client.run(f"{program('rds')} {pair.server.ipv4} {pair.client.ipv4} {messages} {MIB} {read_bytes}")
    counters = pair.server.counters()
    assert counters["rx_bytes"] > messages * RDS_MESSAGE_BYTES + 3 * MIB
    assert counters["rx_write_requests"] >= 3 and counters["rx_read_requests"] >= 3


def test_rds_moves_data(connect, program):
    run_rds(connect(one_namespace=True), program, messages=50)


@pytest.mark.kernels("6.12", full=["6.1"])
@each_format("softhca-irdma")
def test_rds_reconnects(connect, program, link_type):
    """Not on the debug kernel, whose lockdep objects to the order of RDS's own lock and rdma_cm's."""
    pair = connect(link_type, one_namespace=True)
    with faults.one_qp_failure(pair.client, nth=300):
        run_rds(pair, program, messages=200)


def test_rds_is_refused_a_long_read_on_t4(guest, connect, program):
    """RDS calls BUG() if the request that is refused is not the first of its chain."""
    pair = connect("softhca-t4", one_namespace=True)
    consumers.load(guest, "rds_rdma")
    pair.client.start(f"exec {program('rds')} {pair.server.ipv4} {pair.client.ipv4} 1 {MIB} {MIB}")
    guest.wait_until("dmesg | grep -q 'rdma ib_post_send .* returned -22'")
    assert pair.server.counters()["rx_read_requests"] == 0


@pytest.mark.kernels("6.12", full=["6.1", "debug"])
@each_format("softhca-mlx5")
def test_smc_fails_over(guest, connect, program, link_type):
    """In one namespace each end can use both devices, so the connection has a second link that runs the other way."""
    pair, smc = connect(link_type, one_namespace=True), program("smc")
    consumers.load(guest, "smc")
    guest.run(f"{smc} eid SOFTHCA")
    pair.serve(f"exec {smc} serve {{address}}", ready="listening")

    def echo_over_rdma():
        before = [end.counters()["rx_bytes"] for end in pair.ends]
        pair.client.run(f"{smc} call {pair.server.ipv4} {SMC_BYTES}")
        assert all(end.counters()["rx_bytes"] - earlier > SMC_BYTES for end, earlier in zip(pair.ends, before))

    echo_over_rdma()
    with faults.one_qp_failure(pair.client, nth=30):
        echo_over_rdma()
    assert "link removed" in guest.log()
    guest.run("\n".join(f"rdma link del {end.device}" for end in pair.ends))


@pytest.mark.kernels("debug")
def test_smc_lists_a_device_without_reading_outside_it(guest, connect, program):
    """SMC takes any parent of a device for a PCI device. KASAN is the judge."""
    device = connect(client=None).server.device
    consumers.load(guest, "smc")
    assert guest.run(f"{program('smc')} device").stdout == f"{device}\n"
