#!/usr/bin/env bash
# Builds the sandbox image. The program embeds this script and runs it for `cofferdam image build`.
#
# usage: build.sh DOCKER TAG BASE DOCKERFILE_TEXT
# An empty BASE means the Dockerfile's default, or a base made from this system's packages if no registry has it.
set -euo pipefail
docker=$1 tag=$2 base=$3 dockerfile=$4
local_base=cofferdam-base:bootstrap

say() { printf 'cofferdam: %s\n' "$*" >&2; }
present() { "$docker" image inspect -- "$1" >/dev/null 2>&1; }
obtain() { present "$1" || "$docker" pull -- "$1" >&2; }

bootstrap() {
    if ! command -v mmdebstrap >/dev/null; then
        say "that needs mmdebstrap: run 'sudo apt-get install mmdebstrap', or name a local image with --base"
        exit 1
    fi
    local suite packages file sources=()
    suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    packages=$(sed -n "s/^ *packages='\(.*\)'.*/\1/p" <<<"$dockerfile")
    # The distribution's own sources, without third-party ones.
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/{debian,ubuntu}.sources; do
        if grep -qsE '^(deb |Types:)' "$file"; then sources+=("$file"); fi
    done
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    mmdebstrap --variant=essential --include="$packages apt nodejs passwd" \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        "$suite" "$work/base.tar" "${sources[@]}" >&2
    "$docker" import "$work/base.tar" "$local_base" >&2
}

if [[ -n $base ]]; then
    obtain "$base" || { say "the base image '$base' is not on this engine and could not be pulled"; exit 1; }
else
    base=$(sed -n 's/^ARG BASE=//p' <<<"$dockerfile")
    if ! obtain "$base"; then
        say "no registry answered for $base; using $local_base, bootstrapped from this system's packages"
        present "$local_base" || bootstrap
        base=$local_base
    fi
fi
"$docker" build --force-rm --build-arg "BASE=$base" --tag "$tag" - <<<"$dockerfile" >&2
