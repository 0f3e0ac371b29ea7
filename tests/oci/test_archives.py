"""The oci engine reads the archives that other tools write, and trusts none."""

import bz2
import gzip
import json
import lzma
import os
import random
import subprocess
import tarfile

import pytest
from testing.oci import BUSYBOX, configuration, digest, docker_archive, entry, folder, hard_link, link, tar
from testing.support import docker

GREETING = tar(entry("greeting", b"hello"))
LISTING = """cd /data; find . | sort | while read -r path; do stat -c '%N %F %a %u:%g' "$path"; done
    find . -type f | sort | while read -r path; do stat -c '%s %h %Y' "$path"; md5sum <"$path"; done"""


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_an_archive_may_be_compressed(store, compress):
    done = store.try_import(compress(docker_archive(BUSYBOX, GREETING)))
    assert done.stdout == digest(configuration([BUSYBOX, GREETING])) + "\n", done.stderr
    assert store.stdout("cat /greeting") == "hello"


def test_an_archive_may_come_through_a_pipe_and_get_another_name(store):
    command = [os.environ["COFFERDAM_PROGRAM"], "image", "import", "other:1", "--archive", "/dev/stdin", *store.options]
    subprocess.run(command, input=docker_archive(BUSYBOX, GREETING), check=True)
    assert store.stdout("cat /greeting", image="docker.io/library/other:1") == "hello"
    assert store.names_in("names") == ["other:1"]


@pytest.mark.parametrize("layout", ["oci-archive", "oci", "dir"])
@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_the_layouts_of_other_tools(store, tmp_path, layout, compression):
    (tmp_path / "saved").write_bytes(docker_archive(BUSYBOX, GREETING))
    options = ["--format=oci", f"--dest-compress-format={compression}", "--dest-compress"]
    places = [f"docker-archive:{tmp_path}/saved", f"{layout}:{tmp_path}/copy"]
    subprocess.run(["skopeo", "--insecure-policy", "copy", *options, *places], check=True)
    assert "without a name" in store.program("image", "import", "--archive", tmp_path / "copy").stderr
    done = store.program("image", "import", "tiny", "--archive", tmp_path / "copy")
    assert store.stdout("cat /greeting") == "hello", done.stderr


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_layers_give_the_files_that_docker_gives(store, image_name, format):
    names = ["gone", "hidden", "merged", "becomes-file"]
    lower = [
        folder("data"),
        *(folder(f"data/{name}") for name in names),
        *(entry(f"data/{name}/old") for name in names),
    ]
    lower += [entry("data/deleted"), entry("data/becomes-folder"), entry("data/" + "long" * 60, b"1")]
    lower += [entry("data/größe 日本", b"2"), entry("data/u\u0308", b"3"), entry("data/closed", mode=0, uid=7, gid=8)]
    upper = [folder("data"), entry("data/.wh.deleted"), entry("data/.wh.gone"), entry("data/becomes-file", b"4")]
    upper += [folder("data/hidden"), entry("data/hidden/.wh..wh..opq"), entry("data/hidden/new")]
    upper += [folder("data/merged", mode=0o1777), entry("data/merged/new"), folder("data/becomes-folder")]
    status = {"mode": 0o6755, "uid": 9, "mtime": 10**9}
    upper += [entry("./data/set-id", b"5", **status), hard_link("data/same", "./data/set-id", **status)]
    upper += [link("data/link", "/nowhere"), entry("data/pipe", type=tarfile.FIFOTYPE)]
    archive = docker_archive(BUSYBOX, tar(*lower, format=format), tar(*upper, format=format), name=image_name)
    subprocess.run(["docker", "load"], input=archive, check=True)
    store.try_import(archive)
    listed = store.stdout(LISTING, image=image_name)
    assert "./hidden/new" in listed and "./hidden/old" not in listed
    assert listed == docker("run", "--rm", "--network=none", image_name, "sh", "-c", LISTING)


HOSTILE_LAYERS = {
    "dots": lambda out: [entry("../" * 20 + f"{out}/new")],
    "dots after a folder": lambda out: [folder("a"), entry("a/" + "../" * 20 + f"{out}/kept", b"changed")],
    "through a link": lambda out: [link("a", out), entry("a/new")],
    "through a relative link": lambda out: [link("a", "../" * 20 + str(out)), entry("a/kept", b"changed")],
    "a folder that became a link": lambda out: [folder("a"), entry("a/b"), link("a", out), entry("a/new")],
    "a whiteout through a link": lambda out: [link("a", out), entry("a/.wh.kept")],
    "an opaque mark through a link": lambda out: [link("a", out), entry("a/.wh..wh..opq")],
    "a whiteout of the parent": lambda out: [entry(".wh...")],
    "a hard link by dots": lambda out: [hard_link("a", "../" * 20 + f"{out}/kept")],
    "a hard link through a link": lambda out: [link("a", out), hard_link("b", "a/kept")],
    "an absolute hard link": lambda out: [hard_link("a", f"{out}/kept")],
}
HARMLESS_LAYERS = {
    "an absolute path": lambda out: [entry(f"{out}/kept", b"changed")],
    "a file over a link": lambda out: [link("a", f"{out}/kept"), entry("a", b"changed", mode=0o777)],
    "a folder over a link": lambda out: [link("a", out), folder("a", mode=0o777, uid=5), entry("a/new")],
    "a link over a folder": lambda out: [folder("a", mode=0o777, uid=5), link("a", out)],
    "a hard link to a link": lambda out: [link("a", f"{out}/kept"), hard_link("b", "a")],
    "links at mount points": lambda out: [link(name, out) for name in [".cofferdam", "tmp", "home", "var"]],
    "links at mounted files": lambda out: [link(f"etc/{name}", f"{out}/new") for name in ["hosts", "passwd"]],
}


