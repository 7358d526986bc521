# SPDX-License-Identifier: GPL-2.0
"""All that happens on the host before a guest boots: choosing the machine, and fetching and building what it needs."""

import os
import re
import sys
from argparse import Namespace
from pathlib import Path

from softhca_run import freshness, links, roots
from softhca_run.cluster import ROOT, Cluster, devices_for
from softhca_run.options import IN_TREE, BadOption
from softhca_run.vm import artifacts
from softhca_run.vm.machine import Export, Machine, kvm_is_denied

# All that the emulator has, since programs are built for newer CPUs than its default. It is slow at carry-less
# multiplication and at string moves, which would be chosen if they were offered. The last four would only give it more
# to do at each page fault, system call and context switch.
EMULATED_CPU = "max,-pclmulqdq,-erms,-fsrm,-la57,-smap,-mpx,-pku"


def _kernel_and_system(options: Namespace) -> tuple[str, Path]:
    """A kernel of another suite comes with that suite's programs, unless it is only there for the in-tree driver."""
    needs_namespaces = options.nodes and IN_TREE in (options.format or ())
    kernel = artifacts.kernel(options.kernel or ("backports" if needs_namespaces else Machine.kernel))
    if needs_namespaces and [int(number) for number in re.findall(r"\d+", kernel.release)[:2]] < [7, 2]:
        raise BadOption(f"--nodes: the in-tree rxe of Linux {kernel.release} does not work in namespaces; it takes 7.2")
    return kernel.name, kernel.user_space if options.kernel else Path("/")


def _mention_kvm(program: str) -> None:
    mentioned = artifacts.CACHE / "kvm-mentioned"
    if kvm_is_denied() and "SOFTHCA_ACCEL" not in os.environ and not mentioned.exists():
        mentioned.touch()
        print(f"{program}: guests will be emulated, and slow, since you may not use /dev/kvm. To change that, run "
              "`sudo usermod -aG kvm $USER` and log in again", file=sys.stderr)


def provide(program: str, options: Namespace) -> tuple[Machine, Cluster]:
    artifacts.install_packages("guest")
    root, environment = roots.of_image(options.image) if options.image else (options.root, {})
    kernel, system = _kernel_and_system(options)
    only_in_tree = set(options.format or ()) == {IN_TREE}
    modules = () if only_in_tree else artifacts.module(kernel, show_progress=True).dependencies
    modules += ("bridge",) if links.need_a_switch(options) else ()
    _mention_kvm(program)

    files = freshness.exports(system, Path.cwd())
    if root:
        files.append(Export(root, ROOT, overlaid=True, fresh=not options.image))
    files += [Export(path, path, writable=True) for path in sorted(set(options.writable))]
    machine = Machine(kernel, options.cpu, EMULATED_CPU, options.cpus or Machine.cpus,
                      options.memory or Machine.memory_mib, may_run_out_of_memory=True, modules=modules,
                      hasty=True, files=tuple(files))
    return machine, Cluster(devices_for(options), root, environment)
