# SPDX-License-Identifier: GPL-2.0
"""scripts/run-in-guest, used as a user would. Each use boots a guest, so most try several options at once."""

import hashlib
import json
import os
import re
import signal
import subprocess

import pytest

from rig.artifacts import ROOT, on_host
from rig.selection import quick

PROGRAM = ROOT / "scripts/run-in-guest"

# pair ARGUMENT...: runs a perftest command as a server here, and as its client on node2.
PAIR = """pair() {
    "$@" >/dev/null 2>&1 &
    until ss -Htl | grep -q LISTEN; do sleep 0.1; done
    on-node node2 "$@" node1 && wait $!
}
"""
PINGPONG = """ibv_rc_pingpong -d hca0 -g 1 -e -n 20 >/dev/null & until ss -Htl | grep -q LISTEN; do sleep 0.1; done
              ibv_rc_pingpong -d hca1 -g 1 -e -n 20 localhost"""


@pytest.fixture
def run(tmp_path):
    def run(options, script, status=0, **arguments):
        arguments.setdefault("input", "")
        done = subprocess.run([PROGRAM, *(options.split() if isinstance(options, str) else options), "--", "sh", "-ec",
                               PAIR + script], cwd=tmp_path, capture_output=True, text=True, timeout=900, **arguments)
        assert done.returncode == status, done.stdout + done.stderr
        return done
    return run


def dissected(capture, *fields, only="udp.port == 4791"):
    text = on_host("tshark", "-X", f"lua_script:{ROOT}/scripts/softhca.lua", "-r", capture, "-Y", only, "-T", "fields",
                   *(word for field in fields for word in ("-e", field)))
    return [tuple(line.split("\t")) for line in text.splitlines()]


def test_by_default_there_are_two_devices_and_no_environment(run, tmp_path):
    text = "".join(f"{number}\n" for number in range(200_000))
    done = run(f"--writable {tmp_path} --env PASSED --env SET=it's --env ABSENT --cpus 3 --memory 1G --mtu 9000", """
        ibv_devices; echo kept >kept; sha256sum; echo "$PASSED,$SET,${ABSENT-unset},${DROPPED-unset}"
        echo cpus $(nproc) mtu $(cat /sys/class/net/veth1/mtu); grep MemTotal /proc/meminfo; exit 42""",
               status=42, input=text, env={**os.environ, "PASSED": "a b", "DROPPED": "1"})
    for part in ("hca0", "hca1", hashlib.sha256(text.encode()).hexdigest(), "a b,it's,unset,unset", "cpus 3 mtu 9000"):
        assert part in done.stdout
    assert 800_000 < int(re.search(r"MemTotal: +(\d+)", done.stdout)[1]) < 1 << 20
    assert (tmp_path / "kept").read_text() == "kept\n"
    assert done.stderr.endswith("run-in-guest: the command's exit status was 42\n  no RDMA error was recorded\n")


@pytest.mark.full
@pytest.mark.parametrize("count", [3, 16])
def test_nodes_are_apart_and_traffic_within_one_does_not_count(run, tmp_path, count):
    tmp_path.chmod(0o755)
    done = run(f"--nodes {count} --user nobody --keep-env --require-traffic", f"""
        echo mine >/dev/shm/file; ipcmk -M 4096 >/dev/null
        for node in $(cat /run/nodes/hosts); do
            on-node $node 'echo $(hostname) $(id -un) $LD_LIBRARY_PATH $(ibv_devices | grep -o "hca[0-9]*") \\
                $(ls /sys/class/infiniband) $(ip -4 -o address show eth0 | grep -o "192[0-9.]*") $(ls /dev/shm) \\
                $(ipcs -m | grep -c 4096) >/dev/stdout'
        done
        on-node node{count + 1} true || echo status $?
        ibv_rc_pingpong -g 1 -e -n 5 >/dev/null & until ss -Htl | grep -q LISTEN; do sleep 0.1; done
        on-node node2 on-node node1 ibv_rc_pingpong -g 1 -e -n 5 node1 >/dev/null""",
               status=123, env={**os.environ, "LD_LIBRARY_PATH": "/kept"})
    assert done.stdout.splitlines() == [
        *(f"node{n} nobody /kept hca{n} hca{n} 192.0.2.{n} {'file 1' if n == 1 else 0}" for n in range(1, count + 1)),
        "status 255"]
    assert "no RDMA crossed a link" in done.stderr


