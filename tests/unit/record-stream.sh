#!/bin/bash
# Prints a new tests/data/records.txt, for test-order.c. perf records a few short programs, and names each sample's
# program and file by its own bookkeeping. Run it as root.
set -euo pipefail
data=$(mktemp)
trap 'rm -f "$data" "$data.old"' EXIT
# shellcheck disable=SC2016
work='for i in 1 2; do (exec taskset -c 1 sort /dev/null) & taskset -c 0 env cat /dev/null; (i=0; while [ $((i += 1)) -lt 300 ]; do :; done); wait; done'

export data work
echo "# SECONDS CPU PID, and: fork PARENT | comm NAME | mmap START SIZE PATH | exec | exit | sample PROGRAM ADDRESS PATH"
# shellcheck disable=SC2016
unshare --mount --pid --fork --mount-proc sh -c 'mount -t tracefs none /sys/kernel/tracing &&
    perf record --quiet -o "$data" --sample-cpu -e cpu-clock/period=30000/u -e sched:sched_process_exec -- dash -c "$work" &&
    perf script -i "$data" --ns --show-task-events --show-mmap-events -F comm,pid,cpu,time,event,ip,dso' |
    sed -nE 's/^ *([^ ]+) +([0-9]+) \[0*([0-9]+)\] +([0-9.]+): +/\4 \3 \2 \1 /; /^0\./d
        s/^(.* )[0-9]+ [^ ]+ PERF_RECORD_FORK\(([0-9]+):.*\(([0-9]+):.*/\1\2 fork \3/p
        s/ [^ ]+ PERF_RECORD_COMM exec: (.*):.*/ comm \1/p
        s/ [^ ]+ PERF_RECORD_MMAP2 .*\[0x([0-9a-f]+)\(0x([0-9a-f]+)\).* r-xp (.*)/ mmap \1 \2 \3/p
        s/ [^ ]+ sched:sched_process_exec:.*/ exec/p
        s/ [^ ]+ PERF_RECORD_EXIT.*/ exit/p
        s/ ([^ ]+) cpu-clock[^ ]* +([0-9a-f]+) \((.*)\)/ sample \1 \2 \3/p'
