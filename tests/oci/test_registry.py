"""The oci engine pulls from a real registry on loopback, which takes only "tester" with the password "secret"."""

import base64
import json
import re
import subprocess

import pytest
from testing.oci import BUSYBOX, docker_archive, entry, tar
from testing.support import until

import cofferdam


class Registry:
    def __init__(self, folder, address):
        self.folder, self.address, self.image = folder, address, f"{address}/team/tiny:1"

    def log_in(self, password):
        secret = base64.b64encode(f"tester:{password}".encode()).decode()
        (self.folder / "config.json").write_text(json.dumps({"auths": {self.address: {"auth": secret}}}))

    def publish(self, version):
        """Returns the manifest's digest."""
        (self.folder / "saved").write_bytes(docker_archive(BUSYBOX, tar(entry("version", version.encode()))))
        options = ["--dest-tls-verify=false", "--dest-creds=tester:secret", "--digestfile=digest"]
        command = ["skopeo", "--insecure-policy", "copy", *options, "docker-archive:saved", f"docker://{self.image}"]
        subprocess.run(command, cwd=self.folder, check=True)
        return (self.folder / "digest").read_text()


@pytest.fixture
def registry(tmp_path, monkeypatch):
    folder = tmp_path / "registry"
    folder.mkdir()
    monkeypatch.setenv("DOCKER_CONFIG", str(folder))
    (folder / "passwords").write_text("tester:$2b$04$gHntY2MOd07BMjcHNLgUruPFsJKC4M24me5eR/GxY3lgg5Ed3Dw4K\n")
    (folder / "settings").write_text(
        "version: 0.1\nhttp: {addr: '127.0.0.1:0'}\nstorage: {filesystem: {rootdirectory: data}}\n"
        "auth: {htpasswd: {realm: test, path: passwords}}\n"
    )
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(["docker-registry", "serve", "settings"], cwd=folder, stdout=log, stderr=log)
    try:
        found = Registry(folder, until(lambda: re.search(r"listening on ([0-9.:]+)", (folder / "log").read_text()))[1])
        found.publish("one")
        found.log_in("secret")
        yield found
    finally:
        server.terminate()
        server.wait()


def test_the_program_pulls_with_dockers_credentials_and_shows_progress(store, registry):
    pulled = store.program("image", "pull", registry.image)
    assert pulled.returncode == 0, pulled.stderr
    assert "Copying blob" in pulled.stderr and "unpacking layer 2 of 2" in pulled.stderr
    assert store.stdout("cat /version", image=registry.image) == "one"
    again = store.program("image", "pull", registry.image)
    assert again.stdout == pulled.stdout and "Copying blob" not in again.stderr


def test_the_pull_policy_says_when_a_run_pulls(store, registry):
    def version(policy):
        with store.runner(image=registry.image, pull=policy) as runner:
            return runner.run("cat /version").stdout

    with pytest.raises(cofferdam.CofferdamError, match="--pull missing"):
        version("never")
    assert version("missing") == "one"
    registry.publish("two")
    assert [version("missing"), version("always"), version("never")] == ["one", "two", "two"]
    assert len(store.names_in("layers")) == 2


def test_an_image_can_be_pinned_by_its_digest(store, registry):
    pinned = f"{registry.image}@{registry.publish('two')}"
    registry.publish("three")
    assert store.stdout("cat /version", "--pull=missing", image=pinned) == "two"


def test_a_credential_helper_is_asked(store, registry, monkeypatch):
    helper = registry.folder / "docker-credential-test"
    helper.write_text("""#!/bin/sh\necho '{"Username": "tester", "Secret": "secret"}'""")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", str(registry.folder), prepend=":")
    (registry.folder / "config.json").write_text(json.dumps({"credHelpers": {registry.address: "test"}}))
    assert store.stdout("cat /version", "--pull=missing", image=registry.image) == "one"


def test_a_refusal_gives_the_registrys_reason_and_leaves_nothing(store, registry):
    assert "manifest unknown" in store.program("image", "pull", registry.image + "-absent").stderr
    registry.log_in("wrong")
    refused = store.program("image", "pull", registry.image)
    assert refused.returncode == 125 and "authentication required" in refused.stderr
    assert store.is_empty()
