# SPDX-License-Identifier: GPL-2.0
"""9p, between the kernel's client and diod. Debian's diod has no RDMA transport, so a relay of ours is in front."""

from rig import artifacts
from rig.pair import Pair
from rig.volumes import EXPORT, IMPORT, Volume, make_backing

SOCKET = "/run/diod.socket"


def attach(pair: Pair) -> Volume:
    guest = pair.server.guest
    make_backing(guest)
    guest.run(f"modprobe 9pnet_rdma; rm -f {SOCKET}")
    guest.start(f"exec diod --foreground --no-auth --listen {SOCKET} --export {EXPORT}")
    guest.wait_until(f"[ -S {SOCKET} ]")
    pair.serve(f"exec {artifacts.program('ninep_relay')} {{address}} {SOCKET}", ready="listening")
    mount(pair)
    guest.defer(f"umount {IMPORT}")
    return Volume(pair, f"{IMPORT}/volume")


def mount(pair: Pair) -> None:
    pair.client.run(f"mount -t 9p -o trans=rdma,msize=65536,aname={EXPORT},uname=root {pair.server.ipv4} {IMPORT}")
