import subprocess
import unittest

from prices import total


class Prices(unittest.TestCase):
    def test_discount(self):
        amount = str(total([10, 30], discount=0.25))
        self.assertEqual(subprocess.check_output(["format-price", amount], text=True), "EUR 30.0\n")
