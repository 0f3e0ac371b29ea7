# shellcheck shell=bash
# Builds and boots the virtual machines of scripts/test-platforms, which sources this after scripts/setup.sh.
#
# A machine is a folder with a disk, a kernel and an initrd. It runs under QEMU's software emulation, has no network
# device, and exchanges files through the subfolder "share".

machine_packages=(linux-image-amd64 initramfs-tools kmod udev systemd-sysv dbus dbus-user-session libpam-systemd login
    apparmor docker.io docker-cli podman crun runc passt rootlesskit slirp4netns uidmap iproute2 procps jq busybox-static
    mount passwd util-linux python3 python3-venv sudo)

# enter_root ROOT COMMAND...: runs a command of the machine's system on this kernel, which is many times faster than
# emulating it. A chroot would not do, because the kernel allows no user namespace in one.
enter_root() {
    # shellcheck disable=SC2016 # The inner shell expands these.
    env --ignore-environment PATH=/usr/sbin:/usr/bin HOME=/root unshare --mount --net --pid --fork --kill-child bash -ec '
        mount --bind "$1" "$1" && cd "$1"
        mount -t proc proc proc && mount -t tmpfs -o mode=755 run run && mount --rbind /sys sys && mount --rbind /dev dev
        pivot_root . mnt && umount --lazy /mnt
        exec "${@:2}"' bash "$@"
}

# build_machine FOLDER SUITE
build_machine() {
    local folder=$1 suite=$2 mirror
    # shellcheck disable=SC2016 # These are apt's variables.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sed -n 1p)
    [[ $mirror ]] || die "the machine is built from Debian's packages, and apt knows no Debian mirror"
    rm -rf --one-file-system "$folder"
    mkdir -p "$folder"
    # The index of Debian testing expires after a week, and a mirror may be older. Its signature is still checked.
    # shellcheck disable=SC2016 # The hook's shell expands these.
    mmdebstrap --quiet --variant=apt --include="${machine_packages[*]}" --aptopt='Acquire::Check-Valid-Until "false"' \
        --dpkgopt='path-exclude=/usr/share/'{doc,man,locale}'/*' \
        --dpkgopt='path-exclude=/usr/lib/modules/*/kernel/'{sound,drivers/{gpu,media,net/{ethernet,wireless}}}'/*' \
        --essential-hook='mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"' \
        --essential-hook='echo MODULES=list >"$1/etc/initramfs-tools/conf.d/small"' \
        --essential-hook='printf "%s\n" virtio_pci virtio_blk ext4 crc32c >"$1/usr/share/initramfs-tools/modules.d/disk"' \
        "$suite" "$folder/root" "deb $mirror $suite main"
    docker save --output "$folder/root/opt/image.tar" cofferdam-sandbox:latest
    chmod a+r "$folder/root/opt/image.tar"
    # shellcheck disable=SC2154 # scripts/setup.sh sets root.
    cp "$root/build/release/bin/static/cofferdam" "$folder/root/opt/importer"
    enter_root "$folder/root" bash -s <"$root/tests/platforms/prepare.sh"
    cp "$folder"/root/boot/vmlinuz-* "$folder/kernel"
    cp "$folder"/root/boot/initrd.img-* "$folder/initrd"
    mkfs.ext4 -q -d "$folder/root" "$folder/disk.new" 16G
    rm -rf --one-file-system "$folder/root"
    mv "$folder/disk.new" "$folder/disk"
}

# boot_machine FOLDER: runs FOLDER/share/job as root, prints its output, and returns its exit code. The disk is left
# as it was.
boot_machine() {
    local folder=$1 share=$1/share emulator
    rm -f "$share/status"
    : >"$share/log"
    chmod -R a+rX "$share"
    timeout 6h qemu-system-x86_64 -accel tcg,thread=multi,tb-size=1024 -cpu Nehalem -smp 2 -m 4G \
        -nodefaults -nic none -display none -no-reboot -serial "file:$folder/console" -device virtio-rng-pci \
        -kernel "$folder/kernel" -initrd "$folder/initrd" \
        -append "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off nowatchdog no_timer_check fsck.mode=skip \
            norandmaps init_on_alloc=0" \
        -drive "file=$folder/disk,format=raw,if=virtio,snapshot=on" \
        -virtfs "local,path=$share,mount_tag=share,security_model=none" </dev/null &
    emulator=$!
    # shellcheck disable=SC2064 # The id is meant to be expanded now.
    trap "kill $emulator 2>/dev/null" EXIT
    tail --pid "$emulator" --lines +1 --follow "$share/log"
    trap - EXIT
    [[ -s $share/status ]] || die "the machine did not finish its job; see $folder/console"
    return "$(<"$share/status")"
}
