# SPDX-License-Identifier: GPL-2.0
"""The sanitizer finds each mistake through each stock provider, and blames no correct program."""

import json
import re
import shutil

import pytest

from rig import LINK_TYPES, installed, nvme, perftest, rdma_core
from rig.artifacts import ROOT, on_host
from rig.selection import each_format, quick
from softhca_run import evidence, values
from test_paging import give_huge_pages
from test_random_verbs import play

STRICT = {"strict": "on", "strict_seed": 1}

# For each of programs/mistakes.cpp: its finding, whether the server has it, and some of its words.
MISTAKES = {
    "buffer-changed": ("buffer-changed", False, "changed between the post and its completion"),
    "unfenced": ("unfenced", False, "IBV_SEND_FENCE"),
    "stale-registration": ("stale-registration", False, "freed or mapped anew"),
    "stale-after-madvise": ("stale-registration", False, "freed or mapped anew"),
    "use-after-dereg": ("use-after-dereg", True, r"which mistakes\[\d+\] deregistered \d+ [um]s earlier"),
    "queue-overflow": ("queue-overflow", False, r"max_send_wr (is|of) \d+"),
    "connection-mismatch": ("connection-mismatch", False, r"sq_psn is \d+ .*rq_psn is \d+"),
    "missing-receive": ("missing-receive", True, "rnr_retry is 6"),
    "refused-verb": ("refused-verb", False, "INIT to RTR lacks MIN_RNR_TIMER"),
}
MISTAKE = "{program} {name} {twin} {{device}} {{gid}}"


def findings(guest):
    return evidence.findings(evidence.read(guest, with_counters=False).wait().stdout)


def blamed(guest):
    return [finding for finding in findings(guest) if "probe" not in finding]


def is_expected(name, found, server):
    kind, at_server, words = MISTAKES[name]
    [finding] = found
    assert (finding["kind"], finding["process"], finding["device"] == server) == (kind, "mistakes", at_server)
    assert re.search(words, finding["message"]) and finding["qp"] > 1
    assert kind in ("refused-verb", "missing-receive") or "request" in finding or "peers_request" in finding


@pytest.fixture
def user():
    return installed.user()


@pytest.fixture
def here(user, program):
    directory = user.directory()
    shutil.copy(program("mistakes"), directory)
    return directory


def test_there_is_a_program_for_every_kind():
    assert {kind for kind, _, _ in MISTAKES.values()} == set(values.KINDS)


@pytest.mark.kernels("6.12", full=["debug", "6.1", "backports"])
@pytest.mark.parametrize("link_type", quick(2, ["softhca-mlx5", "softhca-t4", "softhca", "softhca-irdma"]))
def test_each_mistake_is_found_and_its_twin_is_not(guest, connect, program, link_type):
    pair, path = connect(link_type, link_type, parameters=STRICT), program("mistakes")
    for name in MISTAKES:
        pair.run(MISTAKE.format(program=path, name=name, twin="right"))
    assert findings(guest) == []
    for name in MISTAKES:
        before = findings(guest)
        pair.run(MISTAKE.format(program=path, name=name, twin="wrong"))
        is_expected(name, [finding for finding in findings(guest) if finding not in before], pair.server.device)
    assert "softhca: strict: buffer-changed, by process" in guest.log() and "psn" not in guest.log()
    assert guest.run("stat -c %a /sys/kernel/debug/softhca/hca0/findings").stdout == "400\n"


@each_format("softhca")
def test_what_is_used_too_early_is_nearly_always_wrong(connect, program, link_type, record_property):
    pair = connect(link_type, link_type, parameters=STRICT)
    for name in ("early-read", "buffer-changed"):
        _, client = pair.run(MISTAKE.format(program=program("mistakes"), name=name, twin="wrong"))
        record_property(name, spoilt := int(client.stdout.split()[0]))
        assert spoilt >= 160


