#!/bin/bash
# Runs as root inside the guest, and answers machine.py over a virtio serial port, one request at a time:
#
#   request: "USER SECONDS COMMAND_BYTES STDIN_BYTES\n" COMMAND STDIN
#   reply:   "STATUS STDOUT_BYTES STDERR_BYTES\n" STDOUT STDERR
set -eu

modprobe -a virtio_pci virtio_console
until compgen -G '/dev/vport*' >/dev/null; do sleep 0.05; done
ports=(/dev/vport*)
exec 3<>"${ports[0]}"

mkdir -m 700 /run/agent
cd /run/agent
echo ready >&3

while read -r -u 3 user seconds command_bytes stdin_bytes; do
    command=$(head -c "$command_bytes" <&3)
    head -c "$stdin_bytes" <&3 >stdin

    # Files, not pipes: a command may leave a child behind that keeps them open, or goes on writing.
    status=0
    timeout --kill-after=2 "$seconds" setpriv --reuid="$user" --regid="$user" --init-groups --reset-env \
        bash -c "cd; $command" <stdin >stdout 2>stderr 3>&- || status=$?

    { read -r stdout_bytes && read -r stderr_bytes; } < <(stat -c %s stdout stderr)
    {
        echo "$status $stdout_bytes $stderr_bytes"
        head -c "$stdout_bytes" stdout
        head -c "$stderr_bytes" stderr
    } >&3
    rm stdin stdout stderr
done
