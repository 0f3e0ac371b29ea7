"""One round of the measurements that client.cpp needs from Python. It prints a line for each sample."""

import asyncio
import ctypes
from collections.abc import Awaitable, Callable

from exercises import FIVE_IMPORTS
from sampling import BUILD, HOST_PYTHON, IMAGE, container, docker, measure, on_host, sample

import cofferdam

TURNS = 20
CALLS_PER_TURN = 25
MODULES = ["collections", "json", "math", "re", "typing"]
PROGRAM = "A small program from Python"


async def measure_awaited(workload: str, method: str, count: int, succeeds: Callable[[int], Awaitable[bool]]) -> None:
    samples: list[str] = []
    for number in range(count + 1):
        with sample(workload, method, samples):
            if not await succeeds(number):
                raise RuntimeError(f"{method} has failed")
    print(*samples[1:], sep="\n")


def measure_programs() -> None:
    with cofferdam.Runner(isolation="clean", preload=MODULES) as runner:
        measure(
            PROGRAM, "runner.python under clean", 200, lambda n: runner.python(FIVE_IMPORTS, tenant=str(n)).succeeded
        )
    measure(PROGRAM, "subprocess.run on the host", 40, lambda _: on_host(HOST_PYTHON, "-c", FIVE_IMPORTS))


async def measure_in_turns(
    workload: str, blocking: Callable[[int], bool], awaited: Callable[[int], Awaitable[bool]]
) -> None:
    """The machine's speed drifts by more than the difference that is measured, so C++ and Python take short turns."""
    for _ in range(TURNS):
        print(workload, "C++", CALLS_PER_TURN, sep="\t", flush=True)
        input()
        measure(workload, "Runner", CALLS_PER_TURN, blocking)
        await measure_awaited(workload, "AsyncRunner", CALLS_PER_TURN, awaited)


async def measure_calls() -> None:
    with cofferdam.Runner(isolation="clean") as runner, runner.sandbox() as box:
        async with cofferdam.AsyncRunner(isolation="clean") as async_runner, async_runner.sandbox() as async_box:

            async def under_clean(number: int) -> bool:
                return (await async_runner.run("true", tenant=str(number))).succeeded

            async def in_sandbox(_: int) -> bool:
                return (await async_box.run("true")).succeeded

            await measure_in_turns(
                "A call under clean", lambda n: runner.run("true", tenant=str(n)).succeeded, under_clean
            )
            await measure_in_turns("A call in a sandbox", lambda _: box.run("true").succeeded, in_sandbox)


async def measure_inspect() -> None:
    from cofferdam.providers.inspect_ai import CofferdamSandboxEnvironment

    command = ["bash", "-c", "true"]
    environments = await CofferdamSandboxEnvironment.sample_init("benchmark", None, {})

    async def execute(_: int) -> bool:
        return (await environments["default"].exec(command, timeout=30)).success

    await measure_awaited("An exec from Python", "the Inspect provider", 200, execute)
    await CofferdamSandboxEnvironment.sample_cleanup("benchmark", None, environments, False)
    with container(IMAGE, "sleep", "600") as name:
        measure("An exec from Python", "docker exec", 20, lambda _: docker("exec", name, *command) == "")


async def measure_swe_rex() -> None:
    """This process joins the container's network namespace for good, which spares SWE-ReX a published port."""
    from swerex.runtime.abstract import Command
    from swerex.runtime.remote import RemoteRuntime

    server = "import sys; sys.path.append('/opt/swerex'); from swerex.server import main; main()"
    mount = f"--volume={BUILD}/swerex:/opt/swerex:ro"
    with container(mount, IMAGE, "python3", "-c", server, "--host=127.0.0.1", "--auth-token=benchmark") as name:
        with open(f"/proc/{docker('inspect', '--format={{.State.Pid}}', name)}/ns/net") as network:
            if ctypes.CDLL(None).setns(network.fileno(), 0) != 0:
                raise PermissionError("joining the network of SWE-ReX's container needs root")
        runtime = RemoteRuntime(host="http://127.0.0.1", port=8000, auth_token="benchmark")
        await runtime.wait_until_alive(timeout=60)

        async def execute(_: int) -> bool:
            return bool((await runtime.execute(Command(command=["python3", "-c", FIVE_IMPORTS]))).exit_code == 0)

        await measure_awaited(PROGRAM, "SWE-ReX in Docker", 40, execute)


if __name__ == "__main__":
    asyncio.run(measure_calls())
    measure_programs()
    asyncio.run(measure_inspect())
    asyncio.run(measure_swe_rex())
