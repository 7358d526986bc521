# SPDX-License-Identifier: GPL-2.0
"""RNBD, the block device on top of RTRS. Of the guest kernels, only the debug one has it."""

from rig import consumers
from rig.pair import Pair
from rig.volumes import BACKING, Volume, make_backing


def attach(pair: Pair, always_invalidate: bool = True) -> Volume:
    """The session has a path over IPv4 and one over IPv6, so that one can take over from the other."""
    guest = pair.server.guest
    make_backing(guest)
    loop = guest.run(f"modprobe loop; losetup --find --show {BACKING}").stdout.strip()
    guest.defer(f"losetup --detach {loop}")
    guest.run(f"modprobe rtrs_server sess_queue_depth=64 always_invalidate={int(always_invalidate)}")
    consumers.load(guest, "rnbd_client", "rnbd_server")

    for end in pair.ends:
        end.gid_index(ipv6=True)
    paths = " ".join(f"path=ip:{pair.client.address(ipv6)},ip:{pair.server.address(ipv6)}" for ipv6 in (False, True))
    guest.run(f"echo sessname=softhca {paths} device_path={loop} >/sys/class/rnbd-client/ctl/map_device")
    guest.defer("echo normal >/sys/block/rnbd0/rnbd/unmap_device")
    return Volume(pair, "/dev/rnbd0")
