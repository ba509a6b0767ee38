"""A suite as written for gradescope-utils' own runner. It knows nothing of gradepack."""

import contextlib
import importlib
import io
import tempfile
import unittest
from unittest import mock

from bank import FEE, Account, Overdrawn, greet
from gradescope_utils.autograder_utils.decorators import (
    hide_errors,
    leaderboard,
    number,
    partial_credit,
    tags,
    visibility,
    weight,
)
from gradescope_utils.autograder_utils.files import check_submitted_files


class TestAccount(unittest.TestCase):
    def setUp(self):
        self.account = Account("current", 10)

    @weight(1)
    @number("1.1")
    def test_files(self):
        """Both files are submitted"""
        self.assertEqual(check_submitted_files(["bank.py", "teller.py"]), [])

    @weight(2)
    @tags("class")
    def test_deposit(self):
        """Deposits add up"""
        self.account.deposit(5)
        self.assertEqual((self.account.balance, len(self.account)), (15, 1))
        self.assertIsInstance(self.account, Account)
        self.assertEqual(str(self.account), "current: 15")

    @weight(2)
    @hide_errors("Check withdraw.")
    def test_overdraft(self):
        """An overdraft is refused"""
        with self.assertRaisesRegex(Overdrawn, "short") as caught:
            self.account.withdraw(50)
        self.assertIsInstance(caught.exception, ValueError)
        self.assertEqual(caught.exception.missing, 40 + FEE)

    @partial_credit(2)
    @visibility("after_published")
    def test_transfer(self, set_score=None):
        """A transfer moves money between accounts"""
        savings = Account("savings", 100)
        savings.transfer(self.account, 20)
        set_score((self.account.balance == 30) + (savings.balance == 80 - FEE))

    @weight(1)
    def test_history_is_a_copy(self):
        """Changing the history changes nothing"""
        self.account.history().append(99)
        self.assertEqual(self.account.history(), [])

    @weight(1)
    def test_save(self):
        """A statement is written to a file"""
        with tempfile.NamedTemporaryFile("r") as file:
            self.account.save(file.name)
            self.assertEqual(file.read(), "current: 10")

    @leaderboard("fee", "asc")
    def test_fee(self, set_leaderboard_value=None):
        set_leaderboard_value(FEE)


class TestTalking(unittest.TestCase):
    @weight(1)
    @mock.patch("builtins.input", side_effect=["savings"])
    @mock.patch("sys.stdout", new_callable=io.StringIO)
    def test_greet(self, stdout, patched_input):
        """greet asks for the account"""
        greet()
        patched_input.assert_called_once_with("Account? ")
        self.assertEqual(stdout.getvalue(), "Opening savings\n")

    @weight(1)
    def test_patch_through_the_module(self):
        """greet uses the clock"""
        with (
            mock.patch("bank.time.time", return_value=7) as clock,
            mock.patch("builtins.input", str),
        ):
            self.assertEqual(greet(), 7)
        clock.assert_called_once_with()

    @weight(2)
    def test_teller(self):
        """The teller adds up standard input"""
        with (
            mock.patch("sys.stdin", io.StringIO("3\n4\n")),
            contextlib.redirect_stdout(io.StringIO()) as out,
        ):
            importlib.import_module("teller")
        self.assertEqual(out.getvalue(), "till: 7\n")
