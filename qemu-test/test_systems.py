# SPDX-License-Identifier: GPL-2.0
"""The README's commands on other systems than this one, and on kernels that are not Debian's packages."""

import os
import re
import subprocess

import pytest

from rig import artifacts
from rig.artifacts import ROOT, on_host

INSTALLS = "will be installed"


def without_apt(tmp_path, command, hidden=(), running=None):
    """Runs a command where apt and the `hidden` programs are gone, and the kernel `running` seems to be the host's."""
    programs = tmp_path / "bin"
    programs.mkdir(exist_ok=True)
    mounts = [word for name in ("apt-get", "apt-cache", "dpkg-query", *hidden)
              for word in ("--ro-bind", "/dev/null", os.path.realpath(f"/usr/bin/{name}"))]
    if running:
        (programs / "uname").write_text(f'#!/bin/sh\n[ "$*" != -r ] || exec echo {running.release}\n'
                                        'exec /usr/bin/uname "$@"\n')
        (programs / "uname").chmod(0o755)
        modules = tmp_path / "modules"
        modules.mkdir(exist_ok=True)
        on_host("cp", "-rsn", *(path for path in running.modules.iterdir() if not path.is_symlink()), modules)
        on_host("ln", "-sfn", running.directory / "build", modules / "build")
        mounts += ["--tmpfs", "/boot", "--ro-bind", running.image, f"/boot/vmlinuz-{running.release}"]
    # /usr/lib/modules may not exist, and a mount point cannot be made there without privileges.
    libraries = [word for entry in os.scandir("/usr/lib") if entry.name != "modules" for word in (
        ("--symlink", os.readlink(entry), entry.path) if entry.is_symlink() else ("--ro-bind", entry.path, entry.path))]
    if running:
        libraries += ["--ro-bind", modules, f"/usr/lib/modules/{running.release}"]
    return subprocess.run(["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/usr/lib", *libraries, *mounts, *command],
                          env={**os.environ, "PATH": f"{programs}:/usr/bin"}, cwd=ROOT, text=True, capture_output=True)


def test_without_apt_the_missing_programs_are_listed(tmp_path):
    done = without_apt(tmp_path, ["make", "demo"], hidden=["qemu-system-x86_64", "ib_write_bw"])
    assert done.returncode != 0
    assert "no apt to install them with: ib_write_bw qemu-system-x86_64\n" in done.stderr
    assert done.stdout == ""


@pytest.mark.full
def test_without_apt_the_running_kernel_is_booted(tmp_path):
    running = artifacts.kernel("6.1" if artifacts.HOST_SUITE == "bookworm" else "6.12")
    done = without_apt(tmp_path, ["env", f"XDG_CACHE_HOME={tmp_path}", "scripts/run-in-guest", "--", "sh", "-c",
                                  "cat /proc/sys/kernel/osrelease; ibv_devices"], running=running)
    assert done.returncode == 0, done.stderr
    assert running.release in done.stdout and "hca1" in done.stdout


@pytest.mark.full
def test_a_tree_that_the_user_built_is_booted():
    built = artifacts.kernel("debug")
    output = on_host(ROOT / "scripts/run-in-guest", "--kernel", built.directory / "build", "--", "sh", "-c",
                     "uname -r; ibv_devices")
    assert built.release in output and "hca1" in output


@pytest.mark.full
def test_the_readme_on_a_clean_debian_13():
    output = on_host(ROOT / "scripts/in-fresh-debian", "trixie", "exec 2>&1; make demo; echo AGAIN; make demo")
    first, _, second = output.partition("AGAIN")
    assert INSTALLS in first and INSTALLS not in second
    assert first.count("MiB/s") == second.count("MiB/s") == 3


@pytest.mark.full
def test_the_package_runs_mpi_without_a_checkout_or_privileges():
    output = on_host(ROOT / "scripts/in-fresh-debian", "trixie", """
        make deb
        sudo DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ./softhca-run_*_all.deb \
            openmpi-bin libopenmpi-dev mpich libmpich-dev man-db
        cp qemu-test/programs/mpi_check.c ~
        cd; rm -rf softhca; sudo rm /etc/sudoers.d/user
        man softhca-run | head -n 1
        for mpi in openmpi mpich; do
            mpicc.$mpi mpi_check.c -o check
            softhca-run --nodes 4 --require-traffic --timeout 600 -- mpirun.$mpi -np 4 ./check
        done
    """)
    assert "SOFTHCA-RUN(1)" in output
    assert sorted(re.findall(r"on (node\d) is right", output)) == sorted(["node1", "node2", "node3", "node4"] * 2)


@pytest.mark.full
def test_dkms_builds_for_the_newest_kernel_and_skips_preempt_rt():
    output = on_host(ROOT / "scripts/in-fresh-debian", "trixie", """
        sed -n 's/ trixie / trixie-backports /p' /etc/apt/sources.list | sudo tee /etc/apt/sources.list.d/backports.list
        sudo apt-get update
        make deb
        install='sudo DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends'
        $install ./softhca-dkms_*_all.deb
        $install -t trixie-backports linux-headers-amd64 linux-headers-rt-amd64
        echo STATUS
        ls -d /lib/modules/*/build
        sudo dkms status
        sudo find /var/lib/dkms -name make.log -exec cat {} +
    """)
    status = output.partition("STATUS")[2]
    [real_time, usual] = sorted(re.findall(r"^/lib/modules/(.*)/build$", status, re.MULTILINE), reverse=True)
    assert "-rt-" in real_time
    assert re.findall(r"^softhca/.*, (.*), x86_64: installed", status, re.MULTILINE) == [usual]
    assert "softhca.ko" in status and "warning" not in status.lower()
