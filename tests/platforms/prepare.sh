#!/usr/bin/env bash
# Turns a new Debian system into a machine for scripts/test-platforms. It runs inside that system, before its first boot.
set -euo pipefail

echo platform >/etc/hostname
echo '127.0.0.1 localhost platform' >/etc/hosts
: >/etc/resolv.conf
mkdir /share
echo 'share /share 9p trans=virtio,msize=524288 0 0' >/etc/fstab

# The id of "rootless" is as large as those of LDAP accounts, and so is outside its own range of subordinate ids.
add_user() { useradd --create-home --shell /bin/bash --key SUB_UID_COUNT=0 --key SUB_GID_COUNT=0 --key UID_MAX=9999999 "$@"; }
add_user --uid 1000 --groups docker user1000
add_user --uid 1234 --groups docker user1234
add_user --uid 1600 newcomer
add_user --uid 1700 stranger
add_user --uid 1500000 rootless
for account in newcomer stranger; do
    setpriv --reuid $account --regid $account --init-groups --reset-env python3 -m venv /home/$account/environment
done
usermod --add-subuids 100000-165535 --add-subgids 100000-165535 rootless

# Emulation is too slow for systemd's time limits.
mkdir -p /etc/systemd/{system,user,logind}.conf.d
printf '[Manager]\nDefaultTimeoutStartSec=20min\nDefaultDeviceTimeoutSec=20min\n' |
    tee /etc/systemd/{system,user}.conf.d/slow.conf >/dev/null
printf '[Login]\nUserStopDelaySec=infinity\n' >/etc/systemd/logind.conf.d/slow.conf

cat >/etc/systemd/system/job.service <<'END'
[Unit]
RequiresMountsFor=/share
After=systemd-logind.service systemd-user-sessions.service apparmor.service docker.socket
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
User=root
ExecStart=bash -c 'bash /share/job >/share/log 2>&1; echo $$? >/share/status'
TimeoutStartSec=infinity
[Install]
WantedBy=multi-user.target
END
systemctl --quiet enable job.service
# The job starts the engines that it needs.
systemctl --quiet disable docker.service containerd.service
systemctl --quiet mask {apt-daily,apt-daily-upgrade,dpkg-db-backup,fstrim,e2scrub_all,podman-auto-update}.timer \
    {getty@,serial-getty@,getty-static,e2scrub_reap,podman-auto-update,podman-restart,podman-clean-transient}.service

cat >/etc/systemd/user/docker.service <<'END'
[Service]
Type=notify
NotifyAccess=all
Delegate=yes
Environment=PATH=/usr/sbin:/usr/bin
ExecStart=/usr/share/docker.io/contrib/dockerd-rootless.sh
END

# load_into_docker SOCKET COMMAND...: starts a Docker engine with the command, and gives it the image.
load_into_docker() {
    "${@:2}" --host "unix://$1" --bridge none --iptables=false --ip6tables=false &>/tmp/dockerd.log &
    until docker --host "unix://$1" ps &>/dev/null; do
        if ! kill -0 $! || ((SECONDS > 1200)); then cat /tmp/dockerd.log && exit 1; fi
        sleep 0.2
    done
    docker --host "unix://$1" load --quiet --input /opt/image.tar
    kill $!
    wait $! || true
}
runtime=/run/user/1500000
install -d --owner rootless --mode 700 $runtime
as_rootless=(setpriv --reuid rootless --regid rootless --init-groups --reset-env env --chdir=/ "PATH=$PATH"
    "XDG_RUNTIME_DIR=$runtime")
# This comes first, because it would find root's /run/docker closed.
load_into_docker $runtime/docker.sock "${as_rootless[@]}" rootlesskit --copy-up=/run --copy-up=/etc dockerd
load_into_docker /run/docker.sock dockerd
podman --log-level error load --quiet --input /opt/image.tar
"${as_rootless[@]}" podman --log-level error load --quiet --input /opt/image.tar
/opt/importer image import --engine oci --archive /opt/image.tar
"${as_rootless[@]}" /opt/importer image import --engine oci --archive /opt/image.tar
rm /opt/importer
