"""From inside, a container of the oci engine can do no more than one of Docker's with the same settings."""

import platform
from pathlib import Path

import pytest

import cofferdam

KINDS = {
    "default": {},
    "clean": {"isolation": "clean"},
    "root": {"user": "root", "writable_root": True},
    "as built": {"as_built": True},
}
CASES = [*((kind, "crun") for kind in KINDS), ("default", "runc"), ("root", "runc")]


@pytest.fixture(scope="module", params=CASES, ids=", ".join)
def on_both(request):
    """Returns a function that returns the lines that a script prints on Docker and on the oci engine."""
    kind, runtime = request.param
    settings = KINDS[kind] | {"timeout": 200}
    with (
        cofferdam.Runner(engine="docker-api", **settings) as docker,
        cofferdam.Runner(engine="oci", runtime=runtime, **settings) as oci,
    ):

        def lines(script, **options):
            results = [runner.run(script, **options) for runner in [docker, oci]]
            assert all(done.succeeded and done.stdout for done in results), results
            return [set(done.stdout.splitlines()) for done in results]

        yield lines


def test_capabilities_and_ids(on_both):
    docker, oci = on_both("grep -E '^(Cap|NoNewPrivs|Seccomp:|Uid|Gid|Groups|Umask|SigIgn|SigBlk)' /proc/self/status")
    assert oci == docker


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the probe is x86 code")
def test_system_calls(on_both):
    docker, oci = on_both("python3 -S -", stdin=Path(__file__).with_name("system_calls.py").read_text())
    assert oci - docker == set()
    assert {"native 0", "i386 3", "native 41 2"} <= oci
    assert {"native 165", "native 272", "native 56 268435456", "native 41 40"} & oci == set()
    # It also denies two families of sockets and io_uring, and what only a Docker after 20.10 allows.
    denied = {int(line.split()[1]) for line in docker - oci if line.startswith("native")}
    assert {number for number in denied if number < 450} <= {41, 425, 426, 427, 303, 310, 311, 329, 330, 331}


def test_devices(on_both):
    docker, oci = on_both("""find /dev -type b -o -type c | xargs stat -c '%n %t:%T %a %u'
        mknod /tmp/disk b 8 0 2>/dev/null && echo mknod
        cat /sys/fs/cgroup/devices/devices.list 2>/dev/null | grep -v ' m$' || :""")
    assert oci - docker == set()
    assert "/dev/null 1:3 666 0" in oci


def test_masked_and_read_only_paths(on_both):
    docker, oci = on_both(r"""awk '$5 ~ "^/(proc|sys)" && $5 !~ "^/sys/fs/cgroup/" {
        if ($4 == "/null" || ($5 != "/sys/fs/cgroup" && / - tmpfs /)) print "masked", $5
        else if ($6 ~ /^ro/) print "read-only", $5 }' /proc/self/mountinfo""")
    assert docker - oci == set()
    assert {"masked /proc/keys", "masked /sys/firmware", "read-only /proc/sys", "read-only /sys"} <= oci


def test_what_can_be_written(on_both):
    docker, oci = on_both("""find /proc /sys /dev /etc /.cofferdam -path '/proc/[0-9]*' -prune -o -writable ! -type l \
        ! \\( -path '/proc/*' -exec test -c {} \\; \\) -print 2>/dev/null; :""")
    assert oci - docker == set()


def test_mount_flags(on_both):
    docker, oci = on_both("""awk '$5 !~ "^/(proc|sys)/" { split($6, flags, ",")
        for (i in flags) if (flags[i] ~ /^(ro|nosuid|nodev|noexec)$/) print $5, flags[i] }' /proc/self/mountinfo""")
    # Docker's root has this flag only with fuse-overlayfs.
    assert docker - oci <= {"/ nodev"}


def test_namespaces(on_both):
    docker, oci = on_both("readlink /proc/self/ns/*")
    host = {str(path.readlink()) for path in Path("/proc/self/ns").iterdir()}
    assert oci & host <= docker & host
    assert {name.split(":")[0] for name in oci & host} <= {"time", "user"}


def test_limits(on_both):
    docker, oci = on_both("""cd /sys/fs/cgroup; grep -s . {memory.max,memory.swap.max,cpu.max,pids.max} pids/pids.max \
        memory/memory.{,memsw.,kmem.tcp.}limit_in_bytes cpu/cpu.cfs_{quota,period}_us; :""")
    assert oci == docker

    def hard_limits(lines):
        return {line[:25]: float(line[47:].split()[0].replace("unlimited", "inf")) for line in lines}

    docker, oci = map(hard_limits, on_both("tail -n +2 /proc/self/limits"))
    assert {name: limit for name, limit in oci.items() if limit > docker[name]} == {}
