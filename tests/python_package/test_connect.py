"""What only a runner that uses a service has. The other files run through one with COFFERDAM_TEST_ENGINE=service."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import textwrap
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio
from testing.servers import ECHO, start_server
from testing.service import Service, make_certificate
from testing.support import containers_of, is_sleeping, until

import cofferdam


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), "--isolation", "clean", "--timeout", "1h") as started:
        yield started


@pytest.fixture
def key(service, request):
    """That of a tenant which no other test has."""
    return service.add_key(request.node.name)


def in_another_process(url, key, code):
    source = f"import cofferdam, os, sys\nrunner = cofferdam.connect({url!r})\n{textwrap.dedent(code)}"
    return subprocess.check_output([sys.executable, "-c", source], env=os.environ | {"COFFERDAM_KEY": key}, text=True)


def echo(forward, data=b"x"):
    with socket.create_connection(("127.0.0.1", forward.port), timeout=90) as client:
        client.sendall(data)
        return client.recv(len(data))


class Balancer:
    """Relays each new connection to the service that is `target` by then."""

    def __init__(self, target):
        self.target = target
        self.sockets = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError), self.listener:
            while client := self.listener.accept()[0]:
                if self.target is None:
                    client.close()
                    continue
                server = self.target.socket()
                self.sockets += [client, server]
                for ends in [(client, server), (server, client)]:
                    threading.Thread(target=self.relay, args=ends, daemon=True).start()

    def relay(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.cut()
        for each in self.sockets:
            each.close()


@pytest.fixture
def replicas(tmp_path):
    # The ports stay reserved for the services, which bind them with SO_REUSEADDR too.
    with socket.socket() as one, socket.socket() as other, contextlib.ExitStack() as stack:
        for each in (one, other):
            each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            each.bind(("127.0.0.1", 0))
        addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in (one, other)]
        options = ["--isolation", "clean", "--timeout", "1h", "--drain-delay", "0s", "--drain-timeout", "200s"]
        options += ["--peers", addresses[0], "--peers", addresses[1]]
        yield [stack.enter_context(Service(tmp_path, *options, listen=address)) for address in addresses]


def test_a_tour_of_a_sandbox(service, key):
    with cofferdam.connect(service.url, key=key) as runner:
        box = runner.sandbox()
        box.python("x = 41", interpreter="main")
        assert box.python("x + 1", interpreter="main").outputs[-1]["text/plain"] == "42"
        assert box.spawn("python3 -u -m http.server 8000").read()
        with box.forward(8000) as forward:
            assert urllib.request.urlopen(f"http://127.0.0.1:{forward.port}/").status == 200
        assert box.usage().memory_bytes > 0
        branch = box.fork()
        assert branch.processes() == []
        sandbox_id = box.detach()
    with cofferdam.connect(service.url, key=key) as runner:
        assert [each.id for each in runner.sandboxes()] == [sandbox_id]
        with runner.attach(sandbox_id) as box:
            assert box.id == sandbox_id
        assert runner.sandboxes() == []
        with pytest.raises(cofferdam.CofferdamError) as caught:
            runner.attach(sandbox_id)
        assert caught.value.code == "sandbox_closed"


def test_another_process_finds_the_shells_and_processes(service, key):
    code = """
        with runner.sandbox(label="kept") as box:
            box.run("cd /tmp; x=1", shell="main")
            box.spawn("read -r line; echo got $line")
            print(box.detach(), end="", flush=True)
        mine = runner.sandbox(label="not detached")
        os._exit(0)
    """
    sandbox_id = in_another_process(service.url, key, code)
    with cofferdam.connect(service.url, key=key) as runner:
        until(lambda: len(runner.sandboxes()) == 1)
        [info] = runner.sandboxes()
        assert (info.id, info.detached, info.label, info.image) == (
            sandbox_id,
            True,
            "kept",
            "cofferdam-sandbox:latest",
        )
        # Neither dropping an attached sandbox nor the end of its client closes it.
        in_another_process(service.url, key, f"runner.attach({sandbox_id!r}); box = runner.attach({sandbox_id!r})")
        with cofferdam.connect(service.url, key=service.key) as stranger, pytest.raises(cofferdam.CofferdamError):
            stranger.attach(sandbox_id)
        with runner.attach(sandbox_id) as box:
            assert box.run("echo $PWD $x", shell="main").stdout == "/tmp 1\n"
            [process] = box.processes()
            process.write("it\n")
            assert process.wait().stdout == "got it\n"


def test_a_detached_object_holds_nothing(service, key):
    with cofferdam.connect(service.url, key=key) as runner:
        with runner.sandbox() as box:
            assert box.detach() == box.id
        for call in (lambda: box.run("true"), lambda: box.forward(80), lambda: box.stat("."), box.detach, box.wait):
            with pytest.raises(cofferdam.CofferdamError, match="has been detached") as caught:
                call()
            assert caught.value.code == "sandbox_detached"
        assert box.close() is None
        with runner.attach(runner.attach(box.id).detach()) as again:
            assert again.run("true").succeeded


def test_a_local_runner_refuses_what_needs_a_service(runner):
    with runner.sandbox() as box:
        for call in (box.detach, runner.sandboxes, lambda: runner.attach(box.id)):
            with pytest.raises(cofferdam.CofferdamError, match="service|--listen"):
                call()
        assert box.run("true").succeeded


def test_closing_ends_only_its_own_work(service, key):
    with ThreadPoolExecutor() as pool, cofferdam.connect(service.url, key=key) as other, other.sandbox() as kept:
        with cofferdam.connect(service.url, key=key) as runner:
            box = runner.sandbox()
            forward = box.forward(7000)
            call = pool.submit(box.run, "echo so far; sleep 1000")
            until(lambda: is_sleeping(box))
        assert (runner.closed, call.exception().result.stdout) == (True, "so far\n")
        assert [each.id for each in other.sandboxes()] == [kept.id]
        with pytest.raises(ConnectionRefusedError):
            echo(forward)
        assert not hasattr(runner, "pid")


def test_a_key_has_bounds(service):
    key = service.add_key("bounded", "--memory", "600m")
    with pytest.raises(cofferdam.RefusedError, match="401"):
        cofferdam.connect(service.url, key=key + "x")
    with pytest.raises(cofferdam.RefusedError, match="memory"):
        cofferdam.connect(service.url, key=key, memory="1g")
    with cofferdam.connect(f"{service.url.rstrip('/')}/k/{key}/", env={"A": "default"}) as runner:
        assert runner.run("echo $A").stdout == "default\n"
        for settings in ({"memory": "1g"}, {"tenant": "acme"}, {"workspace": service.keys.parent}):
            with pytest.raises(cofferdam.RefusedError, match=next(iter(settings))):
                runner.run("true", **settings)
        with pytest.raises(cofferdam.RefusedError):
            runner.sweep()


def test_a_revoked_key_ends_its_connection(service):
    with cofferdam.connect(service.url, key=service.add_key("leaver")) as runner:
        [line] = [line for line in service.manage_keys("list").splitlines() if "leaver" in line]
        service.manage_keys("revoke", line.split()[0])
        until(lambda: runner.closed)
        with pytest.raises(cofferdam.ProgramError, match="revoked"):
            runner.stats()


def test_a_lost_connection_raises_and_repeats_nothing(service, key):
    with (
        ThreadPoolExecutor() as pool,
        Balancer(service) as balancer,
        cofferdam.connect(balancer.url, key=key) as runner,
    ):
        box, _not_detached = runner.attach(runner.sandbox().detach()), runner.sandbox()
        calls = [pool.submit(box.run, "echo once >>log; sleep 1000"), pool.submit(box.wait)]
        until(lambda: is_sleeping(box))
        balancer.cut()
        assert [type(call.exception()) for call in calls] == [cofferdam.ProgramError] * 2
        for later in (runner.stats, runner.sandbox, box.usage):
            with pytest.raises(cofferdam.ProgramError, match="connection to the service at .* has ended"):
                later()
        assert (runner.closed, len(balancer.sockets)) == (True, 2)
    with cofferdam.connect(service.url, key=key) as runner, runner.attach(box.id) as box:
        until(lambda: not is_sleeping(box) and len(runner.sandboxes()) == 1)
        assert box.read_file("log") == b"once\n"


def test_a_drain_moves_new_calls_and_keeps_the_old_ones(replicas):
    old, new = replicas
    with Balancer(old) as balancer, cofferdam.connect(balancer.url, key=old.key, env={"A": "default"}) as runner:
        box, command = runner.sandbox(), runner.start("cat")
        balancer.target = None
        old.process.terminate()
        with pytest.raises(cofferdam.ProgramError, match="cannot connect"):
            until(lambda: not runner.stats())
        assert not runner.closed
        balancer.target = new
        assert runner.run("echo $A").stdout == "default\n"
        assert containers_of(new.process.pid)

        command.write("still here")
        command.close_input()
        assert (command.wait().stdout, box.run("echo $A").stdout) == ("still here", "default\n")
        box.close()
        del command
        assert old.process.wait(100) == 0
        assert runner.run("true").succeeded


def test_a_rolling_restart_loses_no_run(replicas):
    old, new = replicas

    def work(first):
        number = first
        while old.process.poll() is None:
            number += 4
            assert runner.run(f"echo {number}").stdout == f"{number}\n"

    with (
        Balancer(old) as balancer,
        cofferdam.connect(balancer.url, key=old.key) as runner,
        ThreadPoolExecutor() as pool,
    ):
        workers = [pool.submit(work, first) for first in range(4)]
        until(lambda: runner.stats()["outcomes"].get("exited", 0) > 8)
        balancer.target = new
        old.process.terminate()
        assert [worker.exception() for worker in workers] == [None] * 4
        assert (old.process.returncode, runner.stats()["outcomes"]["exited"] > 0) == (0, True)


def test_an_id_leads_to_its_replica(replicas, tmp_path):
    one, other = replicas
    with cofferdam.connect(one.url, key=one.key) as runner:
        box = runner.sandbox()
        start_server(box, ECHO)
        box.run("x=1", shell="main")
        sandbox_id = box.detach()
    with cofferdam.connect(other.url, key=one.key) as runner:
        assert [each.id for each in runner.sandboxes()] == [sandbox_id]
        runner.attach(sandbox_id)
        until(lambda: len(runner._backend.connections()) == 1)

        box = runner.attach(sandbox_id)
        assert box.run("echo $x >a", shell="main", copy_out=[("a", tmp_path)]).succeeded
        assert (tmp_path / "a").read_text() == "1\n"
        with box.forward(7000) as forward:
            assert echo(forward) == b"x"
        branch = box.fork()
        box.close()
        del box, forward
        assert branch.read_file("a") == b"1\n"
    with cofferdam.connect(one.url, key=one.key) as runner:
        assert runner.sandboxes() == []


def test_tls(tmp_path):
    certificate, private_key = make_certificate(tmp_path)
    with Service(tmp_path, "--tls-cert", certificate, "--tls-key", private_key) as service:
        with pytest.raises(cofferdam.ProgramError, match="CERTIFICATE_VERIFY_FAILED"):
            cofferdam.connect(service.url, key=service.key)
        with pytest.raises(cofferdam.ProgramError, match="mismatch"):
            cofferdam.connect(service.url.replace("127.0.0.1", "localhost"), key=service.key, ca_file=certificate)
        with pytest.raises(cofferdam.ProgramError):
            cofferdam.connect(service.url.replace("https", "http"), key=service.key)
        with cofferdam.connect(service.url, key=service.key, ca_file=certificate) as runner, runner.sandbox() as box:
            pieces = [os.urandom(number << 20) for number in range(8)]
            with ThreadPoolExecutor(4) as pool:
                results = pool.map(lambda data: box.run("cat", stdin=data, output_limit="8m"), pieces)
            assert [result.raw_stdout for result in results] == pieces
            start_server(box, ECHO)
            with box.forward(7000) as forward:
                assert echo(forward) == b"x"


def test_a_forked_child_leaves_its_parents_connection_and_forward_alone(service, key):
    code = f"""
        import pathlib, socket
        box = runner.sandbox()
        box.spawn(["python3", "-c", {ECHO!r}]).read()
        forward = box.forward(7000)
        client = socket.create_connection(("127.0.0.1", forward.port))
        client.sendall(b"1"), client.recv(1)
        if os.fork() == 0:
            client.close()
            print(sum(path.is_socket() for path in pathlib.Path("/proc/self/fd").iterdir() if int(path.name) > 2))
            try:
                runner.stats()
            except cofferdam.ProgramError as error:
                print("after a fork" in str(error))
            forward.close(), box.close(), runner.close()
            print(cofferdam.connect({service.url!r}).run("echo own").stdout, end="")
            sys.exit()
        os.wait()
        client.sendall(b"2")
        print(client.recv(1), box.run("echo alive").stdout, end="")
    """
    assert in_another_process(service.url, key, code) == "0\nTrue\nown\nb'2' alive\n"


@pytest.mark.parametrize("run", [lambda main: asyncio.run(main()), trio.run], ids=["asyncio", "trio"])
def test_awaited_calls(service, key, tmp_path, run):
    async def main():
        (tmp_path / "a").write_text("1")
        runner = await cofferdam.connect_async(service.url, key=key)
        async with runner.sandbox() as box:
            await box.copy_in(tmp_path)
            sandbox_id = await box.detach()
        await runner.close()
        async with cofferdam.connect_async(service.url, key=key) as runner:
            assert [each.id for each in await runner.sandboxes()] == [sandbox_id]
            async with runner.attach(sandbox_id) as box, box.forward(7000):
                await box.run("cp a b", copy_out=[("b", tmp_path)])
                with pytest.raises(FileNotFoundError):
                    await box.copy_in(tmp_path / "none")
        with pytest.raises(cofferdam.RefusedError):
            await cofferdam.connect_async(service.url, key="wrong")

    run(main)
    assert (tmp_path / "b").read_text() == "1"