@pytest.mark.ucx
@pytest.mark.parametrize("mpi, ranks, options", quick(1, [
    ("openmpi", 4, ""), ("mpich", 4, ""), ("openmpi", 6, ""), ("mpich", 6, ""),
    ("openmpi", 4, "--format mlx5 --parameter connectx=1 --env UCX_TLS=rc_mlx5,ud_mlx5,self")]))
def test_mpi_on_four_nodes_at_1_percent_loss(run, tmp_path, mpi, ranks, options):
    on_host(f"mpicc.{mpi}", "-Wall", "-Wextra", "-o", tmp_path / "check", ROOT / "qemu-test/programs/mpi_check.c")
    done = run(f"--nodes 4 --loss 1 --require-traffic --timeout 600 --report report.json {options}", f"""
        mpirun.{mpi} -np {ranks} ./check
        for n in 1 2 3 4; do on-node node$n "grep -H . /sys/class/infiniband/*/ports/1/hw_counters/rx_bytes"; done""")
    assert sorted(re.findall("rank .*", done.stdout)) == [f"rank {r} on node{r % 4 + 1} is right" for r in range(ranks)]
    received = re.findall(r"rx_bytes:(\d+)", done.stdout)
    assert len(received) == 4 and all(int(count) > 400_000 for count in received)
    counters = json.loads((tmp_path / "report.json").read_text())["counters"]
    assert sum(moved.get("retransmitted_packets", 0) for moved in counters.values()) > 0


@pytest.mark.full
def test_a_slow_link_that_reorders_is_captured_and_dissected(run, tmp_path):
    done = run("--nodes 2 --delay 5 --reorder 10 --rate 20mbit --parameter tid_always=1 --pcap out.pcap", """
        ping -q -c 10 -i 0.05 node2
        pair ib_write_bw -F -s 1048576 -n 5 -x 1
        pair ib_read_bw -F -s 262144 -n 5 -x 1 >/dev/null
        pair ib_send_bw -F -s 65536 -n 20 -x 1 >/dev/null""")
    assert float(re.search(r"min/avg/max/mdev = [\d.]+/[\d.]+/([\d.]+)", done.stdout)[1]) >= 10
    assert 0.2 < float(re.search(r"^ *1048576 +5 +[\d.]+ +([\d.]+)", done.stdout, re.MULTILINE)[1]) < 20 / 8

    capture = tmp_path / "out.pcap"
    frames = dissected(capture, "frame.len", "_ws.col.Info")
    assert max(int(length) for length, _ in frames) <= 1514
    assert not [info for _, info in frames if "Unknown" in info]
    assert not dissected(capture, "frame.number", only="_ws.malformed || _ws.lua.error || softhca.too_short")
    for name in ("Offer", "Answer", "TID WRITE_RESP", "TID READ_REQ", "TID READ_RESP", "TID ACK", "SACK", "RC Send"):
        assert any(info.startswith(name) for _, info in frames), name
    assert set(dissected(capture, "softhca.offer.version", "softhca.offer.mtu", only="softhca.offer.status == 0")) == {
        ("2", "1024")}
    assert set(dissected(capture, "softhca.remaining", only="softhca.opcode == 0xe0")) == {
        (str(quarters << 18),) for quarters in (1, 2, 3, 4)}
    assert len(set(dissected(capture, "softhca.segment", "softhca.index",
                             only="softhca.opcode in {0xe2, 0xe3} && len(softhca.data) == 1024"))) == 5 * 1024


def test_a_failure_is_reported_when_its_qps_are_gone(run, tmp_path):
    rule = "node1: nak code=remote-access opcode=write nth=3"
    done = run(["--nodes", "2", "--fault", rule, "--report", "report.json"],
               "pair ib_write_bw -F -s 1048576 -n 5 -x 1 || { wait; exit 7; }", status=7)
    assert re.search(r"hca2 RC QP \d+ of ib_write_bw\[\d+\], to QP \d+ at 192.0.2.1: "
                     r"the peer refused an rkey or range\n +its request: write, wr_id 0x0, of 1048576 bytes at 0x",
                     done.stderr)
    assert "hca1 counted resp_remote_access_errors 1, injected_faults 1" in done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    responder, requester = sorted(report["failures"], key=lambda failure: failure["device"])
    assert (responder["cause"], responder["peer"]) == ("a fault rule refused a request", "192.0.2.2")
    assert (requester["status"], requester["peer_qp"]) == ("remote-access", responder["qp"])
    assert report["status"] == 7 and report["counters"]["hca2"]["req_remote_access_errors"] == 1


