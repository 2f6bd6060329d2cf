"""`dump --metrics`, as Prometheus reads it."""

import json
import re
import socket
import subprocess
import urllib.parse
import urllib.request

import pytest
from pytest import approx

from harness import PATIENCE_SECONDS, run_to_end, wait_until
from synthetic import SECOND, Synthetic, shop

SERIES = re.compile(r'cpuprof_(\w+)(?:\{((?:\w+="(?:[^"\\]|\\["\\])*",?)+)\})? (\S+)')
AWKWARD = 'a"b\\c\nd}é.service'


def parse(text):
    """{metric: {labels as they are written: value}}"""
    metrics = {}
    for line in text.splitlines():
        if not line.startswith("#"):
            name, labels, value = SERIES.fullmatch(line).groups("")
            assert labels not in metrics.setdefault(name, {}) and f"# TYPE cpuprof_{name} gauge\n" in text
            metrics[name][labels] = float(value)
    return metrics


def crowd():
    """Far more units and functions than there may be series, and names that differ only where they are cut."""
    profile = Synthetic(lost_buffer=2).add(500, ["main", "secret"], unit=AWKWARD)
    for i in range(300):
        profile.add(1, ["main", f"function_{i}"], ["vfs_read"] * (i % 2), pid=1000 + i, unit=f"u{i}.service")
    for i in range(2):
        profile.add(100, ["main"], pid=2000 + i, unit="é" * 300 + str(i))
    for i in range(60):
        profile.total(0, pid=1000 + i, unit=f"u{i}.service", cgroup=f"/u{i}", throttled_ns=SECOND)
    return profile.total(0, unit="web.service", cgroup="/web", throttled_ns=4 * SECOND)


def test_figures(binaries, scratch):
    binaries.run("dump", "-i", shop().save(scratch / "shop"), "-o", scratch / "shop.prom")
    found = parse((scratch / "shop.prom").read_text())
    assert found["cpu_cores"] == approx({'unit="[none]"': 0.7, 'unit="postgresql.service"': 0.3})
    assert found["kernel_cpu_cores"] == approx({'unit="[none]"': 0.05})
    assert [found[name][""] for name in ("up", "samples", "incomplete_samples", "range_covered_seconds")] == \
        [1, 1000, 100, 10]
    assert "oom_kills" not in found, "the file does not know of kills, which is not the same as none"


def test_series_are_bounded_and_functions_only_on_request(binaries, scratch):
    dump = ["dump", "--metrics", "-i", crowd().save(scratch / "crowd")]
    text = binaries.run(*dump).stdout
    found = parse(text)
    assert "secret" not in text and "function" not in text
    assert len(found["cpu_cores"]) == len(found["kernel_cpu_cores"]) == 51
    assert sum(found["cpu_cores"].values()) == approx(1)
    assert found["cpu_cores"][r'unit="a\"b\\c\\x0ad}é.service"'] == approx(0.5)
    assert found["throttled_ratio"].pop('cgroup="/web",unit="web.service"') == approx(0.4)
    assert list(found["throttled_ratio"].values()) == approx([0.1] * 50)
    assert found["lost_samples"]['cause="buffer"'] == 20 and found["warning"] == {'code="lost"': 1}

    functions = parse(binaries.run(*dump, "--functions", 3).stdout)["function_cpu_cores"]
    assert len(functions) == 4 and functions['function="secret",module="app"'] == approx(0.5)
    assert sum(functions.values()) == approx(1)


def test_the_file_says_when_the_daemon_is_gone(start_daemon, spawn, scratch):
    daemon, file = start_daemon("--history", "no"), scratch / "cpuprof.prom"
    spawn([daemon.binaries.client, "--socket", daemon.socket, "--timeout", 60, "dump", "--watch", "--delay", 0.1,
           "-o", file])
    wait_until(lambda: file.exists() and parse(file.read_text()).get("samples"), "figures")
    daemon.stop()
    wait_until(lambda: parse(file.read_text()) == {"up": {"": 0}}, "the old figures to go")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.matrix
def test_promtool_finds_no_fault(binaries, scratch):
    text = binaries.run("dump", "--metrics", "--functions", 20, "-i", crowd().save(scratch / "crowd")).stdout
    result = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.matrix
def test_prometheus_scrapes_it_through_node_exporter(start_daemon, programs, spawn, scratch):
    daemon, exporter, server = start_daemon("--history", "no", "--window", "10m"), free_port(), free_port()
    run_to_end([programs("spin.c"), 0.5])
    spawn([daemon.binaries.client, "--socket", daemon.socket, "--timeout", 60, "dump", "--metrics", "--watch",
           "--functions", 5, "-o", scratch / "cpuprof.prom"])
    spawn(["prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{exporter}", "--collector.disable-defaults",
           "--collector.textfile", f"--collector.textfile.directory={scratch}"])
    (scratch / "config").write_text(json.dumps({"scrape_configs": [
        {"job_name": "node", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{exporter}"]}]}]}))
    spawn(["prometheus", f"--web.listen-address=127.0.0.1:{server}", f"--config.file={scratch}/config",
           f"--storage.tsdb.path={scratch}/data"])

    def query(expression):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    f"http://127.0.0.1:{server}/api/v1/query?{urllib.parse.urlencode({'query': expression})}",
                    timeout=PATIENCE_SECONDS) as reply:
                return [float(row["value"][1]) for row in json.load(reply)["data"]["result"]]
        except OSError:
            return []

    [seconds] = wait_until(lambda: query('cpuprof_function_cpu_cores{function="spin_inner"} * on() '
                                         "cpuprof_range_covered_seconds"), "a scrape")
    [samples] = [row["self"] for row in daemon.dump()["symbols"] if row["symbol"] == "spin_inner"]
    assert seconds == approx(samples / 99, rel=0.001)
    assert query("node_textfile_scrape_error") == [0] and query("cpuprof_up") == [1]
