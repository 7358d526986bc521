# SPDX-License-Identifier: GPL-2.0
"""The contenders, which are the columns of the tables, and how each is put on a link."""

import functools
import shutil
from dataclasses import dataclass, field

from rig import Guest, Pair, artifacts, pair

SIW_SOURCES = {"6.12": "source", "backports": "source-backports"}  # On other kernels siw is left out.


@dataclass(frozen=True)
class Link:
    mtu: int = 1500
    split: bool = False
    loss: float = 0
    netem: str | None = None
    gro: bool = False  # Batches are split, and the receiver merges them again.

    @property
    def layout(self) -> "Link":
        """What is fixed when the link is made. Loss and netem's settings can change afterwards."""
        through_switch = self.netem is not None
        return Link(self.mtu, self.split or self.loss > 0 or through_switch, netem="" if through_switch else None,
                    gro=self.gro)


@dataclass(frozen=True)
class Driver:
    name: str
    client: str | None
    server: str | None
    parameters: dict[str, object] = field(default_factory=dict)

    def connect(self, guest: Guest, layout: Link) -> Pair:
        if self.server == "siw" and guest.machine.kernel != "uml":
            siw = _siw(guest.machine.kernel)
            guest.run(f"modprobe -a {' '.join(siw.dependencies)}; insmod {siw.path}")
        # rxe holds the RoCE port of the initial namespace, so a softhca that talks to it has to live in another.
        made = pair.connect(guest, self.server, self.client, mtu=layout.mtu, split=layout.split, netem=layout.netem,
                            one_namespace=self.client == self.server, parameters=self.parameters,
                            all_providers=guest.machine.kernel == "uml")
        if layout.gro:
            made.split_and_merge_batches()
        return made


@functools.cache
def _siw(kernel_name: str) -> artifacts.Module:
    """Debian's kernels lack siw. Built from Debian's source, it can be measured on the same kernel as the rest."""
    kernel = artifacts.kernel(kernel_name)
    tree = artifacts.BUILD_DIR / f"siw-{kernel.directory.name}"
    if not (tree / "siw.ko").exists():
        source = artifacts.kernel(SIW_SOURCES[kernel_name]).directory
        shutil.copytree(source / "drivers/infiniband/sw/siw", tree, dirs_exist_ok=True)
        artifacts.in_root(kernel.toolchain, "make", "-j2", "-C", kernel.directory / "build", f"M={tree}",
                          "CONFIG_RDMA_SIW=m", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
    artifacts.on_host("objcopy", "--strip-debug", tree / "siw.ko", artifacts.scratch() / "siw.ko")
    return artifacts.Module.at(artifacts.scratch() / "siw.ko")


BASELINE = "rxe"
DRIVERS = {driver.name: driver for driver in (
    Driver("softhca", "softhca", "softhca"),
    Driver("tid=0", "softhca", "softhca", {"tid": 0}),
    Driver("tid_always", "softhca", "softhca", {"tid_always": 1}),
    Driver("t4", "softhca-t4", "softhca-t4"),
    Driver("irdma", "softhca-irdma", "softhca-irdma"),
    Driver("mlx5", "softhca-mlx5", "softhca-mlx5"),
    Driver("to-rxe", "softhca", "rxe"),
    Driver("from-rxe", "rxe", "softhca"),
    Driver(BASELINE, "rxe", "rxe"),
    Driver("siw", "siw", "siw"),
    Driver("tcp", None, None),
)}
