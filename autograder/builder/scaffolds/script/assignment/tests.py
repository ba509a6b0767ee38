"""The public tests. Students run them with: python3 tests.py"""

import unittest

import summary


class TestMedian(unittest.TestCase):
    def test_odd_length(self):
        """The median of three numbers is the middle one."""
        self.assertEqual(summary.median([7, 1, 3]), 3)


if __name__ == "__main__":
    unittest.main(verbosity=2)
