"""local_fleet.py BUILD_DIR: for ./dev fleet. Runs a ClickHouse, a daemon and a push until it is interrupted."""

import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from clickhouse import ClickHouse
from harness import Binaries, Daemon


def main():
    build = Path(sys.argv[1]).resolve()
    binaries = Binaries(daemon=build / "daemon/cpuprofd", client=build / "client/cpuprof")
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: sys.exit())

    with tempfile.TemporaryDirectory(prefix="cpuprof-") as folder, ClickHouse(Path(folder) / "clickhouse") as store, \
            Daemon(binaries, folder) as daemon:
        arguments = "push", "--clickhouse", store.url, "--label", "region=here"
        daemon.run(*arguments, "--once")
        with subprocess.Popen([binaries.client, "--socket", daemon.socket, *arguments]) as push:
            try:
                print(f"This machine pushes to ClickHouse at {store.url}, which every user here can read.\n"
                      f"In another terminal, try:\n\n"
                      f"    {binaries.client} --fleet {store.url} report --sort host,process\n\n"
                      "Ctrl-C ends it all, and removes the data.", flush=True)
                push.wait()
            finally:
                push.terminate()


if __name__ == "__main__":
    main()
