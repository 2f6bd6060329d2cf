#!/bin/sh
# The Python of a pytest worker, in a PID namespace of its own. A daemon copies no stack and reads no file of a process
# beyond its namespace, so one worker's programs cannot crowd out another's samples. The shell is there to reap orphans.
exec unshare --pid --kill-child --mount-proc bash -c '/usr/bin/python3 "$@"; exit' worker "$@"
