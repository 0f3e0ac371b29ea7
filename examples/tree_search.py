"""Searches for the edits that make a repository's tests pass. Each node of the tree is a fork of its parent.

usage: python tree_search.py [ENGINE]

A node keeps what the commands on its path have done, in the repository and anywhere else, so no step is repeated.
"""

import asyncio
import re
import sys
from dataclasses import dataclass
from typing import Any

import cofferdam

BEAM_WIDTH = 2
SET_UP = """set -e; git init --quiet
cat >stats.py <<'END'
def mean(values): return sum(values) // len(values)
def median(values): return values[len(values) // 2]
def spread(values): return max(values) + min(values)
END
cat >test_stats.py <<'END'
import unittest, stats
class Test(unittest.TestCase):
    def test_mean(self): self.assertEqual(stats.mean([1, 2]), 1.5)
    def test_median(self): self.assertEqual(stats.median([3, 9, 1]), 3)
    def test_spread(self): self.assertEqual(stats.spread([2, 7]), 5)
END
git add .; git commit --quiet --message 'Add stats'"""
# A language model would propose these for each node, from its files and its failures.
EDITS = {
    "divide exactly": "sed -i 's|) // len|) / len|' stats.py",
    "delete the module": "rm stats.py",
    "sort the values": "sed -i 's|return values|return sorted(values)|' stats.py",
    "multiply the extremes": "sed -i 's|) + min|) * min|' stats.py",
    "subtract the least": "sed -i 's|) + min|) - min|' stats.py",
}


@dataclass
class Node:
    box: cofferdam.AsyncSandbox
    passed: int = 0


async def expand(parent: Node, name: str) -> Node:
    """Tries one edit in a fork, which neither the parent nor the other forks can see."""
    box = await parent.box.fork()
    await box.run(f'{EDITS[name]} && git commit --quiet --all --message "$NAME"', env={"NAME": name})
    tests = await box.run("python3 -B -m unittest --verbose")
    return Node(box, len(re.findall(r"\.\.\. ok$", tests.stderr, re.MULTILINE)))


async def search(engine: Any) -> None:
    # A sandbox holds a place for as long as it is open, so there must be room for the beam and all its children.
    places = BEAM_WIDTH * (1 + len(EDITS))
    async with cofferdam.AsyncRunner(engine=engine, jobs=places, memory="128m") as runner:
        beam = [Node(await runner.sandbox())]
        await beam[0].box.run(SET_UP)
        for depth in range(1, len(EDITS) + 1):
            children = await asyncio.gather(*(expand(node, name) for node in beam for name in EDITS))
            children.sort(key=lambda node: -node.passed)
            await asyncio.gather(*(node.box.close() for node in beam + children[BEAM_WIDTH:]))
            beam = children[:BEAM_WIDTH]
            print(f"depth {depth}: the best of {len(children)} forks passes {beam[0].passed} of 3 tests")
            if beam[0].passed == 3:
                break
        print((await beam[0].box.run("git log --reverse --format=%s")).stdout, end="")


asyncio.run(search(sys.argv[1] if len(sys.argv) > 1 else "oci"))
