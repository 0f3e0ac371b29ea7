"""Fixtures for the tests of `serve`, the Python package and the providers. All run on the real engine."""

import json
import os
import subprocess
import uuid

import pytest
from testing.support import containers_of, docker

import cofferdam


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
def image_name():
    name = f"cofferdam-test:{uuid.uuid4().hex}"
    yield name
    subprocess.run(["docker", "rmi", name], capture_output=True)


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
def engine():
    docker("image", "inspect", "cofferdam-sandbox:latest")
