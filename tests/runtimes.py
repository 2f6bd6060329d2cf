"""The languages' runtimes: Debian's, and the versions that ./dev matrix fetches. Run it to list the latter."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CHAINS = Path(__file__).resolve().parent / "programs/runtimes"
FETCHED = Path(os.environ.get("CPUPROF_PYTHON_CACHE", "/var/tmp/cpuprof-python"))

# By its program: a runtime's package in conda-forge, and the versions of that.
RUNTIMES = {
    "java": ("openjdk", ("8", "11", "17", "21", "23", "25")),
    "node": ("nodejs", ("18", "20", "22", "24", "25", "26")),
    "ruby": ("ruby", ("3.1", "3.2", "3.3", "3.4", "4.0")),
    "php": ("php", ("8.5",)),
    "perl": ("perl", ()),
}


def versions(program, *chosen):
    """Parameters for a test or a fixture, to give to find(): "debian" and the others, or only those chosen."""
    return [pytest.param(version, marks=() if version == "debian" else pytest.mark.matrix)
            for version in chosen or ("debian", *RUNTIMES[program][1])]


def find(program, version="debian", tool=None):
    """The path of a runtime's program, or of another that comes with it, such as javac."""
    if version == "debian":
        return Path(shutil.which(tool or program, path="/usr/bin:/usr/sbin") or pytest.skip(f"{program} is missing"))
    folder = FETCHED / f"{RUNTIMES[program][0]}-{version}"
    if not (folder / "bin" / program).exists():
        pytest.skip(f"{folder.name} has not been fetched: install micromamba, and run ./dev matrix runtimes")
    return folder / "bin" / (tool or program)


def chain(program, folder):
    """The command that runs tests/programs/runtimes/chain.* on Debian's version, from a folder that others can read."""
    if program == "java":
        javac = find("java", tool="javac")
        subprocess.run([javac, "-J-XX:TieredStopAtLevel=1", "-d", folder, CHAINS / "Chain.java"], check=True)
        return [find("java"), "-XX:-UsePerfData", "-cp", folder, "Chain"]
    suffix = {"node": "js", "ruby": "rb", "php": "php", "perl": "pl"}[program]
    return [find(program), shutil.copy(CHAINS / f"chain.{suffix}", folder)]


if __name__ == "__main__":
    for package, fetched in RUNTIMES.values():
        for number in fetched:
            print(package, number)
