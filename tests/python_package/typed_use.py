"""mypy checks that users get precise types, and that each line marked as an error is one."""

from typing_extensions import assert_type

import cofferdam


def blocking(runner: cofferdam.Runner) -> None:
    assert_type(runner.run(["ls"], timeout=1.5, memory="1g"), cofferdam.Result)
    with runner.sandbox(lifetime=60) as box:
        assert_type(box.read_file("a"), bytes)
        assert_type(box.spawn("ls").read(0, stream="stderr"), cofferdam.OutputSlice | None)
    runner.run("ls", timeot=1)  # type: ignore[call-arg]
    runner.run("ls", isolation="dirty")  # type: ignore[arg-type]


async def awaited(runner: cofferdam.AsyncRunner) -> None:
    assert_type(await runner.python("1"), cofferdam.Result)
    assert_type(await runner.sandbox(), cofferdam.AsyncSandbox)
    async with runner.start("ls") as command:
        async for chunk in command:
            assert_type(chunk.data, bytes)


async def connected(url: str) -> None:
    with cofferdam.connect(url, key="k", memory="1g") as runner, runner.attach("id") as box:
        assert_type(box.detach(), str)
        assert_type(box.copy_in("a"), list[str])
        assert_type(runner.sandboxes(), list[cofferdam.SandboxInfo])
    assert_type(await cofferdam.connect_async(url), cofferdam.AsyncRunner)
    async with cofferdam.connect_async(url) as awaited_runner:
        assert_type(await awaited_runner.attach("id"), cofferdam.AsyncSandbox)
    cofferdam.connect(url, jobs=1)  # type: ignore[call-arg]
