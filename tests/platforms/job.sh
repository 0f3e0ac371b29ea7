#!/usr/bin/env bash
# Runs the chosen rows. It runs as root in the machine, with its files in /share.
set -euo pipefail

# logged_in ACCOUNT COMMAND...: runs a command in a login session, as ssh would.
# shellcheck disable=SC2317 # It is called through an array.
logged_in() {
    systemd-run --quiet --wait --pipe --collect --expand-environment=no --property PAMName=login \
        --property 'WorkingDirectory=~' --uid "$1" -- "${@:2}" </dev/null 2>&1 | cat
}

cp --update=none /share/libraries/* /usr/lib/x86_64-linux-gnu
cp /share/cofferdam_tests /usr/local/bin
busybox unzip -p /share/*.whl '*/scripts/cofferdam' >/opt/cofferdam
# Under emulation, an engine takes longer to answer than the default allows.
cat >/usr/local/bin/cofferdam <<'END'
#!/bin/sh
command=$1 && shift
exec /opt/cofferdam "$command" --probe-timeout 3m --start-timeout 5m --stop-timeout 3m "$@"
END
chmod a+rx /opt/cofferdam /usr/local/bin/cofferdam
mkdir -p "$(</share/program-folder)"
ln -s /usr/local/bin/cofferdam "$(</share/program-folder)"

uname -sr
dpkg-query --show systemd apparmor docker.io containerd runc podman crun | xargs
echo "cgroups: $(stat --file-system --format %T /sys/fs/cgroup); AppArmor: $(</sys/module/apparmor/parameters/enabled)"

status=0
mapfile -t rows </share/chosen-rows
for row in "${rows[@]}"; do
    read -r _ _ account installation engine < <(grep "^$row " /share/rows)
    echo "== $row"
    if [[ $row == first-command ]]; then
        run_row=(bash -euo pipefail -c "$(declare -f logged_in); source /share/first_command.sh")
    elif [[ $row == oci-first-result ]]; then
        run_row=(bash -euo pipefail -c "$(declare -f logged_in); source /share/first_result.sh")
    else
        run_row=(logged_in "$account" bash /share/row.sh "$installation" "$engine")
    fi
    if "${run_row[@]}"; then echo "== $row: passed"; else echo "== $row: FAILED" && status=1; fi
done
exit $status
