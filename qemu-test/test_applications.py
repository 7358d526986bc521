# SPDX-License-Identifier: GPL-2.0
"""Real applications, with their default settings and no workarounds."""

import re

import pytest

from rig import LINK_TYPES, nvme
from rig.selection import quick
from rig.volumes import nfs


@pytest.mark.parametrize("server, client, success", [
    ("ucmatose -b {address}", "ucmatose -s {peer}", "test complete"),
    ("udaddy -b {address}", "udaddy -s {peer}", "test complete"),
    ("rdma_server", "rdma_client -s {peer}", "end 0"),
    ("rstream -b {address} -S 4096 -I 20 -C 5 -T v", "rstream -s {peer} -S 4096 -I 20 -C 5 -T v", "custom"),
    ("riostream -b {address} -S 4096 -I 20 -C 5 -T v", "riostream -s {peer} -S 4096 -I 20 -C 5 -T v", "custom"),
], ids=lambda value: value.split()[0])
def test_rdmacm_example(connect, server, client, success):
    for result in connect().run(server, client):
        assert success in result.stdout


def test_multicast_between_hosts(connect):
    """rdma_cm joins only IPv4 groups on RoCEv2. test_verbs.py has IPv6."""
    pair, group = connect(), "239.1.2.3"
    membership = f"ip maddress show dev {pair.server.netdev}"
    receiver = pair.serve(f"stdbuf -oL mckey -m {group} -b {{address}}", ready="receiving data")
    assert group in pair.server.run(membership).stdout
    pair.client.run(f"mckey -s -m {group} -b {pair.client.ipv4}")
    assert "test complete" in receiver.wait().stdout
    assert group not in pair.server.run(membership).stdout


@pytest.mark.parametrize("link_type, loss", quick(1, [
    ("softhca", 1), ("softhca", 0), ("softhca-irdma", 0), ("softhca-irdma", 1), ("softhca-mlx5", 1)]))
def test_nvme(connect, link_type, loss):
    pair = connect(link_type, one_namespace=True, loss=loss)
    nvme.reset_and_compare(pair, nvme.write_and_verify(pair))
    assert not loss or pair.lost() > 0


@pytest.mark.full
@pytest.mark.kernels("debug", "6.1")
@pytest.mark.parametrize("link_type", LINK_TYPES)
def test_nvme_on_other_kernels(connect, link_type):
    pair = connect(link_type, one_namespace=True)
    nvme.reset_and_compare(pair, nvme.write_and_verify(pair))


def test_nfs(connect):
    nfs.attach(connect(one_namespace=True)).write_and_verify()


@pytest.mark.ucx
@pytest.mark.parametrize("link_type, kind", quick(1, [("softhca-mlx5", "mlx5"), ("softhca", "verbs")]))
def test_ucx(connect_guests, link_type, kind):
    """The server takes its settings from the client, the device's name too. So each needs a guest of its own."""
    pair = connect_guests(link_type, link_type, parameters={"connectx": 1})
    pair.client.run("rdma dev set hca1 name hca0")
    for transport, test in (("rc", "put_bw -D zcopy -s 4096"), ("rc", "am_lat"), ("rc", "am_bw -D zcopy -s 4096"),
                            ("ud", "am_lat")):
        before = pair.server.counters()["rx_packets"]
        _, client = pair.run(f"ucx_perftest -x {transport}_{kind} -d hca0:1 -t {test} -n 200 -w 10", timeout=120)
        assert re.search(r"^Final: +200 ", client.stdout, re.MULTILINE)
        assert pair.server.counters()["rx_packets"] >= before + 200


@pytest.mark.parametrize("options", quick(1, ["-p verbs -e msg -d {device}",
                                              "-p 'verbs;ofi_rxm' -e rdm -d {device}"]))
def test_libfabric(connect, options):
    pair = connect()
    _, client = pair.run(f"fi_pingpong {options} -c -I 20 -S 65536", timeout=120)
    assert re.search(r"^64k +20 +=20 ", client.stdout, re.MULTILINE)
    assert pair.server.counters()["rx_bytes"] >= 20 * 65536
