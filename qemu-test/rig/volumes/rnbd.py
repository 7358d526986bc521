# SPDX-License-Identifier: GPL-2.0
"""RNBD, the block device on top of RTRS. Of the guest kernels, only the debug one has it."""

from rig import consumers
from rig.pair import Pair
from rig.volumes import BACKING, Volume, make_backing
from softhca_run.pair import route_over_cable

# T4 has no SEND with immediate. The server also takes its chunk size for a page size, and irdma has few of those.
SERVER_OPTIONS: dict[str | None, str] = {"softhca-t4": "always_invalidate=0", "softhca-irdma": "max_chunk_size=2097152"}
SECOND_ADDRESS = "192.0.2.102"


def _add_second_address(pair: Pair) -> None:
    """The client's. IPv6 would not do, as rdma_cm refuses a request that the pair's routing rules send elsewhere."""
    server, client = pair.ends
    lines = [f"address add {SECOND_ADDRESS}/32 dev {client.netdev}",
             *route_over_cable(server, client, SECOND_ADDRESS, table=20)]
    client.run("\n".join(f"ip {line}" for line in lines))
    client.guest.defer("ip rule del pref 20")
    client.wait_until(f"ibv_devinfo -v -d {client.device} | grep -q {SECOND_ADDRESS}")


def attach(pair: Pair) -> Volume:
    """The session has two paths, so that one can take over from the other."""
    guest = pair.server.guest
    make_backing(guest)
    loop = guest.run(f"modprobe loop; losetup --find --show {BACKING}").stdout.strip()
    guest.defer(f"losetup --detach {loop}")
    guest.run(f"modprobe rtrs_server sess_queue_depth=32 {SERVER_OPTIONS.get(pair.server.link_type, '')}")
    consumers.load(guest, "rnbd_client", "rnbd_server")

    _add_second_address(pair)
    paths = " ".join(f"path=ip:{source},ip:{pair.server.ipv4}" for source in (pair.client.ipv4, SECOND_ADDRESS))
    guest.run(f"echo sessname=softhca {paths} device_path={loop} >/sys/class/rnbd-client/ctl/map_device")
    guest.defer("echo normal >/sys/block/rnbd0/rnbd/unmap_device")
    return Volume(pair, "/dev/rnbd0")
