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
