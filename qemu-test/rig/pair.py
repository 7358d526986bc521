# SPDX-License-Identifier: GPL-2.0
"""Two RDMA devices and the link between them: how it is laid out, how it misbehaves, and programs run across it."""

import re
from dataclasses import dataclass

from rig.endpoint import IN_TREE_MODULES, PROVIDERS, Endpoint
from rig.guest import Guest
from softhca_run.pair import ROUTING_TABLES, force_over_cable
from softhca_run.vm.channel import CommandFailed, Process, Result

PLACEHOLDER = re.compile(r"\{(device|gid|address|peer|netdev)\}")
SWITCH = "switch"  # The namespace of the bridge that carries netem.
LISTEN_ATTEMPTS = 200
IPERF_PORT = 5201


@dataclass
class Pair:
    server: Endpoint
    client: Endpoint

    @property
    def ends(self) -> tuple[Endpoint, Endpoint]:
        return self.server, self.client

    def expand(self, command: str, end: Endpoint, ipv6: bool = False) -> str:
        """Fills in {device}, {gid}, {netdev}, {address} and {peer}, the other end's address, as `end` sees them."""
        other = self.client if end is self.server else self.server
        values = {"device": end.device, "netdev": end.netdev, "address": end.address(ipv6), "peer": other.address(ipv6)}
        if "{gid}" in command:
            values["gid"] = str(end.gid_index(ipv6))
        return PLACEHOLDER.sub(lambda match: values[match[1]], command)

    def start(self, server: str, client: str | None = None, ipv6: bool = False,
              ready: str | None = None) -> tuple[Process, Process]:
        """Starts the server's command and, once that listens or prints `ready`, the client's.

        By default the client runs the server's command with the server's address added, as perftest expects.
        """
        __tracebackhide__ = True
        client_command = self.expand(client or f"{server} {{peer}}", self.client, ipv6)
        return self.serve(server, ipv6, ready), self.client.start(client_command)

    def serve(self, command: str, ipv6: bool = False, ready: str | None = None) -> Process:
        """Starts just a server, and waits until it listens on TCP or rdma_cm, or else prints `ready`."""
        __tracebackhide__ = True
        before = 0 if ready else self.server.listeners()
        process = self.server.start(self.expand(command, self.server, ipv6))
        if ready:
            process.wait_for(ready)
            return process
        for _ in range(LISTEN_ATTEMPTS):
            if process.finishes_within(0.1):
                break
            if self.server.listeners() > before:
                return process
        raise CommandFailed(f"the server never listened:\n{process.so_far()}")

    def run(self, server: str, client: str | None = None, ipv6: bool = False, ready: str | None = None,
            timeout: float = 60, check: bool = True) -> tuple[Result, Result]:
        """Like `start`, then waits for both and returns the server's result and the client's."""
        __tracebackhide__ = True
        serving, asking = self.start(server, client, ipv6, ready)
        if asking.finishes_within(timeout):
            serving.finishes_within(timeout if asking.status == 0 else 2)
        results = serving.so_far(), asking.so_far()
        if asking.running or (check and any(result.status != 0 for result in results)):
            raise CommandFailed(f"the pair did not succeed\nserver: {results[0]}\nclient: {results[1]}")
        if serving.running:
            serving.stop()
        return results

    def split_batches(self) -> None:
        """Has each batch cut into packets before the link, as a real wire would; veth would pass it whole."""
        for end in self.ends:
            end.run(f"ethtool -K {end.netdev} tx-udp-segmentation off tso off")

    def split_and_merge_batches(self) -> None:
        """As between two NICs: single packets on the wire, and GRO at the receiver.

        veth merges only if TSO is off. It then has a ring of 256 packets, and without a qdisc drops what does not fit.
        """
        for end in self.ends:
            end.run(f"ethtool -K {end.netdev} tso off tx-udp-segmentation off gro on\n"
                    f"tc qdisc replace dev {end.netdev} root pfifo limit 10000")

    def set_loss(self, percent: float) -> None:
        """Drops that share of RoCE and iperf3 packets, one by one, as they arrive. Implies `split_batches`."""
        self.split_batches()
        for end in self.ends:
            table = f"table netdev loss{end.number}"
            end.run(f"""nft -f - <<END
add {table}
delete {table}
{table} {{
    chain arriving {{
        type filter hook ingress device {end.netdev} priority 0
        udp dport 4791 numgen random mod 1000000 lt {round(percent * 10_000)} counter drop
        tcp dport {IPERF_PORT} numgen random mod 1000000 lt {round(percent * 10_000)} drop
        tcp sport {IPERF_PORT} numgen random mod 1000000 lt {round(percent * 10_000)} drop
    }}
}}
END""" if percent else f"nft 'add {table}; delete {table}'")

    def lost(self) -> int:
        """Counts the packets dropped since `set_loss`."""
        tables = "".join(end.run(f"nft list table netdev loss{end.number}").stdout for end in self.ends)
        return sum(map(int, re.findall(r"counter packets (\d+)", tables)))

    def set_netem(self, settings: str) -> None:
        """Applies netem, such as "delay 1ms reorder 10%", each way. The pair must have been made with `netem`."""
        self.server.guest.run("\n".join(f"tc qdisc replace dev port{end.number} root netem limit 100000 {settings}"
                                        for end in self.ends), SWITCH)


