"""What people call a process: the name that it was started by, its script, its title, and its container's names."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import ALICE, BOB, FREQUENCY, as_user, run_to_end, wait_until
from synthetic import decompress

PYTHON = "/usr/bin/python3"
WORK = "import time\nend = time.process_time() + 0.03\nwhile time.process_time() < end: pass\n"
TITLES = ["db: vacuum SECRET", "db: query /SECRET"]
CGROUPS = next(path for path in (Path("/sys/fs/cgroup/unified"), Path("/sys/fs/cgroup")) if path.exists())


def names(dump):
    """Of the last program that each process ran."""
    return {(row["name"], row["script"]) for row in dump["processes"] if row["process"].startswith("python")}


def column(daemon, key, *selection, **options):
    return {row[key] for row in daemon.json("report", "--json", "--sort", key, *selection, **options)["rows"]}


def test_a_link_is_shown_and_selected_by_its_own_name(daemon, programs, scratch):
    link = scratch / "a-server-with-a-long-name"
    link.symlink_to(programs("spin.c"))
    pid = run_to_end(["SECRET", 0.05], executable=link)

    for name in (link.name, "spin"):
        [row] = daemon.dump("--pid", pid, "--process", name)["processes"]
        assert (row["process"], row["name"], row["title"]) == ("spin", link.name, "")
    assert column(daemon, "process", "--pid", pid, "--process", "spin") == {"spin"}
    assert link.name in daemon.run("report", "--sort", "process", "--pid", pid).stdout
    assert f"<title>{link.name} (" in daemon.run("dump", "--svg", "--pid", pid).stdout


def test_an_interpreter_is_shown_with_its_script(daemon, scratch):
    script = scratch / "job.py"
    script.write_text(f"#!{PYTHON} -S\n{WORK}")
    script.chmod(0o755)

    for argv, expected in [([PYTHON, "-SW", "ignore", script, "x"], "job.py"), ([script], "job.py"),
                           ([PYTHON, "-Sm", "job"], "job"), ([PYTHON, "-Sc", WORK, "job.py"], "")]:
        pid = run_to_end(argv, cwd=scratch)
        assert ("python3", expected) in names(daemon.dump("--pid", pid, "--process", expected or "python3"))
    assert "python3 job.py" in daemon.run("report", "--sort", "process", "--process", "python3").stdout


def test_titles_tell_workers_apart_for_those_who_may_see_them(daemon, programs):
    pid = run_to_end([programs("workers.c"), 0.05, *TITLES], **as_user(ALICE))

    assert column(daemon, "title", "--tree", pid, "--process", "workers", uid=ALICE) - {"workers"} == set(TITLES)
    assert set(TITLES) < {row["title"] for row in daemon.dump("--tree", pid)["processes"]} | {""}
    with daemon.connect(BOB) as connection:
        connection.call("profile")
        assert b"SECRET" not in connection.received


@pytest.mark.parametrize("keeps_cmdlines", ["no", "yes"])
def test_earlier_processes_are_named_and_history_keeps_titles_only_with_command_lines(
        start_daemon, programs, spawn, scratch, keeps_cmdlines):
    (scratch / "db").symlink_to(programs("workers.c"))
    (scratch / "job.py").write_text("import time\nprint(flush=True)\nwhile True: time.sleep(0.01), sum(range(50000))")
    server = spawn([scratch / "db", 0, *TITLES], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    job = spawn([PYTHON, "-S", scratch / "job.py", "SECRET"], stdout=subprocess.PIPE)
    assert server.stdout.readline() and server.stdout.readline() and job.stdout.readline()
    daemon = start_daemon("--frequency", FREQUENCY, "--history-cmdlines", keeps_cmdlines)
    both = "--tree", server.pid, "--tree", job.pid
    wait_until(lambda: column(daemon, "title", *both) >= {*TITLES, "python3 job.py"}, "samples of all three")
    server.communicate()
    job.kill()
    job.wait()
    daemon.stop()
    daemon.start()

    past = daemon.dump(*both, "--last", "1h")

    assert {(row["name"], row["script"]) for row in past["processes"]} == {("db", ""), ("python3", "job.py")}
    assert column(daemon, "title", *both, "--last", "1h") >= ({*TITLES} if keeps_cmdlines == "yes" else {"db"})
    warnings = daemon.run("report", "--sort", "title", "--every", "100ms", *both, "--last", "1h").stderr
    assert "coarse" in warnings and ("no-titles" in warnings) == (keeps_cmdlines == "no")
    stored = (decompress(path.read_bytes()[20:]) for path in (daemon.state / "history").glob("*.slice"))
    assert any(b"SECRET" in content for content in stored) == (keeps_cmdlines == "yes")


KUBERNETES = {"io.kubernetes.container.name": "app", "io.kubernetes.pod.name": "web-1",
              "io.kubernetes.pod.namespace": "shop"}
CONTAINERD = {"io.kubernetes.cri.container-name": "app", "io.kubernetes.cri.sandbox-name": "web-2",
              "io.kubernetes.cri.sandbox-namespace": "shop"}
DOCKER = "lib/docker/containers/{id}/config.v2.json"
TASK = "run/containerd/io.containerd.runtime.v2.task/k8s.io/{id}/config.json"
ROOTLESS = f"run/user/{ALICE}/containers/overlay-containers/volatile-containers.json"
UNNAMED = ("", "", "")
# The cgroup, the runtime's file, what that holds, and the names.
CONTAINERS = [
    ("docker-{id}.scope", DOCKER, {"Name": "/cache", "Config": {"Labels": None}}, ("cache", "", "")),
    ("{id}", DOCKER, {"Name": "/k8s_app_web-1", "Config": {"Labels": KUBERNETES}}, ("app", "web-1", "shop")),
    ("cri-containerd-{id}.scope", TASK, {"annotations": CONTAINERD}, ("app", "web-2", "shop")),
    ("crio-{id}.scope", "run/containers/storage/overlay-containers/{id}/userdata/config.json",
     {"annotations": KUBERNETES}, ("app", "web-1", "shop")),
    ("libpod-{id}.scope", "lib/containers/storage/overlay-containers/containers.json",
     [{"id": "0" * 64, "names": ["other"]}, {"id": "{id}", "names": ["queue"]}], ("queue", "", "")),
    (f"user@{ALICE}.service/libpod-{{id}}.scope", ROOTLESS, [{"id": "{id}", "names": ["mine"]}], ("mine", "", "")),
    (f"user@{ALICE}.service/docker-{{id}}.scope", DOCKER, {"Name": "/of-root"}, UNNAMED),
    ("docker-{id}.scope", DOCKER, {"Name": 7, "Config": [], "annotations": "x"}, UNNAMED),
    ("docker-{id}.scope", DOCKER, os.mkfifo, UNNAMED),
]


@contextlib.contextmanager
def cgroup(path):
    path.mkdir(parents=True)
    try:
        yield path
    finally:
        while path != CGROUPS:
            path.rmdir()
            path = path.parent


@pytest.fixture
def host(start_daemon, programs, scratch):
    """A daemon that has the scratch folder's lib and run as /var/lib and /run."""
    if not (CGROUPS / "cgroup.procs").exists():
        pytest.skip("needs cgroup v2")
    for folder in ("lib", "run"):
        (scratch / folder).mkdir()
    daemon = start_daemon("--frequency", FREQUENCY, "--history", "no", prefix=[
        "unshare", "--mount", "sh", "-ec",
        'mount -n --bind "$0/lib" /var/lib; mount -n --bind "$0/run" /run; exec "$@"', scratch])

    def prepare(file, content):
        container = os.urandom(32).hex()
        path = scratch / file.format(id=container)
        path.parent.mkdir(parents=True, exist_ok=True)
        content(path) if callable(content) else path.write_text(json.dumps(content).replace("{id}", container))
        os.chown(path, ALICE if file == ROOTLESS else 0, 0)
        return container, path

    def run(place, container):
        with cgroup(CGROUPS / f"test-{container[:8]}.slice" / place.format(id=container)) as folder:
            script = 'echo $$ > "$0/cgroup.procs"; exec "$1" 0.03'
            return "--pid", run_to_end(["sh", "-ec", script, folder, programs("spin.c")]), "--process", "spin"

    return SimpleNamespace(daemon=daemon, prepare=prepare, run=run)


def container_names(daemon, selection):
    [row] = daemon.dump(*selection)["processes"]
    return row["container"], row["container_name"], row["pod"], row["namespace"]


def test_containers_have_the_names_in_their_runtimes_files(host):
    for place, file, content, expected in CONTAINERS:
        container, _ = host.prepare(file, content)
        selection = host.run(place, container)

        wait_until(lambda: container_names(host.daemon, selection) == (container, *expected), f"the names {expected}")
        assert (expected[0] or container) in host.daemon.run("report", "--sort", "container", *selection).stdout


@pytest.mark.matrix
def test_a_runtimes_file_that_does_not_open_costs_only_its_name(host):
    """Opening a file waits for its lease, which the kernel breaks only after 45 s."""
    container, path = host.prepare(DOCKER, {"Name": "/late"})
    with open(path, "r+") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        selection = host.run("docker-{id}.scope", container)

        assert container_names(host.daemon, selection) == (container, *UNNAMED)
        wait_until(lambda: "have not opened in time" in host.daemon.log.read_text(), "the lookup to be given up")
