# SPDX-License-Identifier: GPL-2.0
"""softhca-run's guests that stay, and all that can be tried there without a boot of its own."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import termios

import pytest

from rig import installed
from rig.artifacts import on_host
from rig.installed import code_in, finish, softhca_run, wait_until

pytestmark = pytest.mark.xdist_group("staying")

# A guest that stays cannot be run again after the emulator's int3 fault, which takes two CPUs.
SAFE = "--cpus 1"
IN_PAIR = "--in pair"
CRASH = "void fall(int* p) { *p = 1; }\nint main(void) { fall(0); }"
OVERRUN = "#include <stdlib.h>\nint main(int n, char** v) { char* p = malloc(1); p[n] = 1; free(p); }"


@pytest.fixture(scope="module")
def user():
    return installed.user()


@pytest.fixture(scope="module")
def shared(user):
    """Starts the guest `pair`, and gives the directory in which it can write."""
    directory = user.directory()
    with user.guest("pair", f"{SAFE} --writable {directory} --memory 768MB --env FIRST=start --env SECOND=start"):
        yield directory


@pytest.fixture
def here(user, shared):
    return user.directory()


@pytest.fixture
def writable(user, shared):
    return user.directory(shared)


def build(path, source, *flags):
    path.with_suffix(".c").write_text(source)
    on_host("gcc", "-g", "-o", path, path.with_suffix(".c"), *flags)


class Terminal:
    """softhca-run, with a terminal of ours."""

    def __init__(self, user, command, cwd):
        self.ours, self.theirs = pty.openpty()
        self.resize(31, 101)
        self.seen = ""
        self.process = user.popen(command, cwd=cwd, stdin=self.theirs, stdout=self.theirs, stderr=self.theirs,
                                  start_new_session=True, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))

    def resize(self, rows, columns):
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def converse(self, typed, answer):
        def answered():
            while select.select([self.ours], [], [], 0)[0]:
                self.seen += os.read(self.ours, 4096).decode(errors="replace")
            return re.search(answer, self.seen, re.DOTALL)

        self.seen = ""
        os.write(self.ours, typed.encode())
        try:
            wait_until(answered)
        except AssertionError:
            self.process.kill()
            pytest.fail(f"no {answer!r} in {self.seen!r}")


def test_a_command_has_the_callers_directory_and_path_and_its_own_options(user, here):
    (here / "bin").mkdir()
    (here / "bin/tool").write_text('#!/bin/sh\necho "$(pwd) $(id -u) $FIRST $SECOND $(command -v rdma)"; cat; exit 3')
    (here / "bin/tool").chmod(0o755)
    done = user.run(f"{IN_PAIR} --env SECOND=own --user 1234 -- tool", status=3, input="input", cwd=here,
                    env={"PATH": f"{here}/bin:{user.environment['PATH']}"})
    assert re.fullmatch(f"{here} 1234 start own /usr/s?bin/rdma\ninput", done.stdout)
    assert "tool: No such file" in user.run(f"{IN_PAIR} -- tool", status=127).stderr


def test_a_program_for_a_recent_cpu_runs(user, here):
    build(here / "recent", """#include <immintrin.h>
        int main(int n, char** v) {
            const __m256 x = _mm256_cvtepi32_ps(_mm256_add_epi32(_mm256_set1_epi32(n), _mm256_set1_epi32(2)));
            return _mm256_cvtss_f32(_mm256_fmadd_ps(x, x, x)) + _mm_popcnt_u32(_mm_crc32_u8(0, n - 1) + 7);
        }""", "-march=x86-64-v3")
    user.run(f"{IN_PAIR} -- ./recent", status=3 * 3 + 3 + 3, cwd=here)


def test_files_of_other_owners_can_be_unpacked_and_copied(user, writable):
    on_host("tar", "-cf", writable / "it.tar", "--owner=1234", "--group=1234", "-C", "/etc", "passwd", "os-release")
    done = user.run(IN_PAIR, "tar xf it.tar; cp -a /etc/libibverbs.d .", cwd=writable)
    assert done.stderr == ""
    assert (writable / "passwd").read_text().startswith("root:") and (writable / "libibverbs.d/rxe.driver").exists()
    assert {path.lstat().st_uid for path in writable.rglob("*") if path.name != "it.tar"} == {user.uid}


@pytest.mark.parametrize("place", ["here", "writable"])
def test_a_program_that_is_rebuilt_on_the_host_is_the_new_one(request, user, place):
    directory = request.getfixturevalue(place)

    def rebuild(version):
        build(directory / "it", f'#include <stdio.h>\nint main(void) {{ puts("{version}"); fflush(0); getchar(); }}')

    user.run(f"{IN_PAIR} -- ./it", status=127, cwd=directory)
    for version in "12":
        rebuild(version)
        assert user.run(f"{IN_PAIR} -- ./it", cwd=directory).stdout == f"{version}\n"
    for version in "34":  # In place, and with the same size.
        (directory / "script").write_text(f"echo {version}")
        assert user.run(f"{IN_PAIR} -- sh script", cwd=directory).stdout == f"{version}\n"

    old = user.popen(softhca_run(f"{IN_PAIR} -- ./it"), cwd=directory)
    assert old.stdout.readline() == "2\n"
    for version in "56":
        rebuild(version)
        assert user.run(f"{IN_PAIR} -- ./it", cwd=directory).stdout == f"{version}\n"
    finish(old)

    shell = user.popen(softhca_run(f"{IN_PAIR} --timeout 2min", """
        ./it </dev/null; read _; until [ "$(./it </dev/null)" = 7 ]; do sleep 0.2; done"""), cwd=directory)
    assert shell.stdout.readline() == "6\n"
    rebuild(7)
    finish(shell, input="\n")


def test_running_out_of_memory_names_the_process_and_keeps_the_report(user, here):
    done = user.run(f"{IN_PAIR} --report report.json", "tail /dev/zero || exit 9", status=9, cwd=here)
    assert re.search(r"ran out of memory, and killed tail\[\d+\]. It has 768M, and --memory gives it more", done.stderr)
    assert len(done.stderr.splitlines()) < 6
    report = json.loads((here / "report.json").read_text())
    assert (report["status"], [victim["process"] for victim in report["out_of_memory"]]) == (9, ["tail"])


def test_writes_that_will_not_last_are_mentioned_once(user, here, writable):
    script = "mkdir -p logs; echo >logs/one; echo >results.xml"
    assert user.run(IN_PAIR, script, cwd=here).stderr == (
        "softhca-run: writes to results.xml, logs/one will be discarded with the guest. To keep them, add "
        "`--writable .` to --start\n")
    assert user.run(IN_PAIR, "cat results.xml", cwd=here).stderr == "" and not os.listdir(here)
    assert user.run(IN_PAIR, script, cwd=writable).stderr == "" and (writable / "results.xml").exists()


def test_commands_at_once_have_their_own_status_rules_and_report(user, here):
    def start(port, options, ending):
        process = user.popen(softhca_run(f"{IN_PAIR} --report {port}.json {options}", f"""
            echo ready; read _; {ending}; echo done; read _"""), cwd=here)
        assert process.stdout.readline() == "ready\n"
        return process

    struck = start(1001, "--fault 'hca1: complete status=fatal nth=1'", "pingpong 1001 >/dev/null 2>&1 || :")
    spared = start(1002, "--require-traffic", "pingpong 1002 >/dev/null")
    silent = start(1003, "--require-traffic", ":")
    for process in (spared, struck, silent):
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "done\n"

    assert finish(spared, input="\n").stderr == ""
    assert "no RDMA crossed a link" in finish(silent, status=123, input="\n").stderr
    assert re.fullmatch(r"softhca-run: 1 QP failed, though the command did not.* hca1 RC QP \d+ of ibv_rc_ping.*\n",
                        finish(struck, input="\n").stderr)
    assert [len(json.loads((here / f"{port}.json").read_text())["failures"]) for port in (1001, 1002)] == [1, 0]
    done = user.run(IN_PAIR, "cat /sys/kernel/debug/softhca/*/faults; exit 1", status=1)
    assert done.stdout == "" and done.stderr.endswith("no RDMA error was recorded\n")


def test_a_caller_that_stalls_or_is_killed_harms_no_other(user, shared):
    stalled = user.popen(softhca_run(f"{IN_PAIR} --fault drop", "setsid sleep 1234 & exec yes"))
    assert stalled.stdout.readline() == "y\n"
    assert len(user.run(IN_PAIR, "pingpong 1004 >/dev/null; head -c 3000000 /dev/zero").stdout) == 3_000_000
    stalled.kill()
    finish(stalled, status=-signal.SIGKILL)
    user.run(f"{IN_PAIR} --timeout 2min", """
        while pgrep -x 'yes|sleep' || grep drop /sys/kernel/debug/softhca/*/faults; do :; done""")
    assert user.call(["sh", "-c", f"softhca-run {IN_PAIR} -- yes | head -n 1"]).stdout == "y\n"


def test_a_seed_repeats_its_faults(user, here):
    build(here / "register", """#include <infiniband/verbs.h>
        #include <stdio.h>
        int main(void) {
            struct ibv_pd* pd = ibv_alloc_pd(ibv_open_device(*ibv_get_device_list(0)));
            for (int i = 0; i < 64; ++i)
                putchar(ibv_reg_mr(pd, &i, 1, 0) ? '.' : 'x');
        }""", "-libverbs")

    def strikes(seed):
        return user.run(f"{IN_PAIR} --fault 'fail verb=reg_mr errno=EIO rate=30%' --seed {seed} -- ./register",
                        cwd=here).stdout

    first = strikes(1)
    assert len(first) == 64 and set(first) == {".", "x"}
    assert strikes(1) == first != strikes(2)


@pytest.mark.parametrize("options, complaint", [
    (f"{IN_PAIR} --fault dorp true", "unknown command 'dorp'"),
    (f"{IN_PAIR} --fault hca7:drop true", "no device 'hca7'"),
    (f"{IN_PAIR} --fault 'raise port-down' true", "other commands too"), ("--start pair", "running already")])
def test_a_mistake_is_refused(user, shared, options, complaint):
    assert complaint in user.run(options, status=2).stderr


def test_a_kernel_warning_fails_a_command_that_succeeded(user, here):
    user.run(f"{IN_PAIR} --report report.json", "echo 'WARNING: CPU: 0' >/dev/kmsg", status=125, cwd=here)
    assert json.loads((here / "report.json").read_text())["status"] == 125
    user.run(IN_PAIR, "true")


def test_a_shell_has_the_terminal_and_gives_it_back(user, here):
    terminal = Terminal(user, softhca_run(IN_PAIR), here)
    terminal.converse("", r"link hca1/1 state ACTIVE.*guest:.*# ")
    terminal.converse("stty size\n", "31 101")
    terminal.resize(32, 102)
    terminal.converse("until [ \"$(stty size)\" = '32 102' ]; do :; done; echo $((6 * 7)); cat\n", "42\r")
    terminal.converse("echoed\n", "echoed.*echoed")
    terminal.converse("\x03", r"\^C.*# ")
    terminal.converse("exit 4\n", "exit")
    assert terminal.process.wait(120) == 4
    assert termios.tcgetattr(terminal.theirs)[3] & termios.ECHO


def test_gdb_can_be_talked_to(user, here):
    build(here / "spin", '#include <stdio.h>\nint main(void) { puts("spinning"); for (;;); }')
    terminal = Terminal(user, softhca_run(f"{IN_PAIR} -- gdb -q -nx -iex 'set auto-solib-add off' ./spin"), here)
    terminal.converse("", r"\(gdb\) ")
    terminal.converse("run\n", "spinning")
    terminal.converse("\x03", r"received signal SIGINT.*\(gdb\) ")
    terminal.converse("print 6 * 7\n", "= 42")
    terminal.converse("quit\n", "Quit anyway")
    terminal.converse("y\n", "")
    assert terminal.process.wait(120) == 0


@pytest.mark.parametrize("options", ["", "--cores . --user nobody"])
def test_a_core_reaches_the_host(user, here, options):
    build(here / "crash", CRASH)
    done = user.run(f"{IN_PAIR} {options} -- ./crash", status=128 + signal.SIGSEGV, cwd=here)
    core = re.search("core dumped to (.*)", done.stderr)[1]
    assert core.startswith(f"{here if options else user.cache / 'cores'}/core.crash.")
    assert re.search(r"#0 .* fall \(p=0x0\)", on_host("gdb", "-nx", "-batch", "-ex", "backtrace", here / "crash", core))


def test_a_timeout_shows_each_stack_beside_its_qps(user, here):
    build(here / "stuck", """#include <infiniband/verbs.h>
        #include <unistd.h>
        void wait_for_ever(void) { pause(); }
        int main(void) {
            struct ibv_context* context = ibv_open_device(*ibv_get_device_list(0));
            struct ibv_cq* cq = ibv_create_cq(context, 1, 0, 0, 0);
            ibv_create_qp(ibv_alloc_pd(context), &(struct ibv_qp_init_attr){0, cq, cq, 0, {1, 1, 1, 1}, IBV_QPT_RC});
            wait_for_ever();
        }""", "-libverbs")
    user.run(IN_PAIR, "ibv_devices")  # The libraries take longest to load the first time.
    limit = 5 * float(user.environment["SOFTHCA_PATIENCE"])
    done = user.run(f"{IN_PAIR} --timeout {limit}s --report report.json", "./stuck; :", status=124, cwd=here)
    assert re.search(r"RC QP \d+ of stuck\[(\d+)\], in RESET, .*\n  stuck\[\1\] is sleeping.*\n.*pause.*\n"
                     r" +#1 wait_for_ever \(stuck.c:3.*\n +#2 main \(stuck.c:8", done.stderr), done.stderr
    assert [stack["process"] for stack in json.loads((here / "report.json").read_text())["stacks"]] == ["stuck", "sh"]


@pytest.mark.parametrize("flag, launcher, finding", [
    ("-fsanitize=address", "", "heap-buffer-overflow"), ("-O0", "valgrind --error-exitcode=1", "Invalid write")])
def test_memory_checkers_find_an_overrun(user, here, flag, launcher, finding):
    build(here / "overrun", OVERRUN, flag)
    assert finding in user.run(f"{IN_PAIR} -- {launcher} ./overrun", status=1, cwd=here).stderr


def test_nodes_with_several_devices_their_own_formats_and_huge_pages(user):
    with user.guest("rich", f"{SAFE} --nodes 4 --devices 2 --format rxe,t4,irdma,mlx5 --huge-pages 64M "
                            "--require-traffic"):
        for number, link_type in enumerate(["softhca", "softhca-t4", "softhca-irdma", "softhca-mlx5"], 1):
            peer = number % 4 + 1
            done = user.run("--in rich", f"""
                on-node node{number} 'cd /sys/class/infiniband; echo * $(cut -d" " -f1 */node_desc)'
                on-node node{peer} rping -s -C 3 2>/dev/null &
                until on-node node{peer} rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
                on-node node{number} rping -c -a 198.18.1.{peer} -C 3 -V 2>/dev/null; wait $!
                on-node node{peer} 'grep -cvx 0 /sys/class/infiniband/*/ports/1/hw_counters/rx_bytes -h; :'""")
            assert done.stdout == f"hca{number} hca{number}_1 {link_type} {link_type}\n0\n1\n"
        done = user.run("--in rich --user nobody", """
            grep HugePages_Total /proc/meminfo; fallocate -l 4M /dev/hugepages/mine; grep HugePages_Free /proc/meminfo
            rm /dev/hugepages/mine; pair ib_write_bw -F -n 5 -x 1""")
        assert re.findall(r"HugePages_\w+: +(\d+)", done.stdout) == ["32", "30"]


def test_a_forgotten_guest_ends_by_itself(user):
    def scratch_directories():
        return set(user.cache.glob("scratch/*"))

    before = scratch_directories()
    user.run("--start forgotten --idle 3s --no-devices")
    assert scratch_directories() > before
    wait_until(lambda: scratch_directories() == before)
    assert "(it ended after 3 s without a command" in user.run("--in forgotten", "true", status=2).stderr
    assert "no guest called 'forgotten' was running" in user.run("--stop forgotten").stderr


def test_the_recipe_for_ctest(user, here):
    (here / "probe.c").write_text('#include <unistd.h>\nint main() { return access("/dev/infiniband/uverbs1", 0); }')
    (here / "CMakeLists.txt").write_text(code_in("softhca-run.md", "cmake")[0])
    done = user.call(["sh", "-ec", "cmake -B build; cmake --build build; ctest --test-dir build -j 2"], cwd=here)
    assert "0 tests failed out of 3" in done.stdout
    assert "no guest" in user.run("--in ctest", "true", status=2).stderr


def test_the_recipe_for_pytest(user, here):
    (here / "test_it.py").write_text(code_in("softhca-run.md", "python")[0])
    assert "2 passed" in user.call(["python3", "-m", "pytest"], cwd=here).stdout
