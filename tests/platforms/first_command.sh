# shellcheck shell=bash
# Takes an account that has nothing from the wheel to a first result. Each thing that it lacks must get a message, and
# the message's remedy must work. job.sh sources this as root.

as_newcomer() { logged_in newcomer "$@"; }
first_run=(/home/newcomer/environment/bin/cofferdam run --probe-timeout 3m --start-timeout 5m)
answer=(-- /bin/sh -c 'echo 42')

# expect TEXT COMMAND...
expect() {
    local said
    said=$("${@:2}") || true
    echo "$said"
    [[ $said == *"$1"* ]] || { echo "expected: $1" && exit 1; }
}

# log_in_again_with CONTROLLERS: sets the cgroup controllers that systemd delegates to the account.
log_in_again_with() {
    mkdir -p /etc/systemd/system/user@1600.service.d
    printf '[Service]\nDelegate=\nDelegate=%s\n' "$1" >/etc/systemd/system/user@1600.service.d/delegate.conf
    systemctl daemon-reload
    systemctl restart user@1600.service
}

as_newcomer /home/newcomer/environment/bin/pip install --quiet --no-index --no-deps /share/*.whl

echo "-- Docker, without the group"
expect 'usermod -aG docker' as_newcomer "${first_run[@]}" "${answer[@]}"
expect 'usermod -aG docker' as_newcomer "${first_run[@]}" --engine docker-api "${answer[@]}"

echo "-- Podman, without the cpu controller"
log_in_again_with 'memory pids'
expect "'Delegate=cpu memory pids'" as_newcomer "${first_run[@]}" --docker podman "${answer[@]}"
log_in_again_with 'cpu memory pids'

echo "-- Podman, without subordinate ids"
expect '--add-subuids 200000-265535' as_newcomer "${first_run[@]}" --docker podman "${answer[@]}"
usermod --add-subuids 200000-265535 --add-subgids 200000-265535 newcomer
as_newcomer podman system migrate

echo "-- Podman, without the image"
expect 'cofferdam image build --docker podman' as_newcomer "${first_run[@]}" --docker podman "${answer[@]}"
# That build needs a network, which the machine lacks, so a small image stands in for its result.
as_newcomer bash -ec 'mkdir -p image/bin && cp /bin/busybox image/bin/sh
    tar -C image -c . | podman import --quiet - cofferdam-sandbox:latest'
expect 42 as_newcomer "${first_run[@]}" --docker podman "${answer[@]}"

echo "-- Docker, with the group"
usermod -aG docker newcomer
expect 42 as_newcomer "${first_run[@]}" "${answer[@]}"
