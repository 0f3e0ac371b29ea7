#!/usr/bin/env bash
# Builds the sandbox image. The program embeds this script and runs it for `cofferdam image build`.
#
# usage: build.sh DOCKER TAG BASE DOCKERFILE_TEXT
# An empty BASE means the Dockerfile's default, or a base made from this system's packages if no registry has it.
# The last line of a failure is the error that the library reports.
set -euo pipefail
docker=$1 tag=$2 base=$3 dockerfile=${4%$'\n'}
recipe=$(sha256sum <<<"$dockerfile" | cut -c1-64)
packages="$(sed -n "s/^ *packages='\(.*\)'.*/\1/p" <<<"$dockerfile") apt nodejs npm passwd"
# The name depends on the packages, so that a base which lacks some is not taken for one that has them all.
local_base=cofferdam-base:bootstrap-$(sha256sum <<<"$packages" | cut -c1-8)
released_base=cofferdam-base:bootstrap

say() { printf 'cofferdam: %s\n' "$*" >&2; }
present() { "$docker" image inspect -- "$1" >/dev/null 2>&1; }
obtain() { present "$1" || "$docker" pull -- "$1" >&2; }
inspect() { "$docker" image inspect --format "$2" -- "$1" 2>/dev/null || true; }

# Succeeds unless the tag names an image that this script did not build.
may_take_tag() {
    local id label steps
    id=$(inspect "$tag" '{{.Id}}')
    [[ -z $id || $tag =~ ^cofferdam-sandbox(:latest)?$ ]] && return
    # Images that are built on ours inherit the label, but the name in it does not lead to them.
    label=$(inspect "$tag" '{{index .Config.Labels "cofferdam.build"}}')
    [[ -n $label && $(inspect "${label#* }" '{{.Id}}') == "$id" ]] && return
    # Version 0.1 set no label. Its images end with these steps.
    mapfile -t steps < <("$docker" history --no-trunc --format '{{.CreatedBy}}' -- "$tag")
    [[ ${steps[0]-} == *'CMD ["bash"]'* && ${steps[5]-} == *"packages='bash bc ca-certificates curl gawk git "* ]]
}

require_apt() {
    local status=0
    # shellcheck disable=SC2016 # The container's shell expands $PATH.
    "$docker" run --rm --pull=never --network=none --user=0 --entrypoint=/bin/sh -- "$base" \
        -c 'PATH=$PATH:/usr/bin; command -v apt-get || exit 127' >/dev/null 2>&1 </dev/null || status=$?
    if ((status == 127)); then
        say "the base '$base' lacks apt-get or /bin/sh; it needs no build, since --image takes any image unchanged"
        exit 1
    fi
}

# Debian's npm depends on webpack and on Node's C headers, and through them on 200 packages that it does not load.
# This package stands in for those two. Either can still be installed by name.
make_npm_stand_in() {
    install -d -m 755 "$work/stand-in/DEBIAN"
    printf '%s\n' 'Package: cofferdam-npm-stand-in' 'Version: 1' 'Architecture: all' 'Maintainer: Cofferdam' \
        'Provides: libnode-dev (= 999), webpack (= 999)' 'Description: stands in for what npm does not load' \
        >"$work/stand-in/DEBIAN/control"
    dpkg-deb --root-owner-group --build "$work/stand-in" "$work/stand-in.deb" >/dev/null
}

# Succeeds if /dev/shm can run programs, and has 4 GiB free for a bootstrap that takes under 1 GiB.
memory_has_room() {
    local options free
    read -r options free < <(findmnt --noheadings --bytes --output OPTIONS,AVAIL /dev/shm 2>/dev/null | tail -n 1) &&
        [[ -w /dev/shm && $options != *noexec* ]] && ((free >= 4 << 30))
}

bootstrap() {
    if ! command -v mmdebstrap >/dev/null; then
        say "that needs mmdebstrap: run 'sudo apt-get install mmdebstrap', or name a local image with --base"
        return 1
    fi
    local suite file sources=()
    suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # The distribution's own sources, without third-party ones.
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/{debian,ubuntu}.sources; do
        if grep -qsE '^(deb |Types:)' "$file"; then sources+=("$file"); fi
    done
    # On a disk, a bootstrap spends much of its time waiting for small files.
    if [[ -z ${TMPDIR-} ]] && memory_has_room; then local -x TMPDIR=/dev/shm; fi
    work=$(mktemp -d) || return
    trap 'rm -rf "$work"' EXIT
    # shellcheck disable=SC2016 # mmdebstrap gives a hook the new root as $1.
    make_npm_stand_in &&
        mmdebstrap --variant=essential --include="$packages" --dpkgopt=force-unsafe-io \
            --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' --dpkgopt='path-include=/usr/share/man/man[1-9]' \
            --essential-hook="upload ${work@Q}/stand-in.deb /stand-in.deb" \
            --essential-hook='chroot "$1" dpkg --install /stand-in.deb && rm "$1/stand-in.deb"' \
            "$suite" "$work/base.tar" "${sources[@]}" >&2 &&
        "$docker" import "$work/base.tar" "$local_base" >&2
}

if ! may_take_tag; then
    say "'$tag' names an image that 'image build' did not make; choose another name, or remove that image first"
    exit 1
fi
if [[ -n $base ]]; then
    obtain "$base" || { say "the base image '$base' is not on this engine and could not be pulled"; exit 1; }
    require_apt
else
    base=$(sed -n 's/^ARG BASE=//p' <<<"$dockerfile")
    if ! obtain "$base"; then
        say "no registry answered for $base; using $local_base, bootstrapped from this system's packages"
        base=$local_base
        if ! present "$base" && ! bootstrap; then
            present "$released_base" || exit 1
            say "using the older $released_base, without pip, npm and time zones; run 'cofferdam image build' again to add them"
            base=$released_base
            # shellcheck disable=SC2001 # The pattern needs a group.
            dockerfile=$(sed "s/^\( *packages=\)'.*'/\1bash/" <<<"$dockerfile")
        fi
    fi
fi
# scripts/setup.sh reads the recipe from the label.
"$docker" build --force-rm --build-arg "BASE=$base" --label "cofferdam.build=$recipe $tag" --tag "$tag" - <<<"$dockerfile" >&2
