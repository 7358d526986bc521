# SPDX-License-Identifier: GPL-2.0
"""Which tests each command runs, and what a resumed run keeps. No guest is needed."""

import os
import shutil
import subprocess
import sys

from rig.artifacts import ROOT, on_host

LEAST_SHARE_IN_MAKE_TEST = 0.85


def pytest_in(directory, *arguments):
    return subprocess.run([sys.executable, "-m", "pytest", "--usual-kernel=6.12", *arguments], cwd=directory,
                          env={**os.environ, "PYTHONPATH": ":".join(sys.path)}, capture_output=True, text=True)


def functions(marks):
    listing = pytest_in(ROOT / "qemu-test", "--collect-only", "-q", "-m", marks)
    assert listing.returncode == 0, listing.stdout
    return {line.partition("[")[0] for line in listing.stdout.splitlines() if "::" in line}


def test_most_test_functions_have_a_form_in_make_test():
    """A test that CI never runs rots. Give it one cheap form, with `quick`, `each_format` or `kernels`."""
    every, usual = functions(""), functions("not full and not stress")
    assert len(usual) >= LEAST_SHARE_IN_MAKE_TEST * len(every), "\n".join(sorted(every - usual))


def test_a_resumed_run_repeats_only_what_has_not_passed(tmp_path):
    kept, report, ran = tmp_path / on_host(ROOT / "scripts/digest-sources"), tmp_path / "report.xml", tmp_path / "ran"
    shutil.copy(ROOT / "qemu-test/conftest.py", tmp_path)
    (tmp_path / "test_some.py").write_text(f"""
import pytest

@pytest.mark.parametrize("name", ["passes", "fails", "skips"])
def test_one(name, record_property):
    print(name, file=open("{ran}", "a"))
    record_property("cases", 5)
    if name == "skips":
        pytest.skip()
    assert name == "passes"
""")

    def run(directory):
        directory.mkdir(exist_ok=True)
        ran.write_text("")
        status = pytest_in(tmp_path, f"--keep={directory}", f"--junitxml={report}").returncode
        counted = subprocess.run([sys.executable, ROOT / "scripts/count_results.py", f"{report}:{status}"],
                                 capture_output=True, text=True).stdout
        assert counted.startswith("1 skipped\n") and counted.endswith("\n5 passed, 1 failed\n")
        return ran.read_text().split(), "5 of the passes are from an earlier run" in counted

    assert run(kept) == (["passes", "fails", "skips"], False)
    assert run(kept) == (["fails", "skips"], True)
    for _ in range(2):
        assert run(tmp_path / "named after other sources") == (["passes", "fails", "skips"], False)


def test_the_digest_of_the_sources_leaves_out_documents_and_builds(tmp_path):
    copy = shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".git", "*.o", "*.ko", "build"))

    def changed_by(path):
        before = on_host(copy / "scripts/digest-sources")
        with open(copy / path, "a") as file:
            file.write("\n")
        return on_host(copy / "scripts/digest-sources") != before

    assert not any(map(changed_by, ["README.md", "docs/testing.md", "kunit/README.md", "shim/module.o"]))
    assert all(map(changed_by, ["Kbuild", "core/api.h", "shim/new.c", "qemu-test/conftest.py"]))
