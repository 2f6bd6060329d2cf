"""The completion scripts, in real shells on a terminal."""

import os
import pty
import select
import termios

import pytest

from harness import ROOT, wait_until

SCRIPTS = ROOT / "data/completions"
TAB, HOME, END = "\t", "\x01", "\x05"
SHELLS = {
    "bash": (["bash", "--norc", "-i"], f"source '{SCRIPTS}/cpuprof.bash'"),
    "zsh": (["zsh", "-f", "-i"], "bindkey -e; fpath+=($HOME/zsh); autoload compinit; compinit -u -D"),
    "fish": (["fish", "--no-config", "-i"], f"source '{SCRIPTS}/cpuprof.fish'; source '{SCRIPTS}/cpuprofd.fish'"),
}
LINES = {
    "cpuprof doc": "cpuprof doctor",
    "cpuprof --timeout 3 dump --fold": "cpuprof --timeout 3 dump --folded",
    "cpuprof dump -i sav": "cpuprof dump -i saved.cpuprof",
    "cpuprof dump --user nobod": "cpuprof dump --user nobody",
    "cpuprof report --sort=pid,srcl": "cpuprof report --sort=pid,srcline",
    "cpuprofd --freq": "cpuprofd --frequency",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(shell, binaries, tmp_path, spawn):
    argv, setup = SHELLS[shell]
    (tmp_path / "saved.cpuprof").touch()
    (tmp_path / "zsh").mkdir()
    (tmp_path / "zsh/_cpuprof").symlink_to(SCRIPTS / "cpuprof.zsh")
    environment = {"PATH": f"{binaries.client.parent}:/usr/bin:/bin", "HOME": tmp_path, "TERM": "xterm"}

    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 200))
    spawn(["setsid", "--ctty", *argv], stdin=terminal, stdout=terminal, stderr=terminal, cwd=tmp_path, env=environment)
    os.close(terminal)

    def type_and_read(keys, name):
        """Ends the line so that it prints into a file, and returns what it printed."""
        def printed():
            while select.select([keyboard], [], [], 0)[0]:
                os.read(keyboard, 65536)
            return (tmp_path / name).exists() and (tmp_path / name).read_text().strip()

        os.write(keyboard, f"{keys} >{name}\n".encode())
        return wait_until(printed, f"{shell} to run {keys!r}")

    type_and_read(f"{setup}; echo ready", "ready")
    for number, (typed, completed) in enumerate(LINES.items()):
        assert type_and_read(f"{typed}{TAB}{HOME}echo {END}", f"line-{number}").rstrip(",=") == completed
    os.close(keyboard)
