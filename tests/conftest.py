"""Fixtures for the tests of `serve`, the Python package and the providers. All run on the real engine."""

import json
import os
import subprocess
import uuid

import pytest
from python_package.through_service import THROUGH_SERVICE, OwnService
from testing.oci import BUSYBOX, Store, docker_archive, entry, tar
from testing.support import containers_of, docker

import cofferdam
from cofferdam._settings import split_options


@pytest.fixture(scope="module")
def runner():
    with cofferdam.Runner(isolation="clean") as shared:
        yield shared
    assert containers_of(shared.pid) == []


@pytest.fixture
def workspace(tmp_path):
    """An empty folder that commands can write to."""
    folder = tmp_path / "workspace"
    folder.mkdir()
    if os.getuid() == 0:
        os.chown(folder, 1000, 1000)
    return folder


@pytest.fixture
def outside(tmp_path):
    """A folder that must not change."""
    path = tmp_path / "outside"
    path.mkdir()
    (path / "kept").write_text("kept")

    def state():
        return [(each, each.stat().st_ctime_ns, each.stat().st_nlink) for each in [path, *path.rglob("*")]]

    before = state()
    yield path
    assert (state(), (path / "kept").read_text()) == (before, "kept")


@pytest.fixture
def image_name():
    name = f"cofferdam-test:{uuid.uuid4().hex}"
    yield name
    subprocess.run(["docker", "rmi", name], capture_output=True)


@pytest.fixture
def tiny_runner(request, store, image_name):
    """A runner on the engine in the parameter, whose default image holds busybox."""
    own_layer = tar(entry("unique", uuid.uuid4().bytes))
    if request.param == "oci":
        store.add(own_layer, name=image_name)
    else:
        subprocess.run(["docker", "load"], input=docker_archive(BUSYBOX, own_layer, name=image_name), check=True)
    with cofferdam.Runner(engine=request.param, image_store=store.path, image=image_name, timeout=100) as runner:
        yield runner


@pytest.fixture
def policy_file(tmp_path):
    rules = [
        {"prefix": "sudo", "decision": "block", "reason": "no privileges"},
        {"prefix": [["git", "remove_file"]], "decision": "require_approval", "reason": "ask first"},
    ]
    path = tmp_path / "policy.json"
    path.write_text(json.dumps({"version": 1, "default": "allow", "rules": rules}))
    return path


@pytest.fixture(scope="session", autouse=True)
def engine_under_test():
    """COFFERDAM_TEST_ENGINE, if it is set, is the engine of every runner, or "service" for runners that connect."""
    docker("image", "inspect", "cofferdam-sandbox:latest")
    with pytest.MonkeyPatch.context() as patch:
        if THROUGH_SERVICE:
            patch.setattr("cofferdam._handles.start_program", OwnService)
        elif name := os.environ.get("COFFERDAM_TEST_ENGINE"):
            patch.setattr("cofferdam._local.split_options", lambda given: split_options(given | {"engine": name}))
        yield


@pytest.fixture
def store(tmp_path):
    """An empty store for the oci engine."""
    return Store(tmp_path / "store")