@pytest.mark.full
def test_the_guide(tmp_path):
    page = (ROOT / "docs/guide.md").read_text()
    for name, language in (("hello.c", "c"), ("test.sh", "sh")):
        (tmp_path / name).write_text(re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "softhca-run").symlink_to(PROGRAM)

    def outline(text):
        return sorted(re.sub(r"\d+(?=[]:.])|(?<=QP )\d+|(?<=\.)\d+ ", "", text).splitlines())

    statuses = []
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", page, re.MULTILINE):
        done = subprocess.run(command, shell=True, cwd=tmp_path, env={**os.environ, "PATH": f"{tmp_path}:/usr/bin"},
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert outline(done.stdout) == outline(shown)
        statuses.append(done.returncode)
    assert statuses == [0, 0, 124]


@pytest.mark.full
def test_ctrl_c_reaches_the_command_and_ends_the_guest(tmp_path):
    process = subprocess.Popen([PROGRAM, "--", "sh", "-c", "trap 'echo tidied; exit' INT; echo started; sleep 600"],
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                               start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with process:
        assert process.stdout.readline() == "started\n"
        os.killpg(process.pid, signal.SIGINT)
        output, errors = process.communicate(timeout=60)  # QEMU holds these pipes too.
    assert (process.returncode, output) == (130, "tidied\n")
    assert "ended by SIGINT" in errors and "Traceback" not in errors


@pytest.mark.full
def test_a_seed_repeats_its_faults(run):
    def strikes(seed):
        return run(["--fault", "hca1: duplicate opcode=send rate=30%", "--seed", seed],
                   f"{PINGPONG} >/dev/null; cat /sys/kernel/debug/softhca/hca?/faults").stdout

    first = strikes("1")
    assert re.fullmatch(r"duplicate opcode=send rate=30% seed=1  # matched 80, struck \d+\n", first)
    assert strikes("1") == first
    assert strikes("2").split()[-1] != first.split()[-1]


@pytest.mark.full
@pytest.mark.parametrize("name, driver", [("t4", "softhca-t4"), ("irdma", "softhca-irdma"), ("mlx5", "softhca-mlx5"),
                                          ("in-tree-rxe", "rxe")])
def test_formats_on_nodes(run, name, driver):
    done = run(f"--nodes 2 --format {name} --require-traffic", """
        cat /sys/class/infiniband/*/node_desc; pair ib_send_bw -F -n 50 -x 1""")
    assert done.stdout.split()[0] == driver and re.search(r"65536 +50 ", done.stdout)


@pytest.mark.full
def test_the_in_tree_driver_on_a_link_that_loses(run, tmp_path):
    done = run("--format in-tree-rxe --loss 10 --require-traffic --report report.json", f"ls /sys/module; {PINGPONG}")
    assert "rdma_rxe" in done.stdout and "softhca" not in done.stdout and "20 iters" in done.stdout
    assert json.loads((tmp_path / "report.json").read_text())["counters"]


@pytest.mark.full
def test_a_kernel_warning_fails_a_command_that_succeeded(run, tmp_path):
    run("--report report.json", "echo 'WARNING: CPU: 0' >/dev/kmsg", status=125)
    assert json.loads((tmp_path / "report.json").read_text())["status"] == 125


@pytest.mark.parametrize("options, complaint", [
    ("--nodes 17", "not from 1 to 16"), ("--loss 101", "not from 0 to 100"), ("--loss nan", "not from 0 to 100"),
    ("--rate fast", "not a rate"), ("--memory 1", "at least 256M"), ("--env 1=2", "neither NAME nor"),
    ("--user no-such-user", "no user"), ("--no-devices --loss 1", "makes no sense"), ("--seed 1", "is for --fault"),
    ("--format in-tree-rxe --fault drop", "makes no sense"), ("--pcap no/such/place", "cannot be written"),
    pytest.param("--format in-tree-rxe --nodes 2 --kernel 6.1", "not work in namespaces", marks=pytest.mark.full),
    pytest.param("--fault dorp", "unknown command 'dorp'", marks=pytest.mark.full),
    pytest.param("--fault hca7:drop", "no device 'hca7'", marks=pytest.mark.full)])
def test_a_mistake_is_refused(run, options, complaint):
    assert complaint in run(options, "true", status=2).stderr


def test_the_manual_page_has_every_option():
    described = re.findall(r"^\.TP\n\.B\w* ([-\\a-z]+)", (ROOT / "docs/softhca-run.1").read_text(), re.MULTILINE)
    offered = re.findall(r"^  (--[-a-z]+)", on_host(PROGRAM, "--help"), re.MULTILINE)
    assert [option.replace("\\", "") for option in described] == offered