def across_nodes(name, twin):
    return (f"./mistakes {name} {twin} hca1 1 & listening 18600\n"
            f"on-node node2 ./mistakes {name} {twin} hca2 1 192.0.2.1; wait $!\n")


@pytest.mark.parametrize("formats", quick(1, ["irdma,rxe", "rxe,mlx5", "t4,irdma", "mlx5,t4"]))
def test_the_report_has_each_mistake_across_two_nodes(user, here, formats):
    def run(script, status):
        done = user.run("--in strict --report report.json", script, status=status, cwd=here)
        return done.stderr, json.loads((here / "report.json").read_text())

    with user.guest("strict", f"--nodes 2 --format {formats} --strict --seed 7"):
        text, report = run("".join(across_nodes(name, "wrong") for name in MISTAKES if "madvise" not in name), 122)
        for name in values.KINDS:
            is_expected(name, [finding for finding in report["findings"] if finding["kind"] == name], "hca1")
            assert re.search(rf"^  {name}: hca\d RC QP \d+ of mistakes\[\d+\]", text, re.MULTILINE)
        assert text.startswith("softhca-run: the command succeeded, but --strict has findings (--seed 7)\n")
        assert (report["status"], report["seed"]) == (122, "7")

        text, report = run("".join(across_nodes(name, "right") for name in MISTAKES), 0)
        assert (text, report["findings"]) == ("", [])
        assert run(across_nodes("unfenced", "wrong") + "exit 3", 3)[1]["findings"][0]["kind"] == "unfenced"


def test_any_report_explains_a_failure_and_only_strict_changes_the_status(user, here):
    names = ["use-after-dereg", "connection-mismatch", "refused-verb"]
    done = user.run("--nodes 2 --report report.json",
                    "".join(across_nodes(name, "wrong") for name in [*names, "unfenced"]), cwd=here)
    report = json.loads((here / "report.json").read_text())
    assert [finding["kind"] for finding in report["findings"]] == names and report["seed"] is None
    assert "INIT to RTR lacks MIN_RNR_TIMER" in done.stderr


def test_stop_leaves_a_core_at_the_line_and_spares_the_peer_and_what_is_suppressed(user, here):
    done = user.run("--nodes 2 --strict=stop --suppress buffer-changed --cores . --report report.json", f"""
        {across_nodes("buffer-changed", "wrong")}
        ./mistakes unfenced wrong hca1 1 2>/dev/null & listening 18600
        on-node node2 ./mistakes unfenced wrong hca2 1 192.0.2.1 || echo client $?
        wait $! || echo server $?""", status=122, cwd=here)
    report = json.loads((here / "report.json").read_text())
    assert "client 133" in done.stdout and "server 133" not in done.stdout
    [finding] = report["findings"]
    [core] = [core for core in report["cores"] if f".{finding['pid']}." in core]
    stack = on_host("gdb", "-batch", "-ex", "bt", here / "mistakes", here / core)
    line = int(re.search(r"unfenced .* at mistakes.cpp:(\d+)", stack)[1])
    assert ".flags(flags)" in (ROOT / "qemu-test/programs/mistakes.cpp").read_text().splitlines()[line - 1]


def test_the_parameters_refuse_what_they_do_not_know(guest):
    guest.load({"strict": "stop", "strict_suppress": "unfenced,refused-verb"})
    for name, value in (("strict", "halt"), ("strict_suppress", "unfenced,fenced")):
        assert guest.run(f"/bin/echo {value} >/sys/module/softhca/parameters/{name}", check=False).status != 0
    assert guest.run("cd /sys/module/softhca/parameters; cat strict strict_suppress").stdout.split() == [
        "stop", "unfenced,refused-verb"]


@pytest.mark.full
@pytest.mark.kernels("debug")
@pytest.mark.parametrize("link_type", LINK_TYPES)
def test_random_calls_harm_no_strict_device(guest, connect, link_type):
    play(guest, connect(link_type, parameters=STRICT), 1, 6)
    assert 0 < len(findings(guest)) <= 2 * 64


# ---- Correct programs ----

