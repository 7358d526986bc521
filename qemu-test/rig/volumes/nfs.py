# SPDX-License-Identifier: GPL-2.0
"""NFS version 4, between the kernel's client and server."""

from rig.pair import Pair
from rig.volumes import EXPORT, IMPORT, Volume, make_backing

PORT = 20049


def attach(pair: Pair) -> Volume:
    guest = pair.server.guest
    make_backing(guest)
    guest.run(f"""
        modprobe -a nfsd rpcrdma nfsv4
        mount -t nfsd nfsd /proc/fs/nfsd
        exportfs -o rw,fsid=0,no_root_squash,insecure {pair.client.ipv4}:{EXPORT} {pair.server.ipv4}:{EXPORT}
    """)
    guest.defer("echo 0 >/proc/fs/nfsd/threads; exportfs -ua; exportfs -f; umount /proc/fs/nfsd")
    guest.start("exec rpc.mountd --foreground --no-nfs-version 3")
    guest.run(f"""
        echo '-3 +4' >/proc/fs/nfsd/versions
        echo 10 >/proc/fs/nfsd/nfsv4gracetime
        echo rdma {PORT} >/proc/fs/nfsd/portlist
        echo 2 >/proc/fs/nfsd/threads
        mount -t nfs4 -o proto=rdma,port={PORT} {pair.server.ipv4}:/ {IMPORT}
    """)
    guest.defer(f"umount {IMPORT}")
    return Volume(pair, f"{IMPORT}/volume")
