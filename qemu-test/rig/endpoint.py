# SPDX-License-Identifier: GPL-2.0
"""One end of a link: a netdev in a namespace of a guest, its addresses and its RDMA device."""

import ipaddress
import json
from dataclasses import dataclass

from rig.guest import Guest
from softhca_run.vm.channel import Process, Result

LINK_TYPES = ("softhca", "softhca-t4", "softhca-irdma", "softhca-mlx5")
PROVIDERS = {"softhca": "rxe", "softhca-t4": "cxgb4", "softhca-irdma": "irdma", "softhca-mlx5": "mlx5",
             "rxe": "rxe", "siw": "siw"}
IN_TREE_MODULES = {"rxe": "rdma_rxe", "siw": "siw"}


@dataclass
class Endpoint:
    guest: Guest
    namespace: str | None  # None is the initial namespace.
    netdev: str
    link_type: str | None  # None leaves the netdev without an RDMA device.
    number: int  # Sets this end's names and addresses apart from the others'.

    @property
    def device(self) -> str:
        return f"hca{self.number}"

    @property
    def ipv4(self) -> str:
        return f"192.0.2.{self.number + 1}"

    @property
    def ipv6(self) -> str:
        return f"2001:db8::{self.number + 1}"

    @property
    def mac(self) -> str:
        return f"02:00:00:00:00:{self.number + 1:02x}"

    def address(self, ipv6: bool = False) -> str:
        return self.ipv6 if ipv6 else self.ipv4

    def run(self, command: str, timeout: float = 60, check: bool = True) -> Result:
        __tracebackhide__ = True
        return self.guest.run(command, self.namespace, timeout, check)

    def start(self, command: str) -> Process:
        return self.guest.start(command, self.namespace)

    def wait_until(self, condition: str, timeout: float = 20) -> Result:
        __tracebackhide__ = True
        return self.guest.wait_until(condition, self.namespace, timeout)

    def bring_up(self, mtu: int) -> None:
        script = ["ip -batch - <<END", "link set lo up", f"link set {self.netdev} address {self.mac} mtu {mtu} up",
                  f"address add {self.ipv4}/24 dev {self.netdev}"]
        if self.guest.has_ipv6:
            script = [f"echo 0 >/proc/sys/net/ipv6/conf/{self.netdev}/accept_dad", *script,
                      f"address add {self.ipv6}/64 dev {self.netdev} nodad"]
        self.run("\n".join([*script, "END"]))

    def add_device(self, link_type: str) -> None:
        """Loads the driver if need be, adds the device and waits until its port is active."""
        if link_type in IN_TREE_MODULES:
            self.guest.run(f"module={IN_TREE_MODULES[link_type]}; [ -d /sys/module/$module ] || modprobe $module")
        else:
            self.guest.load()
        self.link_type = link_type
        self.run(f"rdma link add {self.device} type {link_type} netdev {self.netdev}\n"
                 f"until grep -q ACTIVE /sys/class/infiniband/{self.device}/ports/1/state; do sleep 0.1; done",
                 timeout=20)

    def gid_index(self, ipv6: bool = False) -> int:
        """Waits for the GID of this end's address to appear, and returns its index."""
        if ipv6:  # Without a link-local address a neighbour cannot be asked for, and the RDMA core asks only once.
            self.wait_until(f"ip -6 address show dev {self.netdev} scope link -tentative | grep -q fe80")
        address = ipaddress.IPv6Address(self.ipv6 if ipv6 else f"::ffff:{self.ipv4}")
        gid = address.packed.hex(":", 2)
        search = f"grep -slx {gid} /sys/class/infiniband/{self.device}/ports/1/gids/?"
        found = self.guest.chore(f"until {search} | grep .; do usleep 50000; done").wait(20)
        return int(found.stdout.split()[0].rpartition("/")[2])

    def counters(self) -> dict[str, int]:
        """The RDMA device's counters, as `rdma statistic show` names them."""
        [port] = json.loads(self.run(f"rdma -j statistic show link {self.device}/1").stdout)
        return {name: value for name, value in port.items() if name not in ("ifname", "ifindex", "port")}

    def traffic(self) -> dict[str, int]:
        """The netdev's counters: rx_bytes, tx_packets and so on. A batch that is not split counts as one packet."""
        lines = self.run(f"cd /sys/class/net/{self.netdev}/statistics; grep . ?x_bytes ?x_packets ?x_dropped").stdout
        return {name: int(value) for name, _, value in (line.partition(":") for line in lines.split())}

    def listeners(self) -> int:
        """Counts the listening TCP sockets and rdma_cm identifiers that this end can see.

        Every server waits for this, and under emulation `ip netns exec` and `ss` take longer than many servers' work.
        """
        enter = f"nsenter -n/run/netns/{self.namespace}" if self.namespace else ""
        tables = self.guest.chore(f"{enter} netstat -ltn; {enter} rdma resource show cm_id").wait().stdout
        return tables.count("LISTEN")
