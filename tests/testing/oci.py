"""Image archives that the tests make, and stores of the oci engine."""

import hashlib
import io
import json
import platform
import subprocess
import tarfile
from pathlib import Path

from testing.support import program

import cofferdam

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


def entry(name, content=b"", **fields):
    """Returns a member of a tar file. `fields` are those of `TarInfo`."""
    info = tarfile.TarInfo(name)
    info.size, info.mode = len(content), 0o755
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def folder(name, **fields):
    return entry(name, type=tarfile.DIRTYPE, **fields)


def link(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target, **fields):
    return entry(name, type=tarfile.LNKTYPE, linkname=str(target), **fields)


def tar(*entries, format=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def busybox_layer():
    tools = subprocess.run(["busybox", "--list"], check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    links = [link(f"bin/{tool}", "busybox") for tool in tools if tool != "busybox"]
    return tar(folder("bin"), entry("bin/busybox", Path("/bin/busybox").read_bytes()), *links, folder("etc"))


BUSYBOX = busybox_layer()


def configuration(layers, **settings):
    root = {"type": "layers", "diff_ids": list(map(digest, layers))}
    return json.dumps({"architecture": ARCHITECTURE, "os": "linux", "config": settings, "rootfs": root}).encode()


def docker_archive(*layers, name="tiny:latest", config=None):
    """Returns what `docker save` writes."""
    files = [entry(f"{number}/layer.tar", layer) for number, layer in enumerate(layers)]
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": [info.name for info, _ in files]}]
    config = config or configuration(layers)
    return tar(*files, entry("config.json", config), entry("manifest.json", json.dumps(manifest).encode()))


def disk_use(path):
    return int(subprocess.run(["du", "-sB1", path], stdout=subprocess.PIPE, check=True).stdout.split()[0])


class Store:
    def __init__(self, path):
        self.path = path
        self.options = ["--engine", "oci", "--image-store", path]

    def program(self, *arguments, **options):
        return program(*arguments, *self.options, **options)

    def runner(self, **options):
        return cofferdam.Runner(**{"engine": "oci", "image_store": self.path, "image": "tiny"} | options)

    def try_import(self, archive, *name):
        file = self.path.with_name("archive")
        file.write_bytes(archive)
        return self.program("image", "import", "--archive", file, *name)

    def add(self, *layers, name="tiny:latest"):
        """Imports an image that has busybox below these layers."""
        done = self.try_import(docker_archive(BUSYBOX, *layers, name=name))
        assert done.returncode == 0, done.stderr
        return done

    def stdout(self, script, *options, image="tiny"):
        done = self.program("run", "--image", image, "--as-built", "-c", script, *options, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def names_in(self, subfolder):
        return sorted(path.name for path in (self.path / subfolder).glob("*"))

    def is_empty(self):
        return not any(map(self.names_in, ["images", "layers", "names", "work"]))
