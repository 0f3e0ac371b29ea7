#!/usr/bin/env bash
# Builds the task's image, and writes the wheel and the .deb that its test needs to a folder.
#
# usage: prepare.sh IMAGE FOLDER
set -euo pipefail
docker build --quiet --tag "$1" "$(dirname "$0")" >/dev/null
mkdir -p "$2"
packages=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

info=rounding-1.0.dist-info
mkdir $info
printf 'def to_cents(amount):\n    return round(amount, 2)\n' >rounding.py
printf 'Metadata-Version: 2.1\nName: rounding\nVersion: 1.0\n' >$info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
printf '%s,,\n' rounding.py $info/{METADATA,WHEEL,RECORD} >$info/RECORD
python3 -m zipfile --create "$packages/rounding-1.0-py3-none-any.whl" rounding.py $info

install -d deb/DEBIAN deb/usr/bin
printf '%s\n' 'Package: format-price' 'Version: 1.0' 'Architecture: all' 'Maintainer: Cofferdam' \
    'Description: prints a price' >deb/DEBIAN/control
install /dev/stdin deb/usr/bin/format-price <<'END'
#!/bin/sh
echo "EUR $1"
END
dpkg-deb --root-owner-group --build deb "$packages/format-price.deb" >/dev/null
