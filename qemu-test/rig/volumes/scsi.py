# SPDX-License-Identifier: GPL-2.0
"""iSER and SRP, each between the kernel's initiator and its SCSI target."""

from pathlib import PurePath

from rig import consumers
from rig.guest import Guest
from rig.pair import Pair
from rig.volumes import BACKING, BYTES, Volume, make_backing

TARGET = PurePath("/sys/kernel/config/target")
STORE = TARGET / "core/fileio_0/volume"
IQN = "iqn.2003-01.org.linux-iscsi.softhca"
SRP_PORT = 5555


def _export(guest: Guest, group: PurePath) -> None:
    """Makes a target portal group, whose only LUN is the backing file."""
    make_backing(guest)
    guest.run(f"""
        mkdir -p {STORE} {group}/lun/lun_0
        echo fd_dev_name={BACKING},fd_dev_size={BYTES},fd_buffered_io=1 >{STORE}/control
        echo 1 >{STORE}/enable
        ln -s {STORE} {group}/lun/lun_0/volume
    """)
    guest.defer(f"rm {group}/lun/lun_0/volume\n"
                f"rmdir {group}/lun/lun_0 {group} {group.parent} {group.parent.parent} {STORE} {STORE.parent}")


def _disk(pair: Pair) -> Volume:
    return Volume(pair, pair.client.wait_until("ls /dev/sd?").stdout.strip())


def attach_iser(pair: Pair) -> Volume:
    guest, address = pair.server.guest, f"{pair.server.ipv4}:3260"
    group = TARGET / f"iscsi/{IQN}:target/tpgt_1"
    guest.run("modprobe -a sd_mod target_core_file")
    consumers.load(guest, "ib_isert", "ib_iser")
    _export(guest, group)
    guest.run(f"""
        cd {group}
        mkdir np/{address}
        echo 1 >np/{address}/iser
        echo 0 | tee attrib/authentication >attrib/demo_mode_write_protect
        echo 1 | tee attrib/generate_node_acls >enable
    """)
    guest.defer(f"rmdir {group}/np/{address}")

    node = f"iscsiadm --mode node --targetname {IQN}:target --portal {address} --interface iser"
    guest.run(f"""
        echo InitiatorName={IQN}:initiator >/etc/iscsi/initiatorname.iscsi
        mkdir -p /run/lock
        iscsid
        {node} --op new
    """)
    guest.defer(f"{node} --op delete; iscsiadm --killiscsid 0")
    guest.run(f"{node} --login")
    guest.defer(f"{node} --logout")
    return _disk(pair)


def attach_srp(pair: Pair) -> Volume:
    guest = pair.server.guest
    guest.run("modprobe -a sd_mod target_core_file")
    consumers.load(guest, "ib_srpt", "ib_srp")
    guid, service = guest.run(f"cut -d: -f5- /sys/class/infiniband/{pair.server.device}/ports/1/gids/0; "
                              "cat /sys/module/ib_srpt/parameters/srpt_service_guid").stdout.split()
    group = TARGET / f"srpt/{guid}/tpgt_1"
    _export(guest, group)
    # The target knows an initiator by the address at which it called.
    acl = f"{group}/acls/{pair.server.ipv4}"
    guest.run(f"""
        echo {SRP_PORT} >{TARGET}/srpt/discovery_auth/rdma_cm_port
        mkdir -p {acl}/lun_0
        ln -s {group}/lun/lun_0 {acl}/lun_0/volume
        echo 1 >{group}/enable
    """)
    guest.defer(f"echo 0 >{group}/enable; rm {acl}/lun_0/volume; rmdir {acl}/lun_0 {acl}")

    guest.run(f"""
        echo 1 >/sys/module/ib_srp/parameters/reconnect_delay
        echo id_ext={service},ioc_guid={service},src={pair.client.ipv4},dest={pair.server.ipv4}:{SRP_PORT} \
            >/sys/class/infiniband_srp/srp-{pair.client.device}-1/add_target
    """)
    guest.defer("for port in /sys/class/srp_remote_ports/*; do [ ! -e $port ] || echo 1 >$port/delete; done")
    return _disk(pair)