@pytest.mark.parametrize("kind", HOSTILE_LAYERS)
def test_a_layer_that_reaches_outside_is_refused(store, outside, kind):
    done = store.try_import(docker_archive(BUSYBOX, tar(*HOSTILE_LAYERS[kind](outside))))
    assert done.returncode == 125
    assert "cannot write" in done.stderr
    assert store.is_empty()


@pytest.mark.parametrize("kind", HARMLESS_LAYERS)
def test_what_an_image_says_stays_within_it(store, outside, kind):
    store.add(tar(*HARMLESS_LAYERS[kind](outside)))
    for options in [[], ["--as-built"]]:
        store.program("run", "--image", "tiny", "-c", "echo changed >/tmp/kept", *options, stdin=subprocess.DEVNULL)
    assert store.program("image", "remove", "tiny").returncode == 0
    assert store.is_empty()


def test_an_image_gets_no_device_and_no_say_in_the_overlay(store):
    marks = {f"SCHILY.xattr.{space}.overlay.opaque": "y" for space in ["trusted", "user"]}
    disk = entry("disk", type=tarfile.BLKTYPE, devmajor=8, mode=0o666)
    store.add(
        tar(disk, entry("memory", type=tarfile.CHRTYPE, devmajor=1, devminor=1), folder("bin", pax_headers=marks))
    )
    assert store.stdout("test ! -e /disk && test ! -e /memory && ls /bin/sh") == "/bin/sh\n"


def with_manifest(**fields):
    manifest = [{"Config": "config.json", "RepoTags": ["tiny:latest"], "Layers": ["layer"]} | fields]
    files = entry("config.json", configuration([GREETING])), entry("layer", GREETING), link("link", "/etc/passwd")
    return tar(*files, entry("manifest.json", json.dumps(manifest).encode()))


BAD_ARCHIVES = {
    "empty": (b"", "no manifest.json"),
    "text": (b"This is no archive.\n" * 100, "no tar file"),
    "from docker export": (BUSYBOX, "docker save"),
    "cut off": (docker_archive(BUSYBOX)[:100_000], "cut off"),
    "cut off and compressed": (gzip.compress(docker_archive(BUSYBOX))[:100_000], "damaged"),
    "a layer that is cut off": (docker_archive(BUSYBOX[:100_000]), "damaged"),
    "a wrong digest": (docker_archive(GREETING, config=configuration([BUSYBOX])), "digest"),
    "a path as a digest": (docker_archive(GREETING, config=b'{"rootfs": {"diff_ids": ["../../a"]}}'), "SHA-256"),
    "too many layers": (docker_archive(*[GREETING] * 300), "256"),
    "a file of the host as a layer": (with_manifest(Layers=["../../../../../../etc/passwd"]), "lacks"),
    "a link to one": (with_manifest(Config="link"), "lacks"),
    "a path as a name": (with_manifest(RepoTags=["../../a"]), "named"),
    "a huge manifest": (with_manifest(Other="x" * 9_000_000), "bytes"),
}


@pytest.mark.parametrize("kind", BAD_ARCHIVES)
def test_a_bad_archive_is_refused_with_the_cause(store, kind):
    archive, cause = BAD_ARCHIVES[kind]
    done = store.try_import(archive)
    assert done.returncode == 125
    assert cause in done.stderr
    assert store.is_empty()


def test_a_small_archive_cannot_take_much_memory(store):
    config = entry("config.json", configuration([GREETING], Env=[""] * 500_000))
    manifest = json.dumps([{"Config": "config.json", "RepoTags": ["a:1"], "Layers": ["layer"]}] * 900).encode()
    assert (
        "manifests" in store.try_import(tar(config, entry("layer", GREETING), entry("manifest.json", manifest))).stderr
    )


def test_damage_anywhere_gives_an_image_or_an_error(store):
    whole = docker_archive(tar(folder("a"), entry("a/b", b"c"), link("d", "a"), hard_link("e", "a/b")))
    used = [place for place, byte in enumerate(whole) if byte]
    numbers = random.Random(1)
    codes = set()
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[numbers.choice(used)] = numbers.randrange(256)
        codes.add(store.try_import(damaged).returncode)
    assert codes - {0} == {125}
    assert store.names_in("work") == []
