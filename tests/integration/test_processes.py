"""The process table: who ran, with which command line, and under whom."""

import os
import shlex

from harness import ALICE, FREQUENCY, as_user, run_to_end, wait_until


def of(dump, name):
    return [process for process in dump["processes"] if process["process"] == name]


def named(dump, function):
    return sum(stack["count"] for stack in dump["stacks"] if function in stack["user_syms"])


def test_short_processes_keep_their_command_lines_and_ancestors(daemon, programs):
    spin = programs("spin.c")
    script = f"for i in $(seq 20); do sh -c '{shlex.quote(str(spin))} 0.05 job$0; true' $i; done"
    shell = run_to_end(["sh", "-c", script], **as_user(ALICE))

    jobs = of(daemon.dump("--tree", shell), "spin")

    assert {job["cmdline"] for job in jobs} == {f"{spin} 0.05 job{i}" for i in range(1, 21)}
    assert len({job["pid"] for job in jobs}) == len({job["ppid"] for job in jobs}) == 20
    assert {(job["executable"], job["uid"]) for job in jobs} == {(str(spin), ALICE)}


def test_a_long_command_line_is_cut_and_marked(daemon, programs):
    [process] = of(daemon.profile([programs("spin.c"), 0.1, "long", "x" * 100_000]), "spin")
    assert process["cmdline"].endswith("xxx...") and len(process["cmdline"]) == 4096 + len("...")


def test_a_program_is_known_by_its_whole_file_name(daemon, programs):
    name = "a-name-longer-than-any-comm"
    pid = run_to_end([programs("spin.c", name=name), 0.1, "renamed"])

    dump = daemon.dump("--process", name, "--comm", "renamed", "--pid", pid)

    assert [process["process"] for process in dump["processes"]] == [name]


def test_forked_children_inherit_program_and_mappings(daemon, programs):
    dump = daemon.profile([programs("family.c"), 0.05, 5, 0])
    children = {stack["pid"] for stack in dump["stacks"] if stack["user_syms"][:2] == ["child_work", "main"]}
    assert len(children) == 5 and children <= {process["pid"] for process in of(dump, "family")}


def test_a_process_that_was_there_first_is_named(start_daemon, programs, spawn):
    spin = spawn([programs("spin.c"), 100])
    daemon = start_daemon("--history", "no")

    wait_until(lambda: named(daemon.dump("--pid", spin.pid), "spin_outer"), "a sample")

    [process] = daemon.dump("--pid", spin.pid)["processes"]
    assert (process["cmdline"], process["ppid"]) == (f"{programs('spin.c')} 100", os.getpid())


def test_names_recover_after_side_band_records_are_lost(start_daemon, programs, spawn):
    daemon = start_daemon("--history", "no", "--frequency", FREQUENCY)
    family, spin = programs("family.c", "-no-pie"), programs("spin.c", "-no-pie")
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]

    with daemon.paused():
        run_to_end([*one_cpu, family, 0, 0, 20000])
        late = spawn([*one_cpu, spin, 100])
        wait_until(lambda: os.readlink(f"/proc/{late.pid}/exe") == str(spin), "the exec")

    wait_until(lambda: named(daemon.dump("--pid", late.pid, "--process", "spin"), "spin_outer") > 20, "named samples")
