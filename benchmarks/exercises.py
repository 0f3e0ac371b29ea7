"""Programs of the kind that a model writes for a coding exercise, each with its checks."""

FIVE_IMPORTS = """import collections, json, math, re, typing
def count(text: str) -> typing.Dict[str, int]:
    return collections.Counter(re.findall(r"\\w+", text))
print(json.dumps(count("to be or not to be")), math.sqrt(2))"""

SOLUTION = """def merge_ranges(ranges):
    merged = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return merged
"""

UNITTEST = f"""import unittest
{SOLUTION}
class Ranges(unittest.TestCase):
    def test_overlap(self):
        self.assertEqual(merge_ranges([(1, 3), (2, 6), (8, 9)]), [[1, 6], [8, 9]])
    def test_empty(self):
        self.assertEqual(merge_ranges([]), [])
    def test_bad_input(self):
        with self.assertRaises(TypeError):
            merge_ranges(None)
unittest.main()
"""

PYTEST = """import pytest
from solution import merge_ranges

@pytest.fixture
def nested():
    return [(1, 10), (2, 3), (4, 5)]

@pytest.mark.parametrize("ranges, merged", [([], []), ([(1, 2)], [[1, 2]]), ([(3, 4), (1, 3)], [[1, 4]])])
def test_merges(ranges, merged):
    assert merge_ranges(ranges) == merged

def test_nested(nested):
    assert merge_ranges(nested) == [[1, 10]]

def test_bad_input():
    with pytest.raises(TypeError):
        merge_ranges(None)
"""

EXERCISES = [
    SOLUTION + "assert merge_ranges([(1, 3), (2, 6), (8, 9)]) == [[1, 6], [8, 9]]",
    """from typing import List
def running_maximum(numbers: List[int]) -> List[int]:
    return [max(numbers[: i + 1]) for i in range(len(numbers))]
assert running_maximum([2, 1, 5, 3]) == [2, 2, 5, 5]""",
    """def is_balanced(text):
    depth = 0
    for character in text:
        depth += {"(": 1, ")": -1}.get(character, 0)
        if depth < 0:
            return False
    return depth == 0
assert is_balanced("(a(b)c)") and not is_balanced(")(")""",
    """import math
def divisors(number):
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    return sorted({*small, *(number // d for d in small)})
assert divisors(28) == [1, 2, 4, 7, 14, 28]""",
    """def digit_root(number):
    while number > 9:
        number = sum(map(int, str(number)))
    return number
assert [digit_root(n) for n in (0, 38, 999)] == [0, 2, 9]""",
    """def insertion_sort(items):
    done = []
    for item in items:
        done.insert(sum(other <= item for other in done), item)
    return done
import random
for _ in range(20):
    items = [random.randrange(50) for _ in range(12)]
    assert insertion_sort(items) == sorted(items)""",
    """def compress(text):
    runs = []
    for character in text:
        if runs and runs[-1][0] == character:
            runs[-1][1] += 1
        else:
            runs.append([character, 1])
    return "".join(f"{character}{count}" for character, count in runs)
assert compress("aaabcc") == "a3b1c2" and compress("") == ''""",
    """def paths(rows, columns):
    counts = [1] * columns
    for _ in range(rows - 1):
        for column in range(1, columns):
            counts[column] += counts[column - 1]
    return counts[-1]
assert paths(3, 7) == 28""",
]
