# SPDX-License-Identifier: GPL-2.0
"""The module cross-builds for arm64 and carries checked data there, so nothing in it silently assumes x86."""

import pytest

from rig import LINK_TYPES, perftest

pytestmark = [pytest.mark.full, pytest.mark.kernels("arm64")]


@pytest.mark.parametrize("server, client", [*((link_type, link_type) for link_type in LINK_TYPES), ("rxe", "softhca")])
def test_traffic_on_arm64(guest, connect, server, client):
    assert guest.run("uname -m").stdout == "aarch64\n"
    pair = connect(server, client, split=server == "rxe")
    _, result = pair.run("rping -s -a {address} -C 5 -S 20000 -V", "rping -c -a {peer} -C 5 -S 20000 -V -v")
    assert result.stdout.count("ping data: rdma-ping-") == 5
    result = perftest.run(pair, "ib_write_bw", "-s 65536 -n 20")
    assert perftest.Bandwidth.of(result).iterations == 20
