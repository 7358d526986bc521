# SPDX-License-Identifier: GPL-2.0
"""The kernel's storage protocols, and the checked data that tests move over them.

Each module here exports a file at a pair's server, and attaches it at the client as a Volume. The pair needs
`one_namespace`, since most of these protocols work only in the initial one.
"""

from dataclasses import dataclass

from rig.guest import Guest
from rig.pair import Pair

EXPORT = "/run/export"
IMPORT = "/run/import"
BACKING = f"{EXPORT}/volume"
KIB = 1024
# A block size and a count. Small blocks travel inside commands, and large ones need fast registration.
STREAMS = ((4 * KIB, 64), (96 * KIB, 8), (1024 * KIB, 3))
BYTES = sum(block * count for block, count in STREAMS)


def make_backing(guest: Guest) -> None:
    guest.run(f"mkdir -p {EXPORT} {IMPORT}; mount -t tmpfs export {EXPORT}; truncate -s {BYTES} {BACKING}")
    guest.defer(f"umount -l {EXPORT}")


def _copy(files: str) -> str:
    """A script that runs a dd for each of the streams, all at once."""
    lines, offset = [], 0
    for block, count in STREAMS:
        lines.append(f"dd {files} bs={block} count={count} skip={offset}B seek={offset}B conv=notrunc status=none &\n"
                     'copies="$copies $!"')
        offset += block * count
    return "\n".join(["copies=", *lines, "for copy in $copies; do wait $copy; done"])


@dataclass
class Volume:
    pair: Pair
    path: str  # At the client. The server has the same bytes in BACKING.

    @property
    def script(self) -> str:
        """Writes new random data and reads it back, past the client's cache, and compares it at both ends."""
        return f"""
            head -c {BYTES} /dev/urandom >/run/written
            {_copy(f"if=/run/written of={self.path} oflag=direct")}
            cmp /run/written {BACKING}
            {_copy(f"if={self.path} of=/run/read iflag=direct")}
            cmp /run/written /run/read
        """

    def write_and_verify(self) -> None:
        """Runs the script, and checks that it was RDMA that carried the data each way."""
        __tracebackhide__ = True
        before = [end.counters()["rx_bytes"] for end in self.pair.ends]
        self.pair.client.run(self.script, timeout=120)
        for end, earlier in zip(self.pair.ends, before):
            assert end.counters()["rx_bytes"] - earlier >= BYTES
