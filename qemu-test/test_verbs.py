# SPDX-License-Identifier: GPL-2.0
"""The verbs, by rdma-core's own suite and by programs of ours, through the stock providers."""

import itertools
import re

import pytest

from rig import LINK_TYPES, cases, rdma_core
from rig.artifacts import ROOT
from rig.selection import quick
from test_paging import give_huge_pages

RXE_PASSES = 96


@pytest.mark.kernels("6.12", full=["6.1"])
def test_rdma_core_suite(guest, connect, record_property):
    give_huge_pages(guest, 64)
    report = rdma_core.run(connect(one_namespace=True).server, timeout=900)
    assert not report.failed, report.failures()
    record_property("passed", len(report.passed))
    assert len(report.passed) >= rdma_core.floor(guest, documented=107, elsewhere=RXE_PASSES)
    documented = (ROOT / "docs/verbs.md").read_text()
    assert [name for name in report.skipped if f"`{name.split('.')[0]}`" not in documented] == []


@pytest.mark.full
@pytest.mark.kernels("testing")
@pytest.mark.machine(cpu="qemu64,+pclmulqdq,+ssse3,+sse4.1")
def test_the_newest_suite_passes_all_that_rxe_does(guest, connect, record_property):
    passed = {}
    for link_type in ("rxe", "softhca"):
        give_huge_pages(guest, 64)
        report = rdma_core.run(connect(link_type, one_namespace=True).server, timeout=1800)
        passed[link_type] = report.passed
        record_property(link_type, len(report.passed))
        guest.reset()
    assert not report.failed, report.failures()
    assert passed["rxe"] < passed["softhca"]


@pytest.mark.kernels("6.12", full=["debug"])
def test_verbs(connect):
    cases.run(connect(one_namespace=True), "verbs")


def test_datagrams_over_ipv6(connect):
    chosen = [name for name in cases.names("verbs") if re.search("datagram|multicast", name)]
    cases.run(connect(), "verbs", *chosen, ipv6=True)


def test_limits_of_size(connect):
    cases.run(connect(one_namespace=True), "limits", "sizes", "multicast")


def test_the_gid_table_can_be_longer(guest, connect):
    end = connect(parameters={"gids": 1024}).server
    end.run("for n in $(seq 1 200); do echo address add 198.51.100.$n/24 dev veth0; done | ip -batch -")
    end.wait_until("grep -qs ffff:c633:64c8 /sys/class/infiniband/hca0/ports/1/gids/2??")
    assert end.run("ls /sys/class/infiniband/hca0/ports/1/gids | wc -l").stdout == "1024\n"
    assert guest.run("echo 1025 >/sys/module/softhca/parameters/gids", check=False).status != 0


@pytest.mark.machine(memory_mib=8192)
@pytest.mark.parametrize("case", quick(1, ["memory_grows_linearly_with_qps", "counts", "longest_message"]))
def test_limits_at_scale(guest, connect, case):
    guest.run("sysctl vm.max_map_count=1000000")
    cases.run(connect(one_namespace=True, mtu=9000), "limits", case, timeout=1800)


@pytest.mark.parametrize("server, client", [
    pytest.param(server, client, marks=() if server == "rxe" else pytest.mark.full)
    for server, client in itertools.product((*LINK_TYPES, "rxe"), repeat=2) if (server, client) != ("rxe", "rxe")])
def test_every_pairing_exchanges_checked_data(connect, server, client):
    cases.run(connect(server, client, split="rxe" in (server, client)), "transfers", "small_and_medium", "large")
