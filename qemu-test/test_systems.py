# SPDX-License-Identifier: GPL-2.0
"""The README's commands on other systems than this one, and on kernels that are not Debian's packages."""

import os
import re
import subprocess

import pytest

from rig import artifacts, installed
from rig.artifacts import ROOT, on_host
from rig.selection import quick

INSTALLS = "will be installed"
SYSTEMS = {"ubuntu": 'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"\nVERSION_CODENAME=noble\n',
           "fedora": "ID=fedora\nVERSION_ID=42\n"}


def claiming(system, directory):
    """What to put before a command, for it to find that it is on that system."""
    (directory / "os-release").write_text(SYSTEMS[system])
    return ["bwrap", "--dev-bind", "/", "/", "--ro-bind", directory / "os-release", os.path.realpath("/etc/os-release")]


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


def test_without_apt_debians_kernel_is_not_fetched(tmp_path):
    done = without_apt(tmp_path, ["env", f"XDG_CACHE_HOME={tmp_path}", "scripts/run-in-guest", "--", "true"])
    assert done.returncode == 125
    assert "apt-cache apt-get\n" in done.stderr and "the kernel 'host' needs none" in done.stderr


@pytest.mark.parametrize("system", SYSTEMS)
def test_another_system_refuses_a_mirror_that_debian_has_not_signed(tmp_path, system):
    lists = tmp_path / "mirror/dists/bookworm/main/binary-amd64"
    lists.mkdir(parents=True)
    (lists / "Packages").write_text("Package: linux-image-6.12-amd64\nVersion: 1\nArchitecture: amd64\n"
                                    "Depends: linux-image-forged\nFilename: forged.deb\nSize: 1\n")
    (lists.parents[1] / "Release").write_text("Codename: bookworm\nComponents: main\nArchitectures: amd64\n")
    (tmp_path / "apt.conf").write_text("Acquire::AllowInsecureRepositories true;")
    done = subprocess.run([*claiming(system, tmp_path), ROOT / "scripts/provide-kernel", "6.12"], text=True,
                          env={**os.environ, "XDG_CACHE_HOME": tmp_path, "APT_CONFIG": tmp_path / "apt.conf",
                               "SOFTHCA_MIRROR": f"file:{tmp_path}/mirror", "LC_ALL": "C"}, capture_output=True)
    assert done.returncode != 0 and "is not signed" in done.stderr and "forged" not in done.stderr


def test_where_user_namespaces_are_restricted_a_root_is_entered_by_sudo(guest):
    guest.defer("echo 1000 >/proc/sys/user/max_user_namespaces; umount /etc/sudoers; rm -r /run/trial")
    guest.run(f"""
        echo 0 >/proc/sys/user/max_user_namespaces
        mkdir -p /run/trial/scripts /run/trial/etc; ln -s /usr /run/trial; echo inside >/run/trial/etc/mark
        cp {ROOT}/scripts/in-root {ROOT}/scripts/places.sh /run/trial/scripts
        echo 'Defaults !pam_acct_mgmt, !pam_session' >/run/trial/sudoers; mount --bind /run/trial/sudoers /etc/sudoers
    """)
    enter = ("setpriv --reuid=nobody --regid=nogroup --clear-groups env KEPT='a b' /run/trial/scripts/in-root "
             "/run/trial sh -c 'echo $(cat /etc/mark) $(id -u) $KEPT'")
    refused = guest.run(enter, check=False)
    assert refused.status == 1 and "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0" in refused.stderr
    guest.run("echo 'nobody ALL=NOPASSWD: ALL' >>/etc/sudoers")
    assert guest.run(enter).stdout == "inside 65534 a b\n"


def test_a_user_who_may_not_open_kvm_is_told_once_what_to_do():
    user = installed.user()
    command = ["bwrap", "--dev-bind", "/", "/", "--dev", "/dev", "--perms", "000", "--dir", "/dev/kvm",
               "--unsetenv", "SOFTHCA_ACCEL", "softhca-run", "--cpu", "no-such-model", "--", "true"]
    assert ["usermod -aG kvm" in user.call(command, status=125).stderr for _ in range(2)] == [True, False]


@pytest.mark.full
@pytest.mark.parametrize("system", SYSTEMS)
def test_a_first_run_on_another_system_builds_for_debians_kernel_and_says_so(system):
    user = installed.user()
    cache = user.directory()
    done = user.call([*claiming(system, cache), "env", "-u", "SOFTHCA_BUILD_DIR", f"XDG_CACHE_HOME={cache}",
                      *installed.softhca_run("", "uname -r; pingpong 1000")])
    assert re.match(r"6\.12\..*deb12", done.stdout) and "20 iters" in done.stdout
    assert re.search(r"downloading Linux.*packages for bookworm.*file 1 of.*file 101 of", done.stderr, re.DOTALL)


@pytest.mark.parametrize("driver", quick(1, ["in-tree-rxe", "rxe"]))
def test_without_apt_the_running_kernel_is_booted(tmp_path, driver):
    """Its /dev/kvm opens, so there is a trial boot, which must need no other kernel."""
    running = artifacts.kernel("6.1" if artifacts.HOST_SUITE == "bookworm" else "6.12")
    done = without_apt(tmp_path, ["--dev", "/dev", "--dev-bind", "/dev/null", "/dev/kvm", "--unsetenv", "SOFTHCA_ACCEL",
                                  "env", f"XDG_CACHE_HOME={tmp_path}", "scripts/run-in-guest", "--kernel", "host",
                                  "--format", driver, "--", "sh", "-c", "cat /proc/sys/kernel/osrelease; ibv_devices"],
                       running=running)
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
        softhca-run --kernel 6.1 -- uname -r
    """)
    assert "SOFTHCA-RUN(1)" in output and re.search(r"^6\.1\.0-", output, re.MULTILINE)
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
