# shellcheck shell=bash
# Set-up for the other scripts, which source this. It talks on stderr only, and leaves stdin alone.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # The other scripts use it.
program=$root/build/release/bin/cofferdam

say() { printf 'cofferdam: %s\n' "$*" >&2; }
die() { say "$@"; exit 125; }

# as_root PURPOSE COMMAND...
as_root() {
    if ((EUID == 0)); then
        "${@:2}"
    elif command -v sudo >/dev/null; then
        say "root is needed to $1, so this runs: sudo ${*:2}"
        sudo "${@:2}"
    else
        die "root is needed to $1. Run this as root, then try again: ${*:2}"
    fi
}

installed() { [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

refresh_package_lists() {
    command -v apt-get >/dev/null || die "these scripts install Debian packages; docs/reference/installing.md lists what to install by hand"
    if [[ -z ${lists_are_fresh-} ]]; then
        as_root "refresh the package lists" apt-get update -qq >&2 </dev/null || say "some package lists could not be refreshed"
        lists_are_fresh=1
    fi
}

need_packages() {
    local name missing=()
    for name; do installed "$name" || missing+=("$name"); done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    refresh_package_lists
    as_root "install those packages" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 \
        install -y -qq --no-install-recommends "${missing[@]}" >&2 </dev/null
}

# The oldest Boost from 1.81 on, among the package names on stdin.
suitable_boost() { sed -nE 's/^libboost-json(1\.(8[1-9]|9[0-9]))-dev.*/\1/p' | sort -V | sed -n 1p; }

need_build_tools() {
    local boost
    boost=$({ dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' 'libboost-json*-dev' 2>/dev/null || true; } |
        sed -n 's/^installed //p' | suitable_boost)
    if [[ -z $boost ]]; then
        refresh_package_lists
        boost=$(apt-cache pkgnames libboost-json | suitable_boost)
        [[ -n $boost ]] || die "this system has no Boost 1.81 or later; Debian 12 and Ubuntu 24.04 do"
    fi
    need_packages g++ cmake ninja-build "libboost$boost-dev" "libboost-json$boost-dev" libspdlog-dev \
        libarchive-dev libbz2-dev liblzma-dev libzstd-dev zlib1g-dev libssl-dev libsqlite3-dev libcli11-dev doctest-dev
    if dpkg --compare-versions "$boost" ge 1.86; then need_packages "libboost-process$boost-dev"; fi
}

# build PRESET [TARGET]. Quiet when there is nothing to do. Scripts that build one preset at once take turns.
build() {
    local folder=$root/build/$1
    mkdir -p "$root/build"
    (
        flock 9
        cd "$root" || exit
        if [[ ! -f $folder/build.ninja ]]; then cmake --preset "$1" --log-level=WARNING || exit; fi
        if [[ $(ninja -C "$folder" -n "${2:-all}") != *'no work to do'* ]]; then
            say "building $folder"
            ninja -C "$folder" -j "$(nproc)" "${2:-all}"
        fi
    ) 9>"$root/build/$1.lock" >&2 </dev/null || die "the build failed"
}

# tests/requirements.txt and the Python package, in build/python. The package is editable, and has no program of its own.
need_python_tools() {
    local folder=$root/build/python wanted
    wanted=$(cat "$root/tests/requirements.txt" "$root/pyproject.toml" | cksum)
    [[ $(cat "$folder/wanted" 2>/dev/null) == "$wanted" ]] && return
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    say "installing the tests' Python packages"
    # pip would take minutes over the providers' hosts.
    {
        python3 -m venv "$folder" && "$folder/bin/pip" install --quiet --disable-pip-version-check uv &&
            "$folder/bin/uv" pip install --quiet --python "$folder/bin/python" -r "$root/tests/requirements.txt" \
                --config-settings-package cofferdam-sandbox:wheel.cmake=false --editable "$root"
    } >&2 </dev/null || die "the Python packages could not be installed"
    echo "$wanted" >"$folder/wanted"
}

# need_conda_packages FOLDER PACKAGE...: from conda-forge, into FOLDER/bin.
need_conda_packages() {
    [[ $(cat "$1/wanted" 2>/dev/null) == "${*:2}" ]] && return
    command -v micromamba >/dev/null || die "install micromamba, which fetches these from conda-forge: ${*:2}"
    say "installing ${*:2}"
    rm -rf "$1"
    micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2 </dev/null ||
        die "the packages could not be installed"
    echo "${*:2}" >"$1/wanted"
}

# Whether the image is there, and was built from the present Dockerfile.
have_image() {
    local label
    label=$(timeout 10 docker image inspect --format '{{index .Config.Labels "cofferdam.build"}}' \
        cofferdam-sandbox:latest 2>/dev/null </dev/null) &&
        [[ "${label%% *}  -" == "$(sha256sum <"$root/docker/sandbox/Dockerfile")" ]]
}

# Says what to do, and fails, if no engine answers.
check_engine() {
    local answer
    if ! command -v docker >/dev/null; then
        say "Docker is not installed. Run: sudo apt-get install docker.io && sudo usermod -aG docker \"\$USER\"; then log in again."
    elif answer=$(timeout 10 docker version 2>&1 >/dev/null </dev/null); then
        return 0
    elif [[ $answer == *'permission denied'* ]]; then
        say "you may not use the Docker engine. Run: sudo usermod -aG docker \"\$USER\"; then log in again."
    else
        say "no Docker engine answers (${answer:-timed out}). Run: sudo systemctl start docker; or correct DOCKER_HOST."
    fi
    return 1
}

# Needs an engine. It runs the script that `cofferdam image build` embeds, and so does not need the program.
need_image() {
    mkdir -p "$root/build"
    (
        flock 9
        have_image && exit
        say "building the image cofferdam-sandbox:latest"
        need_packages mmdebstrap
        bash "$root/docker/sandbox/build.sh" docker cofferdam-sandbox:latest '' "$(<"$root/docker/sandbox/Dockerfile")"
    ) 9>"$root/build/image-lock" >&2 </dev/null || die "the image could not be built"
}

# Needs an engine. The image is built meanwhile, since that mostly waits for the network and the disk.
need_program_and_image() {
    local image_build=
    if ! have_image; then
        mkdir -p "$root/build"
        need_packages mmdebstrap
        say "building the image cofferdam-sandbox:latest in the background; its log is build/image.log"
        need_image 2>"$root/build/image.log" &
        image_build=$!
    fi
    need_build_tools
    build release cofferdam_program
    if [[ -n $image_build ]] && ! wait "$image_build"; then
        tail -n 20 "$root/build/image.log" >&2
        exit 125
    fi
}

# The image of examples/judge, rebuilt when the default image or its Dockerfile has changed.
need_judge_image() {
    local recipe built_from
    recipe=$({ docker image inspect --format '{{.Id}}' cofferdam-sandbox:latest && cat "$root/examples/judge/Dockerfile"; } | cksum)
    built_from=$(docker image inspect --format '{{index .Config.Labels "cofferdam.judge"}}' cofferdam-judge:latest 2>/dev/null) || :
    [[ $built_from != "$recipe" ]] || return 0
    say "building the image cofferdam-judge:latest"
    docker build --quiet --label "cofferdam.judge=$recipe" --tag cofferdam-judge:latest "$root/examples/judge" >&2 ||
        die "the image cofferdam-judge could not be built; its build needs the distribution's packages"
}

# The image with numpy, pandas and matplotlib. It needs the program, and takes a second if nothing has changed.
need_data_image() {
    local said
    said=$("$program" image build --data 2>&1 </dev/null) || die "$said"
}

# need_oci_images NAME...: has the oci engine's store follow Docker's. It needs the program.
need_oci_images() {
    local name said
    need_packages crun
    for name; do
        said=$("$program" image import --engine oci "$name" 2>&1 </dev/null) || die "$said"
    done
}
