# SPDX-License-Identifier: GPL-2.0
"""What a process or its peer can make the driver hold is charged or bounded, and kernel consumers keep a reserve."""

import pytest

from rig import cases, faults, nvme
from test_cpu_time import GROUP, IN_GROUP, make_group
from test_stuck_faults import WITH_DEBUGFS


@pytest.mark.kernels("6.12", full=["6.1", "debug"])
def test_parked_traffic_is_bounded(connect):
    print(cases.run(connect(mtu=9000), "holdings", "parked_traffic_is_bounded", prefix=WITH_DEBUGFS))


def test_short_trains_keep_no_large_pages(connect):
    pair = connect(mtu=9000)
    faults.inject(pair.client, "delay us=10000000 type=ud")
    print(cases.run(pair, "holdings", "short_trains_keep_no_large_pages"))
    assert pair.client.counters()["injected_faults"] == 1000


@pytest.mark.parametrize("case", ["what_a_long_read_allocates_is_charged",
                                  "rings_are_charged_and_leave_half_of_memory"])
def test_the_cgroup_pays(guest, connect, case):
    make_group(guest, "memory")
    print(cases.run(connect(), "holdings", case, prefix=f"export GROUP={GROUP}; {IN_GROUP}"))


@pytest.mark.parametrize("link_type", ["softhca-t4", pytest.param("softhca", marks=pytest.mark.full)])
def test_nvme_connects_after_a_process_has_taken_all_pds_and_regions(connect, link_type):
    pair = connect(link_type, one_namespace=True)
    cases.start(pair, "holdings", "takes_all_pds_and_regions").wait_for("ready", timeout=120)
    nvme.write_and_verify(pair)
