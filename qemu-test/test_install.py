# SPDX-License-Identifier: GPL-2.0
"""Building and installing as a user does, from a clone and from the package; and the builds that are refused."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from rig import LINK_TYPES, Machine, artifacts, pair
from rig.artifacts import BUILD_DIR, ROOT, on_host

VERSION = re.search(r"^SOFTHCA_VERSION := (.*)", (ROOT / "Kbuild").read_text(), re.MULTILINE)[1]

# Compiling under emulation would take a quarter of an hour, so the host compiles first and the guest finds the
# results in ccache. Both need the same paths and the same environment.
COMPILING = {"PATH": "/usr/lib/ccache:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C",
             "CCACHE_DIR": str(BUILD_DIR / "install/ccache")}
IN_GUEST = "export " + " ".join(f"{name}={value}" for name, value in COMPILING.items())


def make(*arguments, check=True):
    done = subprocess.run(["make", f"-j{os.cpu_count()}", *arguments], env=COMPILING, text=True, capture_output=True)
    assert not check or (done.returncode, re.sub(r"Skipping BTF.*\n", "", done.stderr)) == (0, ""), done.stderr
    return done


def fresh_directory(name):
    path = BUILD_DIR / "install" / name
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


@pytest.fixture
def system(boot):
    """A guest to be thrown away, whose /lib/modules is writable, has headers, and is small enough for depmod."""
    kernel = artifacts.kernel("6.12")
    guest = boot(Machine(kernel_arguments="softhca_test=install"))
    guest.run(f"""
        modprobe -a ib_core {' '.join(artifacts.module(kernel.name).dependencies)}
        cd /lib/modules/{kernel.release}
        mkdir /run/modules
        cp -a --parents modules.builtin modules.builtin.modinfo modules.order kernel/drivers/net/veth.ko* /run/modules
        ln -s {kernel.directory}/build /run/modules/build
        mount --bind /run/modules .
        depmod
    """)
    yield guest
    guest.check()
    guest.close()


def assert_installed_module_works(guest):
    """Nothing loads the module here but `rdma link add`."""
    assert guest.run("modinfo -F version softhca").stdout == f"{VERSION}\n"
    parameters = guest.run("modinfo -F parm softhca").stdout.splitlines()
    assert parameters and all(re.fullmatch(r"\w+:\S.* \(\w+\)", line) for line in parameters), parameters

    link = pair.connect(guest, None)
    for link_type in LINK_TYPES:
        guest.run("[ ! -d /sys/module/softhca ]")
        for end in link.ends:
            end.run(f"rdma link add {end.device} type {link_type} netdev {end.netdev}")
            end.gid_index()
        _, client = link.run("rping -s -a {address} -C 3 -V", "rping -c -a {peer} -C 3 -V -v")
        assert client.stdout.count("ping data: rdma-ping-") == 3
        guest.run("rdma link del hca0; rdma link del hca1; rmmod softhca")


def assert_nothing_is_left(guest, *directories):
    assert guest.run(f"find /lib/modules/*/ {' '.join(directories)} -name '*softhca*'").stdout == ""
    assert "softhca" not in guest.run("cat /lib/modules/*/modules.alias /lib/modules/*/modules.dep").stdout


@pytest.mark.full
def test_install_from_a_clone(system):
    clone = fresh_directory("clone")
    on_host("git", "clone", "--quiet", f"file://{ROOT}", clone)
    headers = artifacts.kernel("6.12").directory / "build"
    make("-C", clone, f"KDIR={headers}")
    assert on_host("git", "-C", clone, "status", "--porcelain") == ""

    system.run(f"{IN_GUEST}; cd {clone}; make install", timeout=600)
    assert_installed_module_works(system)
    system.run(f"cd {clone}; make uninstall")
    assert_nothing_is_left(system)


@pytest.mark.full
def test_dkms_package(system):
    kernel = artifacts.kernel("6.12")
    package = Path(on_host(ROOT / "scripts/build-deb", system.share))
    assert package.name == f"softhca-dkms_{VERSION}_all.deb"

    unpacked, dkms_tree = fresh_directory("package"), fresh_directory("dkms")
    on_host("dpkg-deb", "-x", package, unpacked)
    build = shutil.copytree(unpacked / f"usr/src/softhca-{VERSION}", dkms_tree / f"softhca/{VERSION}/build")
    make("-C", kernel.directory / "build", f"M={build}")
    shutil.rmtree(dkms_tree / "softhca")

    system.run(f"""
        {IN_GUEST}
        mount -t tmpfs hidden {ROOT}
        mount -t tmpfs dkms {dkms_tree}
        mount --bind {dkms_tree} /var/lib/dkms
        echo dkms_tree={dkms_tree} >>/etc/dkms/framework.conf
        dpkg --no-triggers -i {package}
    """, timeout=1800)
    assert "installed" in system.run("dkms status softhca").stdout
    assert_installed_module_works(system)
    system.run("dpkg --no-triggers --purge softhca-dkms", timeout=300)
    assert_nothing_is_left(system, "/var/lib/dkms", "/var/lib/dpkg/info", "/usr/src -maxdepth 3")
    system.run("[ ! -e /usr/share/doc/softhca-dkms ]")


@pytest.mark.parametrize("setting, complaint", [
    ("VERSION=5", "Linux 5.12 is not supported: use 6.1 or later"),
    ("CC=gcc -D__GNUC__=11 -w", "must be GCC 12 or later"),
])
def test_unsupported_build_gets_one_message(tmp_path, setting, complaint):
    for part in ("Kbuild", "scripts"):
        (tmp_path / part).symlink_to(ROOT / part)
    done = make("-s", "-C", artifacts.kernel("6.12").directory / "build", f"M={tmp_path}", setting, check=False)
    assert done.returncode != 0
    [message] = [line for line in done.stderr.splitlines() if not line.startswith("make")]
    assert complaint in message


@pytest.mark.parametrize("release, option, refusal, warning", [
    ("6.1", "", "", ""), ("6.19", "", "", ""), ("7.3", "", "", ""),
    ("7.10", "", "", "Linux 7.10 is untested"),
    ("6.0", "", "Linux 6.0 is not supported", ""),
    ("6.12", "CONFIG_PREEMPT_RT=y", "it was built with CONFIG_PREEMPT_RT", ""),
])
def test_which_kernels_are_accepted(tmp_path, release, option, refusal, warning):
    config = tmp_path / "config"
    config.write_text((artifacts.kernel("6.12").directory / "build/include/config/auto.conf").read_text() + option)
    done = subprocess.run([ROOT / "scripts/check-toolchain", release, config, "gcc"], text=True, capture_output=True)
    for expected, printed in ((refusal, done.stdout), (warning, done.stderr)):
        assert expected in printed if expected else printed == ""


def test_missing_headers_get_one_message(tmp_path):
    done = make("-s", "-C", ROOT, f"KDIR={tmp_path}", check=False)
    assert done.returncode != 0
    [message] = done.stderr.splitlines()
    assert f"no kernel headers in {tmp_path}" in message
