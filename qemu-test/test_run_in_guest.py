# SPDX-License-Identifier: GPL-2.0
"""softhca-run's options, each time in a guest of its own. A boot is slow, so most tests try several at once."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from rig import artifacts, installed
from rig.artifacts import ROOT, on_host
from rig.installed import code_in, finish, softhca_run
from rig.selection import quick
from softhca_run import options as command_line


@pytest.fixture
def user():
    return installed.user()


@pytest.fixture
def here(user):
    return user.directory()


def dissected(capture, *fields, only="udp.port == 4791"):
    text = on_host("tshark", "-X", f"lua_script:{ROOT}/scripts/softhca.lua", "-r", capture, "-Y", only, "-T", "fields",
                   *(word for field in fields for word in ("-e", field)))
    return [tuple(line.split("\t")) for line in text.splitlines()]


def test_by_default_there_are_two_devices_and_no_environment(user, here):
    text = "".join(f"{number}\n" for number in range(200_000))
    kept = user.directory()
    done = user.run(f"--writable {kept} --env PASSED --env SET=it\\'s --env ABSENT --cpus 3 --memory 1GB --mtu 9000 "
                    "--pcap out.pcap --format MLX5,t4", f"""
        echo kept >{kept}/kept; echo lost >results.xml
        sha256sum; echo "$PASSED,$SET,${{ABSENT-unset}},${{DROPPED-unset}}"
        echo cpus $(nproc) mtu $(cat /sys/class/net/veth1/mtu); grep MemTotal /proc/meminfo
        echo $(cat /sys/class/infiniband/hca?/node_desc); pingpong 1000; exit 42""",
                    status=42, input=text, cwd=here, env={"PASSED": "a b", "DROPPED": "1"})
    for part in (hashlib.sha256(text.encode()).hexdigest(), "a b,it's,unset,unset", "cpus 3 mtu 9000", "20 iters"):
        assert part in done.stdout
    assert re.search("^softhca-mlx5 .*softhca-t4", done.stdout, re.MULTILINE)
    assert 800_000 < int(re.search(r"MemTotal: +(\d+)", done.stdout)[1]) < 1 << 20
    assert (kept / "kept").read_text() == "kept\n" and os.listdir(here) == ["out.pcap"]
    assert len(dissected(here / "out.pcap", "frame.len")) >= 2 * 20
    assert done.stderr.startswith("softhca-run: the command's exit status was 42\n")
    assert done.stderr.endswith("softhca-run: writes to results.xml were discarded. To keep them, add `--writable .`\n")


@pytest.mark.parametrize("count", quick(1, [3, 16]))
def test_nodes_are_apart_and_traffic_within_one_does_not_count(user, count):
    done = user.run(f"--nodes {count} --user nobody --keep-env --require-traffic", f"""
        echo mine >/dev/shm/file; ipcmk -M 4096 >/dev/null
        for node in $(cat /run/nodes/hosts); do
            on-node $node 'echo $(hostname) $(id -un) $LD_LIBRARY_PATH $(ibv_devices | grep -o "hca[0-9]*") \\
                $(ls /sys/class/infiniband) $(ip -4 -o address show eth0 | grep -o "192[0-9.]*") $(ls /dev/shm) \\
                $(ipcs -m | grep -c 4096) $UCX_FENCE_MODE >/dev/stdout'
        done
        on-node node{count + 1} true || echo status $?
        ibv_rc_pingpong -g 1 -e -n 5 >/dev/null & listening 18515
        on-node node2 on-node node1 ibv_rc_pingpong -g 1 -e -n 5 node1 >/dev/null""",
                    status=123, env={"LD_LIBRARY_PATH": "/kept"})
    assert done.stdout.splitlines() == [
        *(f"node{n} nobody /kept hca{n} hca{n} 192.0.2.{n} {'file 1' if n == 1 else 0} weak"
          for n in range(1, count + 1)), "status 255"]
    assert "no RDMA crossed a link" in done.stderr


@pytest.mark.ucx
@pytest.mark.parametrize("mpi, ranks, options", quick(1, [
    ("openmpi", 4, ""), ("mpich", 4, ""), ("openmpi", 6, ""), ("mpich", 6, ""),
    ("openmpi", 4, "--format mlx5 --parameter connectx=1 --env UCX_TLS=rc_mlx5,ud_mlx5,self")]))
def test_mpi_on_four_nodes_at_1_percent_loss(user, here, mpi, ranks, options):
    on_host(f"mpicc.{mpi}", "-Wall", "-Wextra", "-o", here / "check", ROOT / "qemu-test/programs/mpi_check.c")
    done = user.run(f"--nodes 4 --loss 1 --require-traffic --timeout 10min --report report.json {options}", f"""
        mpirun.{mpi} -np {ranks} ./check
        for n in 1 2 3 4; do on-node node$n "grep -H . /sys/class/infiniband/*/ports/1/hw_counters/rx_bytes"; done""",
                    cwd=here)
    assert sorted(re.findall("rank .*", done.stdout)) == [f"rank {r} on node{r % 4 + 1} is right" for r in range(ranks)]
    received = re.findall(r"rx_bytes:(\d+)", done.stdout)
    assert len(received) == 4 and all(int(count) > 400_000 for count in received)
    counters = json.loads((here / "report.json").read_text())["counters"]
    assert sum(moved.get("retransmitted_packets", 0) for moved in counters.values()) > 0


def test_a_slow_link_that_reorders_is_captured_and_dissected(user, here):
    done = user.run("--nodes 2 --delay 5ms --reorder 10% --rate 20Mbps --parameter tid_always=1 --pcap out.pcap", """
        ping -q -c 10 -i 0.05 node2
        pair ib_write_bw -F -s 1048576 -n 5 -x 1
        pair ib_read_bw -F -s 262144 -n 5 -x 1 >/dev/null
        pair ib_send_bw -F -s 65536 -n 20 -x 1 >/dev/null""", cwd=here)
    assert float(re.search(r"min/avg/max/mdev = [\d.]+/[\d.]+/([\d.]+)", done.stdout)[1]) >= 10
    assert 0.2 < float(re.search(r"^ *1048576 +5 +[\d.]+ +([\d.]+)", done.stdout, re.MULTILINE)[1]) < 20 / 8

    capture = here / "out.pcap"
    frames = dissected(capture, "frame.len", "_ws.col.Info")
    assert max(int(length) for length, _ in frames) <= 1514
    assert not [info for _, info in frames if "Unknown" in info]
    assert not dissected(capture, "frame.number", only="_ws.malformed || _ws.lua.error || softhca.too_short")
    for name in ("Offer", "Answer", "TID WRITE_RESP", "TID READ_REQ", "TID READ_RESP", "TID ACK", "SACK", "RC Send"):
        assert any(info.startswith(name) for _, info in frames), name
    assert set(dissected(capture, "softhca.offer.features", "softhca.offer.mtu", only="softhca.offer.status == 0")) == {
        ("15", "1024")}
    assert set(dissected(capture, "softhca.remaining", only="softhca.opcode == 0xe0")) == {
        (str(quarters << 18),) for quarters in (1, 2, 3, 4)}
    assert len(set(dissected(capture, "softhca.segment", "softhca.index",
                             only="softhca.opcode in {0xe2, 0xe3} && len(softhca.data) == 1024"))) == 5 * 1024


def test_a_failure_is_reported_when_its_qps_are_gone(user, here):
    done = user.run("--nodes 2 --fault 'node1: nak code=remote-access opcode=write nth=3' --report report.json",
                    "pair ib_write_bw -F -s 1048576 -n 5 -x 1 || { wait; exit 7; }", status=7, cwd=here)
    assert re.search(r"hca2 RC QP \d+ of ib_write_bw\[\d+\], to QP \d+ at 192.0.2.1: "
                     r"the peer refused an rkey or range\n +its request: write, wr_id 0x0, of 1048576 bytes at 0x",
                     done.stderr)
    assert "hca1 counted injected_faults 1, resp_remote_access_errors 1" in done.stderr
    report = json.loads((here / "report.json").read_text())
    responder, requester = sorted(report["failures"], key=lambda failure: failure["device"])
    assert (responder["cause"], responder["peer"]) == ("a fault rule refused a request", "192.0.2.2")
    assert (requester["status"], requester["peer_qp"]) == ("remote-access", responder["qp"])
    assert report["status"] == 7 and report["counters"]["hca2"]["req_remote_access_errors"] == 1


def test_the_guide(user, here):
    """The frames in the C library, and the kernel's function, depend on their versions and on debugging symbols."""
    (here / "hello.c").write_text(code_in("guide.md", "c")[0])
    (here / "test.sh").write_text(code_in("guide.md", "sh")[0])

    def outline(text):
        text = re.sub(r"(?m)^ +(#\d+ (?!main )|\.\.\.).*\n|#\d+| in the kernel's .*", "", text)
        text = re.sub(r"0x7f\w+", "", text)
        return sorted(re.sub(r"\d+(?=[]:.)])|(?<=QP )\d+|(?<=\.)\d+ ", "", text).splitlines())

    statuses = []
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(code_in("guide.md", "console")), re.M):
        limit = f"--timeout {10 * float(user.environment['SOFTHCA_PATIENCE']):g}"
        done = user.call(["sh", "-c", command.replace("--timeout 10", limit)], status=None, cwd=here,
                         stderr=subprocess.STDOUT)
        # The program's bug can show without --strict too, if its QP happens to be busy.
        output = done.stdout if "--strict" in command else done.stdout.replace("world world", "hello world")
        assert outline(re.sub(r"after \d+ s", "after 10 s", output)) == outline(shown)
        statuses.append(done.returncode)
    assert statuses == [0, 0, 122, 124]
    assert code_in("../README.md", "console")[0].partition("\n")[2] in code_in("guide.md", "console")[1]


