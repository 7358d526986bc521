# SPDX-License-Identifier: GPL-2.0
"""SMB Direct, between the kernel's client and ksmbd. Of the guest kernels, only the debug one has it."""

from rig import consumers
from rig.pair import Pair
from rig.volumes import EXPORT, IMPORT, Volume, make_backing

CONFIGURATION = f"""
[global]
    map to guest = bad user
[export]
    path = {EXPORT}
    guest ok = yes
    read only = no
    force user = root
"""


def attach(pair: Pair) -> Volume:
    guest = pair.server.guest
    make_backing(guest)
    consumers.load(guest, "cifs", "ksmbd")
    guest.run(f"echo '{CONFIGURATION}' >/run/ksmbd.conf; touch /run/ksmbd.users\n"
              "ksmbd.mountd --config=/run/ksmbd.conf --users=/run/ksmbd.users")
    guest.defer("ksmbd.control --shutdown")
    guest.wait_until("rdma resource show cm_id | grep -q LISTEN")
    guest.run(f"mount -i -t cifs -o rdma,hard,user=guest,password= //{pair.server.ipv4}/export {IMPORT}")
    guest.defer(f"umount {IMPORT}")
    return Volume(pair, f"{IMPORT}/volume")
