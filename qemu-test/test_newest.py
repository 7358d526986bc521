# SPDX-License-Identifier: GPL-2.0
"""A short set on the newest kernels, with their own compilers and rdma-core. It meets what has changed since 6.12."""

import json

import pytest

from rig import LINK_TYPES, Endpoint, Pair, cases, nvme
from test_traffic import move_bulk_data, pingpong, rping

pytestmark = [pytest.mark.kernels("backports", full=["testing"]),
              pytest.mark.machine(cpu="qemu64,+pclmulqdq,+ssse3,+sse4.1")]


@pytest.mark.parametrize("link_type", LINK_TYPES)
def test_each_format_moves_data(guest, connect, link_type):
    pair = connect(link_type)
    move_bulk_data(pair, "ib_write_bw")
    rping(pair)
    cases.run(pair, "transfers", "small_and_medium", "large")
    cases.run(pair, "limits", "largest_cq")
    assert "deprecated" not in guest.log()


def test_nvme(connect):
    pair = connect(one_namespace=True)
    nvme.reset_and_compare(pair, nvme.write_and_verify(pair))


def test_a_dummy_netdev_comes_up_beneath_a_device(guest):
    """Unlike veth, dummy has a lock of its own, and holds it while notifiers run."""
    guest.load()
    guest.run("ip link add dummy1 type dummy; rdma link add hca0 type softhca netdev dummy1")
    end = Endpoint(guest, None, "dummy1", "softhca", 0)
    end.bring_up(1500)
    for carrier, state in (("off", "DOWN"), ("on", "ACTIVE")):
        end.run(f"ip link set dummy1 carrier {carrier}")
        end.wait_until(f"grep -q {state} /sys/class/infiniband/hca0/ports/1/state")
    rping(Pair(end, Endpoint(**vars(end))))


def test_a_qp_binds_to_a_counter(connect):
    pair = connect()
    pair.client.run("rdma statistic qp set link hca1/1 auto type on")
    cases.start(pair, "abuse", "waits_for_a_receive_for_ever").wait_for("ready")
    [own] = json.loads(pair.client.run("rdma -j statistic qp show link hca1/1").stdout)
    assert own["rnr_nak_retry_err"] > 0


def test_rxe_as_a_peer(connect):
    pair = connect("rxe", "softhca", split=True)
    for program in ("ib_write_bw", "ib_read_bw"):
        move_bulk_data(pair, program)
    pingpong(pair, "ibv_ud_pingpong -e -s 1000")
    rping(pair, ipv6=True)