def test_ctrl_c_reaches_the_command_and_ends_the_guest(user):
    """The child says when to interrupt. A shell that is signalled just before it starts one waits for that to end."""
    process = user.popen(softhca_run("--no-devices --log", """
        trap 'echo tidied; exit' INT
        sh -c 'echo $(ls /sys/class/infiniband /sys/module/softhca/version); exec sleep 600'"""),
                         start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert process.stdout.readline() == "/sys/module/softhca/version /sys/class/infiniband:\n"
    os.killpg(process.pid, signal.SIGINT)
    done = finish(process, status=130)  # QEMU holds its pipes too.
    assert done.stdout == "tidied\n"
    assert "ended by SIGINT" in done.stderr and "softhca: loading" in done.stderr and "Traceback" not in done.stderr


def test_the_in_tree_driver_on_a_link_that_loses(user, here):
    """perftest's two ends wait for each other before they go, so the last ACK may be lost too."""
    done = user.run("--format in-tree-rxe --loss 10 --require-traffic --report report.json", """
        ls /sys/module; ib_write_bw -d hca0 -F -s 4096 -n 50 -x 1 >/dev/null & listening 18515
        ib_write_bw -d hca1 -F -s 4096 -n 50 -x 1 localhost""", cwd=here)
    assert "rdma_rxe" in done.stdout and "softhca" not in done.stdout and re.search(r"4096 +50 ", done.stdout)
    assert json.loads((here / "report.json").read_text())["counters"]


@pytest.mark.parametrize("formats", quick(1, ["in-tree-rxe", "in-tree-rxe,mlx5"]))
def test_the_in_tree_driver_on_nodes(user, formats):
    user.lend_kernel("backports", with_module="," in formats)
    done = user.run(f"--nodes 2 --format {formats} --require-traffic",
                    "cat /sys/class/infiniband/*/node_desc; pair ib_send_bw -F -n 50 -x 1")
    assert done.stdout.split()[0] == "rxe" and re.search(r"65536 +50 ", done.stdout)


@pytest.fixture(scope="module")
def small_root():
    """Debian 13's shell and rping, with its rdma-core and C library, and nothing else."""
    user, source = installed.user(), artifacts.kernel("backports").user_space
    loaded_later = [*source.glob("usr/lib/*/libibverbs/librxe-*"), *source.glob("usr/lib/*/libgcc_s.so.1")]
    programs = ["/bin/sh", "/usr/bin/rping", *(f"/{path.relative_to(source)}" for path in loaded_later)]
    libraries = re.findall(r"(/\S+) \(0x", artifacts.in_root(source, "ldd", *programs))
    root = user.directory()
    artifacts.in_root(source, "cp", "-L", "--parents", *{*programs, *libraries, "/etc/libibverbs.d/rxe.driver",
                                                         "/etc/debian_version"}, root)
    user.own(root)
    return root


def pack(user, root, transport):
    work, compressor = user.directory(), "gzip" if transport == "docker-archive" else "cat"
    user.call(["sh", "-ec", f"""
        umoci init --layout layout; umoci new --image layout:it; umoci insert --rootless --image layout:it {root} /
        umoci config --image layout:it --config.env FROM=image
        skopeo --insecure-policy copy oci:layout:it {transport}:image.tar:it
        {compressor} <image.tar >an:image"""], cwd=work)
    return work / "an:image"


@pytest.mark.parametrize("form", ["directory", "oci-archive", "docker-archive"])
def test_another_distribution_that_has_no_tools(user, here, small_root, form):
    options = ["--root", small_root] if form == "directory" else ["--image", pack(user, small_root, form)]
    (here / "test.sh").write_text("""
        read version </etc/debian_version; echo "${version%.*},${FROM-},$(command -v ip python3)" >seen
        rping -s -C 3 &
        until on-node node2 rping -c -a node1 -C 3 -v; do :; done""")
    done = user.run([*options, *"--nodes 2 --writable . --require-traffic --timeout 2min -- sh test.sh".split()],
                    cwd=here)
    assert done.stdout.count("ping data") == 3
    assert (here / "seen").read_text() == f"13,{'' if form == 'directory' else 'image'},\n"


def test_the_github_action_runs_a_step(user, here):
    """The action's last step, with the variables that GitHub would give it. The package stands for its checkout."""
    [tree] = user.prefix.glob("usr/share/softhca-run/*/")
    action = shutil.copytree(ROOT / ".github/actions/softhca-run", tree / ".github/actions/softhca-run")
    temporary = user.directory()
    user.call([action / "run"], status=5, cwd=here, env={
        "GITHUB_ACTION_PATH": str(action), "GITHUB_WORKSPACE": str(here), "RUNNER_TEMP": str(temporary),
        "GITHUB_PATH": f"{temporary}/path", "GITHUB_OUTPUT": f"{temporary}/output",
        "SOFTHCA_RUN_OPTIONS": "--nodes 2\n--fault 'drop rate=1%'",
        "SOFTHCA_RUN_SCRIPT": 'cat /sys/kernel/debug/softhca/hca2/faults >rules\nhostname >"$GITHUB_OUTPUT"; exit 5'})
    assert (here / "rules").read_text().startswith("drop rate=1%") and (temporary / "output").read_text() == "node1\n"
    assert os.access(f"{(temporary / 'path').read_text().strip()}/softhca-run", os.X_OK)


@pytest.mark.parametrize("option, value, spellings", [
    ("delay", 2, ["2", "2ms", "2 ms", "2MS", " 2.0msec ", "2000us", "2000µs", "0.002s", ".002 s", "2e0"]),
    ("timeout", 90, ["90", "90s", "90 seconds", "1.5m", "1.5 min", "1m30s", "1m 30s", "0.025h"]),
    ("memory", 4096, ["4096", "4G", "4g", "4GB", "4 GiB", "4Gi", "4096MB", "4194304k"]),
    ("memory", 1536, ["1.5G"]),
    ("rate", 10**8, ["100", "100mbit", "100Mbps", "100 Mbit/s", "100Mb/s", "100M", "0.1gbit", "12.5MB/s"]),
    ("loss", 0.5, ["0.5", ".5", "0.5%", "0.5 %", "5e-1"]),
    ("format", ["softhca-mlx5"], ["mlx5", "MLX5", "softhca-mlx5", " Mlx5 "]),
    ("format", ["softhca", "softhca-t4"], ["rxe,t4", "RXE, T4", "softhca,t4"]),
    ("format", ["rxe"], ["in-tree-rxe", "in_tree_rxe"]),
    ("kernel", "debug", ["Debug"]), ("mtu", 9000, ["9000", "09000", " 9000", "0x2328"])])
def test_values_are_taken_as_people_type_them(option, value, spellings):
    for spelling in spellings:
        assert getattr(command_line.parse("it", [f"--{option}", spelling, "true"]), option) == pytest.approx(value)


@pytest.mark.parametrize("options, complaint", [
    ("--nodes 17", "not from 1 to 16"), ("--loss 101", "not from 0 to 100"), ("--loss nan", "not a percentage"),
    ("--rate fast", "not a rate"), ("--memory 4", "at least 256M"), ("--env 1=2", "neither NAME nor"),
    ("--delay 1,500", "not a time"), ("--timeout 1m30", "not a time"), ("--format mlx4", "none of rxe, t4"),
    ("--user no-such-user", "no user"), ("--no-devices --loss 1", "makes no sense"), ("--seed 1", "is for --fault"),
    ("--format in-tree-rxe --fault drop", "makes no sense"), ("--pcap no/such/place", "cannot be written"),
    ("--format in-tree-rxe --nodes 2 --kernel 6.12", "not work in namespaces"), ("--devices 2", "is for --nodes"),
    ("--nodes 3 --format t4,mlx5", "one for each of the 3 nodes"), ("--format in-tree-rxe,t4", "cannot share a host"),
    ("--huge-pages 2G", "raise --memory"), ("--image /etc/passwd", "neither an OCI nor a Docker archive"),
    ("--root /etc/passwd", "not a directory"), ("--start it", "give it to --in"), ("--in ../it", "not a name"),
    ("--in it --loss 1", "give it to --start"), ("--in absent", "no guest called 'absent'"),
    ("--idle 1", "is for --start")])
def test_a_mistake_is_refused(user, options, complaint):
    assert complaint in user.run(options, "true", status=2).stderr


def test_the_manual_page_has_every_option(user):
    described = re.findall(r"^\.TP\n\.B\w* ([-\\a-z]+)", (ROOT / "docs/softhca-run.1").read_text(), re.MULTILINE)
    offered = re.findall(r"^  (--[-a-z]+)", user.run("--help").stdout, re.MULTILINE)
    assert [option.replace("\\", "") for option in described] == offered


def test_the_package_has_nothing_of_the_tests(user):
    [tree] = user.prefix.glob("usr/share/softhca-run/*/")
    assert {path.suffix for path in (tree / "qemu-test").iterdir()} == {".config"}
    assert not any((tree / path).exists() for path in ("kunit", "scripts/run-tests", "scripts/lint"))
