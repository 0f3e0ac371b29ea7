"""A run, warm Python and a sandbox. scripts/test-wheel runs this with each installed package."""

import cofferdam

with cofferdam.Runner(isolation="clean") as runner:
    result = runner.run("echo hi", timeout=5, tenant="acme")
    assert (result.status, result.exit_code, result.stdout) == ("exited", 0, "hi\n")
    print(runner.python("print(6*7)").stdout, end="")
    with runner.sandbox() as box:
        box.write_file("a.txt", b"1")
        box.run("cp a.txt b.txt")
        assert box.read_file("b.txt") == b"1"
