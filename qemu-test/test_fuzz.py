# SPDX-License-Identifier: GPL-2.0
"""A short, repeatable run of each fuzzer. It needs no guest; `make fuzz` is the long form."""

import pytest

from rig.artifacts import ROOT, on_host


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "kunit/host/fuzz").glob("*.cpp")))
def test_fuzzer_finds_nothing(name):
    assert "Done 2000 runs" in on_host(ROOT / "scripts/fuzz", "--runs", "2000", name)
