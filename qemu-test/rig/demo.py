# SPDX-License-Identifier: GPL-2.0
"""`make demo`: boots a guest, adds two devices on a veth pair and shows stock perftest running between them."""

import sys

from rig import artifacts, pair, perftest
from rig.guest import Guest
from softhca_run.vm.machine import Machine, accelerator
from softhca_run.vm.session import GUEST_FAILED, in_fresh_guest


def _show(guest: Guest) -> bool:
    artifacts.module(guest.machine.kernel, show_progress=True)
    link = pair.connect(guest, all_providers=True)
    print(f"\nTwo devices, each in its own network namespace:\n{guest.run('rdma link').stdout}")
    for program in ("ib_write_bw", "ib_read_bw", "ib_send_bw"):
        client = perftest.run(link, program, "-s 65536 -n 2000")
        print(f"{program:12} 64 KiB {perftest.Bandwidth.of(client).mib_per_second:8.1f} MiB/s", flush=True)
    for program in ("ib_send_lat", "ib_read_lat"):
        client = perftest.run(link, program, "-s 64 -n 1000")
        print(f"{program:12} 64 B   {perftest.Latency.of(client).median_us:8.1f} µs", flush=True)
    if accelerator() != "kvm":
        print("\nThe guest's CPUs are emulated, so a real machine is several times faster.")
    guest.check()
    return True


def main() -> int:
    machine = Machine()
    print(f"Building softhca for the {machine.kernel} kernel and booting it...", flush=True)
    return 0 if in_fresh_guest(Guest, machine, _show) else GUEST_FAILED


if __name__ == "__main__":
    sys.exit(main())
