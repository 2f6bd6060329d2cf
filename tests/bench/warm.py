"""warm.py BUILD_DIR [MINUTES]: what large programs that come and go cost a daemon that has been running for long."""

import sys
import time

from measure import MIXED, Bench, cpu_seconds, memory_mib, running

STEP_MINUTES = 2


def main():
    bench, minutes = Bench(), int(sys.argv[2]) if len(sys.argv) > 2 else 22
    print("minute  of a core  resident  peak")
    with running(*MIXED), bench.daemon() as daemon:
        for minute in range(STEP_MINUTES, minutes + 1, STEP_MINUTES):
            before = cpu_seconds(daemon)
            time.sleep(60 * STEP_MINUTES)
            print(f"{minute:6} {(cpu_seconds(daemon) - before) / (60 * STEP_MINUTES):10.2%} "
                  f"{memory_mib(daemon, 'VmRSS'):5.0f} MiB {memory_mib(daemon):5.0f}", flush=True)


if __name__ == "__main__":
    main()
