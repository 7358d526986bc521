# SPDX-License-Identifier: GPL-2.0
"""On-demand regions, whose memory is not pinned."""

import time

import pytest

from rig import LINK_TYPES, cases, perftest
from rig.selection import quick
from test_stress import objects

FOR_RXE_FORMAT_ONLY = ("atomics", "unreliable_connections", "datagrams")
FOR_A_TEST_TO_END = "waits_for_a_page_for_ever"


def give_huge_pages(guest, count):
    guest.run(f"echo {count} >/proc/sys/vm/nr_hugepages")
    guest.defer("echo 0 >/proc/sys/vm/nr_hugepages")


@pytest.mark.kernels("6.12", full=["6.1", "backports", "testing", "debug-backports"])
@pytest.mark.parametrize("link_type", quick(1, LINK_TYPES))
def test_on_demand_regions(guest, connect, link_type):
    left_out = {"softhca": (), "softhca-mlx5": (), "softhca-t4": FOR_RXE_FORMAT_ONLY,
                "softhca-irdma": (*FOR_RXE_FORMAT_ONLY, "shared_receive_queue")}[link_type]
    give_huge_pages(guest, 4)
    pair = connect(link_type)
    cases.run(pair, "paging", *(name for name in cases.names("paging") if name not in (*left_out, FOR_A_TEST_TO_END)))
    assert pair.server.counters()["page_faults"] > 0 and pair.client.counters()["page_faults"] > 0
    assert pair.server.counters()["rx_drop_page_fault"] == 0


@pytest.mark.kernels("debug")
def test_on_demand_regions_under_the_sanitizers(connect):
    pair = connect("softhca-mlx5")
    cases.run(pair, "paging", "atomics", "datagrams", "follows_new_mappings", "stays_with_the_parent_of_a_fork",
              "what_cannot_be_mapped_is_an_access_error", "advice", "an_endless_fault_delays_no_teardown")
    assert pair.server.counters()["page_faults"] > 0


def test_with_rxe_as_the_requester(connect):
    cases.run(connect("softhca", "rxe", split=True), "paging", "follows_new_mappings",
              "a_slow_fault_delays_only_its_own_qp")


@pytest.mark.parametrize("program", quick(1, ["ib_write_bw", "ib_read_bw", "ib_send_bw"]))
def test_perftest(connect, program):
    pair = connect()
    perftest.run(pair, program, "--odp -s 300000 -n 20")
    assert pair.server.counters()["page_faults"] > 0


@pytest.mark.kernels("6.12", full=["6.1", "debug-backports"])
@pytest.mark.parametrize("ending", ["kill", "link del"])
def test_an_endless_fault_holds_nothing_up(guest, connect, ending):
    pair = connect()
    before = objects(guest)
    waiting = cases.start(pair, "paging", FOR_A_TEST_TO_END)
    waiting.wait_for("ready")
    pair.server.wait_until("rdma -dd resource show qp | grep -q 'drv_waiting_for a page'")
    if ending == "kill":
        waiting.stop()
        guest.wait_until(f"[ \"$(cat /sys/kernel/debug/softhca/*/objects)\" = '{before.strip()}' ]")
    start = time.monotonic()
    guest.run("rdma link del hca0; rdma link del hca1; rmmod softhca")
    assert time.monotonic() - start < 10 * guest.machine.patience


def races(kernel, link_type, rounds, *marks):
    return pytest.param(kernel, link_type, rounds, marks=marks)


@pytest.mark.parametrize("kernel, link_type, rounds", [
    races("6.12", "softhca", 3), races("debug", "softhca", 1), races("6.1", "softhca-t4", 10, pytest.mark.full),
    *(races("debug-backports", link_type, 20, pytest.mark.stress) for link_type in LINK_TYPES)])
def test_pages_go_in_mid_transfer(guest, connect, link_type, rounds):
    guest.run("modprobe brd rd_nr=1 rd_size=65536; mkswap /dev/ram0; swapon /dev/ram0")
    guest.defer("swapoff /dev/ram0; rmmod brd")
    pair = connect(link_type)
    before = objects(guest)
    cases.run(pair, "paging_races", prefix=f"ROUNDS={rounds}", timeout=120 + 20 * rounds)
    assert pair.server.counters()["page_faults"] > 4 * rounds
    guest.wait_until(f"[ \"$(cat /sys/kernel/debug/softhca/*/objects)\" = '{before.strip()}' ]")
