# SPDX-License-Identifier: GPL-2.0
"""DKMS skips the kernels that the build would refuse, so that installing such a kernel still succeeds."""

import re

from rig.artifacts import ROOT, on_host


def test_dkms_excludes_each_configuration_that_the_build_refuses(tmp_path):
    on_host("dpkg-deb", "--extract", on_host(ROOT / "scripts/build-deb", tmp_path), tmp_path / "files")
    [settings] = (tmp_path / "files").glob("usr/src/*/dkms.conf")
    rules = on_host("bash", "-c", '. "$0"; echo $BUILD_EXCLUSIVE_CONFIG', settings).replace("CONFIG_", "").split()
    checker = ROOT / "scripts/check-toolchain"
    options = set(re.findall(r"\b[0-9A-Z][0-9A-Z_]+\b", checker.read_text()))

    def refused(enabled):
        (tmp_path / "config").write_text("".join(f"CONFIG_{option}=y\n" for option in enabled))
        return bool(on_host(checker, "6.12", tmp_path / "config", "gcc"))

    usual = options - {"PREEMPT_RT"}
    assert not refused(usual)
    assert set(rules) == {option if option in usual else f"!{option}" for option in options
                          if refused(usual ^ {option})}
