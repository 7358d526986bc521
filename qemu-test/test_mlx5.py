# SPDX-License-Identifier: GPL-2.0
"""The stock mlx5 provider drives softhca-mlx5 devices."""

import pytest

from rig import cases, rdma_core
from rig.artifacts import ROOT
from test_paging import give_huge_pages
from test_traffic import pingpong, rping

MLX5 = "softhca-mlx5"
OLD_AND_NEW = pytest.mark.kernels("6.12", full=["6.1", "testing"])


@OLD_AND_NEW
def test_pingpongs_and_rping(connect):
    pair = connect(MLX5)
    for command in ("ibv_rc_pingpong -e -s 20000", "ibv_rc_pingpong -t -j -N", "ibv_uc_pingpong",
                    "ibv_ud_pingpong -e -s 1000", "ibv_srq_pingpong -q 4"):
        pingpong(pair, command)
    xrc = "ibv_xsrq_pingpong -d {device} -g {gid} -n 50"
    for result in pair.run(xrc, xrc + " {peer}"):
        assert "success" in result.stdout
    rping(pair)


@pytest.mark.kernels("6.12", "debug", full=["testing"])
def test_direct_verbs_the_clock_and_xrc(connect):
    cases.run(connect(MLX5), "mlx5_provider")


def test_verbs(connect):
    pair = connect(MLX5, one_namespace=True)
    cases.run(pair, "verbs", *(name for name in cases.names("verbs") if "srq_resizes" not in name))


@pytest.mark.kernels("6.12", full=["testing"])
def test_rdma_core_suite(guest, connect, record_property):
    give_huge_pages(guest, 64)
    report = rdma_core.run(connect(MLX5, one_namespace=True, parameters={"connectx": 1}).server, timeout=1800)
    documented = (ROOT / "docs/format-mlx5.md").read_text()
    assert [name for name in report.failed if f"`{name.split('.')[-1]}`" not in documented] == [], report.failures()
    own = sum(name.startswith(rdma_core.FOR_MLX5) for name in report.passed)
    record_property("passed", (len(report.passed) - own, own))
    assert len(report.passed) - own >= rdma_core.floor(guest, documented=140, elsewhere=135) and own >= 12


@pytest.mark.kernels("6.12", full=["6.1", "debug", "backports"])
def test_it_is_a_connectx_only_when_told_to(guest, connect):
    pair = connect(MLX5, None)
    guest.run("echo 1 >/sys/module/softhca/parameters/connectx")
    pair.client.add_device(MLX5)
    plain, disguised = (end.run(f"ibv_devinfo -d {end.device}; cat /sys/class/infiniband/{end.device}/../../vendor",
                                check=False).stdout for end in pair.ends)
    assert "0xffffff" in plain and "0x15b3" not in plain
    assert "0x02c9" in disguised and "4119" in disguised and disguised.endswith("0x15b3\n")
    guest.run("rdma dev set hca1 name other; ip netns add late; ip netns exec late ls /sys/class/infiniband/other/ports"
              "; ip netns del late; rdma link del other; [ ! -e /sys/devices/softhca.1 ]")


def test_the_real_driver_leaves_us_alone(guest, connect):
    pair = connect(MLX5, one_namespace=True)
    guest.run("modprobe mlx5_ib; ip address add 198.51.100.1/24 dev veth0; modprobe -r mlx5_ib")
    rping(pair)
