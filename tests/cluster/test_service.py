"""Replicas of the service, from kubernetes/service.yaml. These tests need the cluster of scripts/test-cluster."""

import http.client
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cofferdam
from cofferdam._program import find_program

ROOT = Path(__file__).parents[2]
IMAGE = "registry.example/cofferdam-service:1"
DOMAIN = "cofferdam.test"

pytestmark = pytest.mark.timeout(600)


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


def kubectl(*arguments, namespace="cofferdam-service"):
    choice = ["--namespace", namespace] if namespace else []
    return output_of("kubectl", "--kubeconfig", os.environ["ADMIN_KUBECONFIG"], *choice, *arguments)


def fetch(*arguments, **options):
    return json.loads(kubectl("get", *arguments, "--output=json", **options))


def eventually(condition):
    deadline = time.monotonic() + 240
    while not (value := condition()):
        assert time.monotonic() < deadline, kubectl("describe", "pods")
        time.sleep(0.5)
    return value


def listens(address, port):
    with socket.socket() as probe:
        probe.settimeout(10)
        return probe.connect_ex((address, port)) == 0


def build_image(folder):
    """The base has only busybox, and the loader that the cluster's build of kubectl asks for."""
    script = f"""
        mkdir -p base/bin context
        cp /bin/busybox base/bin/sh
        cp --parents "$(ldd /bin/sh | grep -o '/lib[^ ]*/ld-[^ ]*')" base
        cp "$1" "$2" context
        base=$(tar -C base -c . | docker import -)
        docker build --quiet --build-arg BASE="$base" --tag {IMAGE} --file "$3" context
        docker save {IMAGE} | ctr --address "$CONTAINERD_ADDRESS" --namespace k8s.io images import -
        docker rmi {IMAGE}"""
    files = [find_program(), shutil.which("kubectl"), ROOT / "docker/service/Dockerfile"]
    output_of("bash", "-euo", "pipefail", "-c", script, "bash", *files, cwd=folder)


