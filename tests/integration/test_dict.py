"""cpuprof dict, and the user's own dictionary as editors save it."""

import json
import os
import signal
import subprocess

import pytest

from harness import ROOT

SHIPPED = json.loads((ROOT / "data/descriptions.json").read_text())
MINE = '{\n  "vfs_read": {"description": "Mine, café.", "category": "Network"},\n  "my_driver_poll": "Polls it."\n}\n'


@pytest.fixture
def mine(scratch):
    return scratch / "config/cpuprof/descriptions.json"


@pytest.fixture
def env(scratch):
    return {**os.environ, "XDG_CONFIG_HOME": str(scratch / "config"), "CPUPROF_DICTIONARY": ""}


def save(path, content):
    path.parent.mkdir(parents=True)
    path.write_bytes(content)


@pytest.mark.parametrize("symbol, entry", [
    ("__schedule", "__schedule"), ("__schedule.cold", "__schedule"), ("vfs_read.isra.0.cold", "vfs_read"),
    ("__pfx_vfs_read", "vfs_read"), ("sys_close", "__x64_sys_close"), ("__arm64_sys_close", "__x64_sys_close"),
    ("__do_sys_close.constprop.0", "__x64_sys_close"), ("__ia32_compat_sys_close", "__x64_sys_close")])
def test_show(binaries, env, symbol, entry):
    text = binaries.run("dict", "show", symbol, env=env).stdout
    assert SHIPPED[entry]["description"] in text and f"[{SHIPPED[entry]['category']}]" in text


def test_a_function_without_an_entry(binaries, env):
    result = binaries.run("dict", "show", "tcp_never_written", env=env, status=1)
    assert "no entry" in result.stderr and "network" in result.stderr and not result.stdout


@pytest.mark.parametrize("symbol", ["vmgenid_poll", "uart8250_tx_dma", "select_idle_core9", "page_pool_skb_frag9"])
def test_no_category_is_guessed_from_a_later_or_doubtful_word(binaries, env, symbol):
    assert "category" not in binaries.run("dict", "show", symbol, env=env, status=1).stderr


@pytest.mark.parametrize("key", ["VFS_READ", "vfs-read", "\u00a0Vfs read", "vfs_read()", "vfs_read+0x9d/0x190 [ext4]"])
def test_a_key_as_people_write_it(binaries, env, mine, key):
    save(mine, json.dumps({key: "Mine."}).encode())
    assert "Mine." in binaries.run("dict", "show", "vfs_read", env=env).stdout


def test_search(binaries, env):
    text = binaries.run("dict", "search", "PAGE", "fault", env=env).stdout
    names = [line.split()[0] for line in text.splitlines()[::2]]
    assert "asm_exc_page_fault" in names and "__schedule" not in names
    assert not binaries.run("dict", "search", "xyzzy", env=env, status=1).stdout


@pytest.mark.parametrize("words", [[], ["show"], ["search"], ["define", "x"], ["collect", "now"]])
def test_wrong_usage(binaries, env, words):
    assert len(binaries.run("dict", *words, env=env, status=2).stderr.splitlines()) == 1


@pytest.mark.parametrize("content", [
    MINE.encode(), MINE.replace("\n", "\r\n").encode("utf-8-sig"), MINE.encode("utf-16"), MINE.encode("cp1252"),
    MINE.replace('it."', 'it.", // the last one').encode()], ids=["plain", "bom-crlf", "utf-16", "cp1252", "comment"])
def test_the_users_file_is_laid_over(binaries, env, mine, content):
    save(mine, content)
    result = binaries.run("dict", "show", "vfs_read", "my_driver_poll", "__schedule", env=env, encoding="utf-8")
    assert "vfs_read [network, yours]\n    Mine, café.\n" in result.stdout and "Polls it." in result.stdout
    assert SHIPPED["__schedule"]["description"] in result.stdout and not result.stderr
    assert binaries.run("dict", "path", env=env).stdout == f"{mine}\n"


def test_a_dictionary_of_format_version_1_opens_whole(binaries, env, mine):
    save(mine, (ROOT / "tests/data/dictionary-version-1.json").read_bytes())
    result = binaries.run("dict", "show", "my_driver_poll", "vfs_read", "my_driver_probe", env=env)
    assert "my_driver_poll [network, yours]\n    Empties the card's receive ring.\n" in result.stdout
    assert "vfs_read [filesystem, yours]\n    A bare string replaces" in result.stdout
    assert "no description yet" in result.stdout and not result.stderr


@pytest.mark.parametrize("text, line", [(MINE.replace("},", "}"), 3), (MINE.replace('"Polls it."', "7"), 3),
                                        (MINE[:-3], 3), ("\n[]", 2), (MINE + "}", 5)])
def test_a_syntax_error_names_its_line(binaries, env, mine, text, line):
    save(mine, text.replace("\n", "\r\n").encode())
    result = binaries.run("dict", "show", "vfs_read", env=env)
    assert f"line {line} of {mine}" in result.stderr and SHIPPED["vfs_read"]["description"] in result.stdout
    assert f"line {line} " in binaries.run("--socket", "/nonexistent", "dict", "collect", env=env, status=1).stderr


def test_an_unknown_category_is_reported(binaries, env, mine):
    save(mine, MINE.replace("Network", "netwrok").encode())
    result = binaries.run("dict", "show", "vfs_read", env=env)
    assert '"netwrok" is no category' in result.stderr and "line 2 " in result.stderr and "Mine" in result.stdout


def test_a_description_stays_text(binaries, env, mine):
    save(mine, b'{"f": "\\u001b[2J"}')
    assert "\\x1b[2J" in binaries.run("dict", "show", "f", env=env).stdout


@pytest.fixture
def obscure_work(spawn):
    """Keeps the kernel in functions that are too rare for the shipped dictionary."""
    spawn(["sh", "-c", "while :; do cat /proc/zoneinfo /proc/timer_list /proc/slabinfo /proc/self/limits; done"],
          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def test_collect_adds_and_touches_nothing(daemon, env, mine, obscure_work):
    before = MINE.replace("\n", "\r\n").encode("utf-8-sig")
    save(mine, before)
    assert "100%" in daemon.run("dict", "collect", "--duration", "1s", env=env).stderr

    after = mine.read_bytes()
    added = list(json.loads(after).items())[2:]
    assert after.startswith(before[:-5]) and after.endswith(b"\r\n}\r\n") and after.count(b"\n") == after.count(b"\r\n")
    assert added and all(name not in SHIPPED and entry["description"] == "" for name, entry in added)
    assert "no description yet" in daemon.run("dict", "show", added[0][0], env=env).stdout


def test_ctrl_c_keeps_what_was_collected(daemon, env, mine, obscure_work, spawn):
    collector = spawn([daemon.binaries.client, "--socket", daemon.socket, "dict", "collect", "--duration", "10s"],
                      env=env, stderr=subprocess.PIPE, text=True)
    assert "%" in collector.stderr.readline()
    collector.send_signal(signal.SIGINT)
    assert "100%" not in collector.stderr.read() and collector.wait() == 0 and json.loads(mine.read_text())
