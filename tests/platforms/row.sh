#!/usr/bin/env bash
# Tests one engine as the present account. It runs in the machine, in a login session.
#
# usage: row.sh INSTALLATION ENGINE
set -euo pipefail

# The second needs a mounted workspace.
left_out='random mixes*,a fork whose workspace does not fit*'
case $1 in
    docker | oci) ;;
    oci-runc)
        # The engine takes runc where it finds no crun.
        mv /usr/bin/crun /opt
        trap 'mv /opt/crun /usr/bin' EXIT
        ;;
    podman)
        # The tests also call the client themselves, by Docker's name.
        client=$(mktemp -d)
        ln -s /usr/bin/podman "$client/docker"
        PATH=$client:$PATH
        ;;
    podman-socket)
        systemctl --user start podman.socket
        export DOCKER_HOST=unix://$XDG_RUNTIME_DIR/podman/podman.sock
        # Saving a root needs Podman's own client.
        left_out+=',a fork has the files and settings*'
        ;;
    rootless-docker)
        systemctl --user start docker.service
        export DOCKER_HOST=unix://$XDG_RUNTIME_DIR/docker.sock
        ;;
esac
export COFFERDAM_TEST_ENGINE=$2

status=0
cofferdam doctor --engine "$2" || status=1
python3 /share/run_cases.py /share/cases.jsonl cofferdam batch --engine "$2" || status=1
printf -- '--source-file=*tests/%s.cpp\n' clean/leaks engine/hardening guest/reset sandbox/forks |
    xargs -n 1 -P 2 cofferdam_tests --no-intro --test-case-exclude="$left_out" || status=1
exit $status