class Deployment:
    """Follows the steps of the manual. `url` is that of the Service."""

    def __init__(self, folder):
        self.keys, self.certificate, private_key = folder / "keys.json", folder / "tls.crt", folder / "tls.key"
        self.key = self.manage_keys("add", "--tenant", "acme", "--timeout", "10m")
        self.operator_key = self.manage_keys("add", "--tenant", "metrics", "--operator")
        self.spare_key = self.manage_keys("add", "--tenant", "acme")
        request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={DOMAIN}"
        names = f"subjectAltName=DNS:*.{DOMAIN}"
        output_of("openssl", *request.split(), "-addext", names, "-out", self.certificate, "-keyout", private_key)
        self.tls = ssl.create_default_context(cafile=self.certificate)

        kubectl("label", "--overwrite", "namespace", "cofferdam", "pod-security.kubernetes.io/enforce=baseline")
        kubectl("apply", "--filename", ROOT / "kubernetes/service.yaml", namespace=None)
        kubectl("create", "secret", "generic", "cofferdam-keys", "--from-file", self.keys)
        kubectl("create", "secret", "tls", "cofferdam-tls", "--cert", self.certificate, "--key", private_key)
        address = fetch("service", "cofferdam")["spec"]["clusterIP"]
        self.service = self.name_of(address, 443)
        eventually(lambda: len(self.replicas()) == 2 and listens(address, 443))

    def manage_keys(self, verb, *options):
        return output_of(find_program(), "key", verb, "--keys", self.keys, *options)

    @staticmethod
    def name_of(address, port=8443):
        return f"{address.replace('.', '-')}.{DOMAIN}:{port}"

    @staticmethod
    def replicas():
        """Returns the addresses of the replicas that their peers can find."""
        slices = fetch("endpointslices", "--selector=kubernetes.io/service-name=cofferdam-peers")["items"]
        endpoints = [endpoint for part in slices for endpoint in part["endpoints"] or []]
        return [endpoint["addresses"][0] for endpoint in endpoints if endpoint["conditions"]["ready"]]

    def connect(self, name):
        return cofferdam.connect(f"https://{name}", key=self.key, ca_file=self.certificate)

    def https(self, name):
        """The connection is opened again by itself after an answer that closes it, and repeats no request."""
        return http.client.HTTPSConnection(name, context=self.tls, timeout=240)

    def ask(self, connection, path, body=None, key=None):
        headers = {"Authorization": f"Bearer {key or self.key}", "Content-Type": "application/json"}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        text = response.read().decode()
        assert response.status == 200, text
        return text

    def finished_runs(self, address):
        connection = self.https(self.name_of(address))
        lines = self.ask(connection, "/metrics", key=self.operator_key).splitlines()
        connection.close()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("cofferdam_runs_total"))


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    build_image(folder)
    resolve = socket.getaddrinfo

    def resolve_own_names(host, *rest, **options):
        """One certificate must fit addresses that are not known yet, so each has a name that spells it."""
        return resolve(host.removesuffix(f".{DOMAIN}").replace("-", "."), *rest, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", resolve_own_names)
        yield Deployment(folder)


class Load:
    """Clients that run one command after another through the Service, and check each result. None tries twice."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.results = Counter()
        self.stopping = threading.Event()
        self.threads = ThreadPoolExecutor(4)
        kinds = [self.kept_connection, self.new_connections, self.run_code, self.python_runner]
        self.clients = {kind.__name__: self.threads.submit(kind) for kind in kinds}

    def repeat(self, name, echo):
        while not self.stopping.wait(0.05):
            word = uuid.uuid4().hex
            assert echo(word) == word + "\n"
            self.results[name] += 1

    def post_run(self, connection, word):
        body = {"script": f"sleep 0.1; echo {word}", "isolation": "clean"}
        result = json.loads(self.deployment.ask(connection, "/v1/run", body))
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def kept_connection(self):
        connection = self.deployment.https(self.deployment.service)
        self.repeat("kept_connection", lambda word: self.post_run(connection, word))

    def new_connections(self):
        self.repeat("new_connections", lambda word: self.post_run(self.deployment.https(self.deployment.service), word))

    def run_code(self):
        connection = self.deployment.https(self.deployment.service)

        def echo(word):
            body = {"language": "bash", "code": f"echo {word}", "run_timeout": 30, "compile_timeout": 120}
            result = json.loads(self.deployment.ask(connection, "/run_code", body))
            assert result["status"] == "Success", result
            return result["run_result"]["stdout"]

        self.repeat("run_code", echo)

    def python_runner(self):
        with self.deployment.connect(self.deployment.service) as runner:
            self.repeat("python_runner", lambda word: runner.run(f"sleep 0.1; echo {word}", isolation="clean").stdout)

    def wait_for_progress(self):
        """Waits until each client has had further results, and raises what any of them has."""
        before = self.results.copy()

        def has_progressed():
            for client in self.clients.values():
                if client.done():
                    client.result()
            return all(self.results[name] > before[name] + 2 for name in self.clients)

        eventually(has_progressed)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stopping.set()
        self.threads.shutdown()
        print("results:", dict(self.results))
        for client in self.clients.values():
            client.result()


def test_the_budget_and_the_autoscaler_find_the_replicas(deployment):
    eventually(lambda: fetch("poddisruptionbudget", "cofferdam")["status"]["disruptionsAllowed"] == 1)
    assert fetch("horizontalpodautoscaler", "cofferdam")["status"]["desiredReplicas"] == 2


def test_a_replica_is_not_root_and_by_default_uses_the_namespace_of_its_account(deployment):
    script = "echo $(id -u); cofferdam run --engine kubernetes --probe-timeout 1m -c true 2>&1 || :"
    said = kubectl("exec", "deployment/cofferdam", "--", "sh", "-c", script)
    assert said.startswith("65532\n")
    assert 'User "system:serviceaccount:cofferdam-service:cofferdam" cannot' in said
    assert 'in the namespace "cofferdam-service"' in said


def test_a_sandbox_that_is_detached_on_one_replica_is_listed_and_attached_through_the_other(deployment):
    first, second = map(deployment.name_of, deployment.replicas())
    with deployment.connect(first) as runner:
        box = runner.sandbox(label="kept")
        box.run("word=remembered", shell="main")
        sandbox_id = box.detach()
    with deployment.connect(second) as runner:
        assert [(entry.id, entry.label, entry.detached) for entry in runner.sandboxes()] == [(sandbox_id, "kept", True)]
        with runner.attach(sandbox_id) as box:
            assert box.run("echo $word", shell="main").stdout == "remembered\n"
        eventually(lambda: runner.sandboxes() == [])


def test_a_key_that_leaves_the_secret_is_refused_by_each_replica(deployment):
    def statuses():
        connections = [deployment.https(deployment.name_of(address)) for address in deployment.replicas()]
        for connection in connections:
            connection.request("GET", "/v1/ping", headers={"Authorization": f"Bearer {deployment.spare_key}"})
        return [connection.getresponse().status for connection in connections]

    def is_refused():
        # A change of a pod has the kubelet update its files now, and not at its next round.
        kubectl("annotate", "pods", "--all", "--overwrite", f"touched={uuid.uuid4().hex}")
        return statuses() == [401, 401]

    assert statuses() == [200, 200]
    deployment.manage_keys("revoke", deployment.spare_key)
    content = {"stringData": {"keys.json": deployment.keys.read_text()}}
    kubectl("patch", "secret", "cofferdam-keys", "--patch", json.dumps(content))
    eventually(is_refused)


def test_no_run_is_lost_or_wrong_in_a_rolling_restart(deployment):
    def owners_of_pods():
        pods = fetch("pods", namespace="cofferdam")["items"]
        return {pod["metadata"]["annotations"]["cofferdam.owner"] for pod in pods}

    old = deployment.replicas()
    with Load(deployment) as load:
        load.wait_for_progress()
        eventually(lambda: all(deployment.finished_runs(address) > 3 for address in old))
        old_owners = owners_of_pods()
        assert len(old_owners) == 2

        # This run is still going when its replica has stopped listening.
        with deployment.connect(deployment.name_of(old[0])) as runner:
            command = runner.start("echo begun; cat", isolation="clean", timeout=600)
            next(iter(command))
            kubectl("rollout", "restart", "deployment/cofferdam")
            eventually(lambda: not listens(old[0], 8443))
            command.write("ended")
            command.close_input()
            assert command.wait().stdout == "begun\nended"

        kubectl("rollout", "status", "deployment/cofferdam", "--timeout=4m")
        eventually(lambda: not {pod["status"].get("podIP") for pod in fetch("pods")["items"]} & set(old))
        load.wait_for_progress()
        new = deployment.replicas()
        assert len(new) == 2
        eventually(lambda: all(deployment.finished_runs(address) > 0 for address in new))
    assert not owners_of_pods() & old_owners
