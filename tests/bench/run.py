"""run.py BUILD_DIR [NAME...]: runs the benchmarks that are named, or all but the two long ones, one after another."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
BENCHMARKS = sorted(path.stem for path in HERE.glob("*.py") if path.stem not in ("run", "measure"))


def main():
    build, *names = sys.argv[1:]
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"no benchmark {', '.join(sorted(unknown))}; there are: {', '.join(BENCHMARKS)}")

    failed = []
    for name in names or [name for name in BENCHMARKS if name not in ("soak", "warm")]:
        print(f"\n## {name}\n", flush=True)
        if subprocess.run([sys.executable, HERE / f"{name}.py", build]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