PERFTEST = [("ib_write_bw", "-n 300 -b"), ("ib_send_lat", "-n 100"), ("ib_read_bw", "-n 300"),
            ("ib_send_bw", "-n 600 -s 4096"), ("ib_write_lat", "-n 100"), ("ib_read_lat", "-n 100")]


@each_format("softhca")
def test_perftest_is_not_blamed(guest, connect, link_type):
    pair = connect(link_type, link_type, parameters={**STRICT, "connectx": 1})
    for program, options in PERFTEST:
        perftest.run(pair, program, options)
    assert blamed(guest) == []


@each_format("softhca")
def test_nvme_is_not_blamed(guest, connect, link_type):
    pair = connect(link_type, one_namespace=True, parameters=STRICT)
    nvme.reset_and_compare(pair, nvme.write_and_verify(pair))
    assert findings(guest) == []


@pytest.mark.parametrize("options", quick(1, ["-p verbs -e msg", "-p 'verbs;ofi_rxm' -e rdm"]))
def test_libfabric_is_not_blamed(guest, connect, options):
    _, client = connect(parameters=STRICT).run(f"fi_pingpong {options} -d {{device}} -c -I 20 -S 65536", timeout=120)
    assert re.search(r"^64k +20 +=20 ", client.stdout, re.MULTILINE)
    assert blamed(guest) == []


@pytest.mark.ucx
@pytest.mark.parametrize("mpi, options", quick(1, [
    ("openmpi", ""), ("mpich", ""), ("openmpi", "--loss 1"),
    ("openmpi", "--format mlx5 --parameter connectx=1 --env UCX_TLS=rc_mlx5,ud_mlx5,self")]))
def test_mpi_over_ucx_is_not_blamed(user, mpi, options):
    here = user.directory()
    on_host(f"mpicc.{mpi}", "-o", here / "check", ROOT / "qemu-test/programs/mpi_check.c")
    done = user.run(f"--nodes 2 --strict --require-traffic --timeout 10min {options}", f"mpirun.{mpi} -np 2 ./check",
                    cwd=here)
    assert done.stdout.count(" is right") == 2


@pytest.mark.full
@pytest.mark.ucx
@pytest.mark.parametrize("link_type, kind", [("softhca-mlx5", "mlx5"), ("softhca", "verbs")])
def test_ucx_perftest_is_not_blamed(connect_guests, link_type, kind):
    pair = connect_guests(link_type, link_type, parameters={**STRICT, "connectx": 1})
    pair.client.run("rdma dev set hca1 name hca0")
    for transport, test in (("rc", "put_bw -D zcopy -s 4096"), ("rc", "am_lat"), ("rc", "am_bw -D zcopy -s 4096"),
                            ("rc", "get -D zcopy -s 4096"), ("ud", "am_lat")):
        _, client = pair.run(f"ucx_perftest -x {transport}_{kind} -d hca0:1 -t {test} -n 200 -w 10", timeout=120)
        assert re.search(r"^Final: +200 ", client.stdout, re.MULTILINE)
    assert blamed(pair.server.guest) + blamed(pair.client.guest) == []


@pytest.mark.full
@pytest.mark.parametrize("link_type", ["softhca", "softhca-mlx5"])
def test_rdma_cores_suite_is_blamed_only_for_what_is_documented(guest, connect, link_type):
    give_huge_pages(guest, 64)
    report = rdma_core.run(connect(link_type, one_namespace=True, parameters={**STRICT, "connectx": 1}).server,
                           timeout=1800)
    print(len(report.passed), "passed", *findings(guest), sep="\n")
    documented = "".join((ROOT / "docs" / page).read_text() for page in ("strict.md", "format-mlx5.md"))
    assert [name for name in report.failed if f"`{name.split('.')[-1]}`" not in documented] == [], report.failures()
    assert len(report.passed) >= 100
    assert {finding["kind"] for finding in findings(guest)} <= {
        "refused-verb", "use-after-dereg", "connection-mismatch", "missing-receive"}