def _lay_cable(pair: Pair, mtu: int, through_switch: bool) -> None:
    """A qdisc sees a batch before it is split, so netem has to sit one hop away, on the ports of a bridge."""
    def named(end: Endpoint) -> str:
        return f"name {end.netdev} netns {end.namespace or 1}"

    lines = [f"netns add {end.namespace}" for end in pair.ends if end.namespace]
    if through_switch:
        lines.append(f"netns add {SWITCH}")
        lines += [f"link add {named(end)} type veth peer name port{end.number} netns {SWITCH}" for end in pair.ends]
    else:
        lines.append(f"link add {named(pair.server)} type veth peer {named(pair.client)}")
    guest = pair.server.guest
    guest.run("\n".join(["ip -batch - <<END", *lines, "END"]))
    if through_switch:
        guest.run("ip link add bridge0 up type bridge mcast_snooping 0\n" + "\n".join(
            f"ip link set port{end.number} mtu {mtu} master bridge0 up" for end in pair.ends), SWITCH)


def _force_over_cable(pair: Pair) -> None:
    guest = pair.server.guest
    guest.run(force_over_cable(pair.ends, guest.has_ipv6))
    undo = ["rule add pref 0 lookup local", *(f"rule del pref {table}" for table in (*ROUTING_TABLES, 100))]
    for family in ("-4", "-6") if guest.has_ipv6 else ("-4",):
        guest.defer("\n".join([f"ip {family} -batch - <<END", *undo, "END"]))


def _add_devices(pair: Pair) -> None:
    for end in pair.ends:
        if end.link_type:
            end.add_device(end.link_type)


def connect(guest: Guest, server: str | None = "softhca", client: str | None = "", *, mtu: int = 1500,
            split: bool = False, loss: float = 0, netem: str | None = None, one_namespace: bool = False,
            parameters: dict[str, object] | None = None, all_providers: bool = False, switched: bool = False) -> Pair:
    """Makes a veth pair with a device of the given link type at each end; the client's is by default the server's.

    Each end gets a namespace of its own, except that in-tree drivers go in the initial one, where every kernel's
    work, and that `one_namespace` puts both ends there. `parameters` are the module's. With `netem` or
    `switched`, a bridge lies between the ends.
    """
    def endpoint(number: int, role: str, link_type: str | None) -> Endpoint:
        initial = one_namespace or link_type in IN_TREE_MODULES
        return Endpoint(guest, None if initial else role, f"veth{number}", link_type, number)

    pair = Pair(endpoint(0, "server", server), endpoint(1, "client", server if client == "" else client))
    if parameters:
        guest.load(parameters)
    if not all_providers and (providers := {PROVIDERS[end.link_type] for end in pair.ends if end.link_type}):
        guest.only_providers(*providers)
    _lay_cable(pair, mtu, through_switch=switched or netem is not None)
    for end in pair.ends:
        end.bring_up(mtu)
    if not any(end.namespace for end in pair.ends):
        _force_over_cable(pair)
    if loss:
        pair.set_loss(loss)
    elif split or netem is not None:
        pair.split_batches()
    if netem is not None:
        pair.set_netem(netem)
    _add_devices(pair)
    return pair


def connect_guests(server: Guest, client: Guest, server_type: str, client_type: str, mtu: int = 1500,
                   parameters: dict[str, object] | None = None) -> Pair:
    """Adds a device on eth0 in each of two guests that were booted with the ends of one cable."""
    pair = Pair(Endpoint(server, None, "eth0", server_type, 0), Endpoint(client, None, "eth0", client_type, 1))
    for end in pair.ends:
        end.guest.run("modprobe virtio_net")
        if parameters:
            end.guest.load(parameters)
        end.bring_up(mtu)
    _add_devices(pair)
    return pair
