#!/usr/bin/env bash
# Keeps a Docker engine for a test to maltreat, with its own folder, socket and namespaces. As root:
#
#   unshare --net --mount engine.sh FOLDER GROUP TEST_PID
#
# The engine starts each time that FOLDER/start appears. All ends when FOLDER/quit does, or the test is gone.
cd "$1" || exit

start() {
    # A killed engine's containerd dies with it, but passes for alive until it is reaped.
    rm -f start run/containerd/containerd.pid
    dockerd --config-file daemon.json --host "unix://$1/socket" --group "$2" --pidfile "$1/pid" \
        --data-root "$1/data" --exec-root "$1/run" --containerd-namespace "${1##*/}" --storage-driver vfs \
        --bridge none --iptables=false --shutdown-timeout 1 >>log 2>&1 &
    engine=$!
}

echo '{}' >daemon.json
until [[ -e quit || ! -e /proc/$3 ]]; do
    if [[ -e start ]]; then start "$@"; fi
    sleep 0.05
done
# Only an engine that runs can end its containers.
if [[ -z $(jobs -rp; jobs -sp) ]]; then start "$@" && sleep 5; fi
kill -CONT "$engine"
kill "$engine"
wait "$engine"
# A restarted engine does not know the shims of containers that were starting or ending when it was killed.
for shim in $(pgrep --full "^[^ ]*containerd-shim[^ ]* -namespace ${1##*/} "); do
    pkill -KILL --parent "$shim"
    kill -KILL "$shim"
done
umount --quiet --recursive data run/netns/*
rm -rf --one-file-system "$1"
