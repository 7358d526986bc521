# SPDX-License-Identifier: GPL-2.0
"""The stock cxgb4 provider, and kernel consumers through our own host half, drive softhca-t4 devices."""

import pytest

from rig import cases, nvme
from rig.selection import quick
from test_traffic import move_bulk_data, pingpong, rping

T4 = "softhca-t4"


@pytest.mark.kernels("6.12", full=["6.1", "testing"])
def test_pingpongs_and_rping(connect):
    pair = connect(T4)
    for command in ("ibv_rc_pingpong", "ibv_rc_pingpong -e -s 20000", "ibv_srq_pingpong -q 4"):
        pingpong(pair, command)
    rping(pair)


@pytest.mark.parametrize("peer", quick(1, ["rxe", "softhca"]))
def test_other_devices_interoperate(connect, peer):
    """rping has the client send and the server READ and WRITE; perftest has the client do them all."""
    pair = connect(peer, T4, split=True)
    rping(pair)
    for program in ("ib_write_bw", "ib_read_bw"):
        move_bulk_data(pair, program)
    pair.server, pair.client = pair.client, pair.server
    rping(pair)


def test_rings_wrap_and_flush(connect):
    cases.run(connect(T4, one_namespace=True), "t4_provider", "wraps", "shared_cq_flush", "errors", "srq_out_of_order")


def test_the_deepest_queue_fills(connect):
    cases.run(connect(T4, one_namespace=True), "t4_provider", "deepest_queue")


def test_what_t4_cannot_express_is_refused(connect):
    cases.run(connect(T4, "softhca", one_namespace=True), "t4_provider", "refusals")


@pytest.mark.kernels("debug")
def test_garbage_fails_only_its_qp(connect):
    cases.run(connect(T4, one_namespace=True), "t4_provider", "garbage")


def test_nvme_survives_the_real_driver_coming_and_going(guest, connect):
    pair = connect(T4, one_namespace=True)
    guest.run("modprobe iw_cxgb4")
    guest.defer("modprobe -r iw_cxgb4")
    cycling = guest.start("until test -e /tmp/t4-done; do modprobe -r iw_cxgb4; modprobe iw_cxgb4; echo cycled; "
                          "sleep 1; done; rm /tmp/t4-done")
    nvme.write_and_verify(pair)
    guest.run("touch /tmp/t4-done")
    assert "cycled" in cycling.wait().stdout
    rping(pair)


@pytest.mark.kernels("6.12", full=["6.1"])
@pytest.mark.parametrize("use_srq", quick(1, [1, 0]))
def test_nvme_through_loss_and_a_reset(guest, connect, use_srq):
    """A reset flushes and drains every QP, on CQs that they share."""
    pair = connect(T4, one_namespace=True, loss=0.5)
    guest.run(f"modprobe -r nvmet_rdma; modprobe nvmet_rdma use_srq={use_srq}")
    guest.defer("modprobe -r nvmet_rdma")
    nvme.reset_and_compare(pair, nvme.write_and_verify(pair))
    assert pair.lost() > 0
