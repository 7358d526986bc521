# SPDX-License-Identifier: GPL-2.0
"""What a process sees when a request or its device fails: by the specification, and beside in-tree rxe."""

import pytest

from rig import LINK_TYPES, cases
from rig.selection import quick

# Where Linux 6.12's rxe departs from the specification. It has the other cases in common with us.
RXE_DIFFERS = {
    # It reports the request as flushed.
    "send_with_a_bad_lkey", "send_from_beyond_its_region", "local_invalidation_of_an_unknown_key",
    "bind_to_a_region_that_forbids_it", "uc_send_with_a_bad_lkey", "ud_send_with_a_bad_lkey", "uc_read", "ud_write",
    # It calls every fault of a receive a local QP operation error.
    "send_longer_than_its_receive", "receive_with_a_bad_lkey", "receive_into_a_read_only_region",
    "uc_send_longer_than_its_receive", "uc_receive_with_a_bad_lkey", "ud_receive_with_a_bad_lkey",
    # The receive fails as ours does, but the SEND succeeds.
    "send_invalidating_an_unknown_key", "send_invalidating_an_ordinary_region",
    "write_with_immediate_and_a_bad_rkey",  # The receive fails with a remote access error.
    # The event is missing.
    "first_request_to_a_qp_in_rtr", "write_with_a_bad_rkey_to_a_qp_with_an_srq",
}


def test_errors_are_the_specifications(connect):
    cases.run(connect(one_namespace=True), "errors")


def test_rxe_gives_the_same_statuses(connect):
    shared = [name for name in cases.names("errors") if name not in RXE_DIFFERS]
    cases.run(connect("rxe"), "errors", *shared, prefix="STATUSES_ONLY=1", timeout=600)


@pytest.mark.kernels("6.12", full=["debug"])
@pytest.mark.parametrize("link_type", quick(1, LINK_TYPES))
def test_requests_are_flushed_before_their_device_goes(guest, connect, link_type):
    pair = connect(link_type, one_namespace=True)
    poller = cases.start(pair, "abuse", "only_polls_while_its_device_goes")
    poller.wait_for("ready")
    guest.run(f"rdma link del {pair.client.device}")
    cases.finish(poller)
