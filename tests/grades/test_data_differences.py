"""How `expect` compares library data, and what it says of a difference."""

from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from autograder.values.comparing import Comparison
from autograder.values.showing import show

from support import needs_torch

difference = Comparison().difference
DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Paris", name="day")
DENSE = np.array([[0, 1.5, 0, 0], [2, 0, 0, 3]])
CSR = sparse.csr_matrix(DENSE)
SALES = pd.DataFrame({"shop": ["a", "b", "c"], "sold": [1, 2, 3], "price": [0.5, np.nan, 2.0]})


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (SALES.astype({"sold": float, "shop": object}), SALES),
        (SALES.astype({"shop": "category"}), SALES.convert_dtypes()),
        (SALES.astype(object).set_axis([0, 1, 2]), SALES),
        (SALES.assign(price=SALES.price + 1e-9), SALES),
        (SALES.sold.rename(None), SALES.sold),
        (pd.Series(1, DAYS.tz_convert("UTC").as_unit("s")), pd.Series(1, DAYS)),
        (pd.Series(DAYS.tz_localize(None)).astype(object), pd.Series(DAYS.tz_localize(None))),
        (SALES.columns, ["shop", "sold", "price"]),
        (
            sparse.coo_array(([1, 0.5, 0], ([0, 0, 1], [1, 1, 0]))),
            sparse.csr_matrix([[0, 1.5], [0, 0]]),
        ),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 9], mask=[0, 1])),
        (np.array([0.1 + 0.2, "a"], object), np.array([0.3, "a"], object)),
        ({"b": 1, "a": 2}, OrderedDict(a=2, b=1)),
        ({"a": 0.1 + 0.2}.values(), [0.3]),
    ],
    ids=range(13),
)
def test_correct_work_in_another_style_is_no_difference(actual, expected):
    assert difference(actual, expected) is None


@pytest.mark.parametrize(
    ("actual", "expected", "words"),
    [
        (SALES[::-1], SALES, "label 2 at position 0; expected 0. The rows are in another order."),
        (SALES[:2], SALES, "of 2 rows; expected 3 rows."),
        (SALES[:0], SALES, "of 0 rows; expected 3 rows."),
        (SALES.sold, SALES.sold.iloc[[0, 1, 2, 2]], "of 3 rows; expected 4 rows."),
        (SALES.iloc[:, ::-1], SALES, "The columns are in another order."),
        (SALES.iloc[:, 1:], SALES, "The column 'shop' is missing."),
        (SALES.reset_index(), SALES, "The column 'index' should not be there."),
        (SALES.fillna(0), SALES, "with 0.0 at row 1, column 'price'; expected nan."),
        (SALES.astype({"sold": str}), SALES, "with '1' at row 0, column 'sold'; expected 1."),
        (pd.Series([10**9 + 1]), pd.Series([10**9], dtype="Int64"), "with 1000000001 at row 0"),
        (pd.Series(1, DAYS.tz_localize(None)), pd.Series(1, DAYS), "the label 2024-03-30 at"),
        (pd.Series(pd.to_timedelta([1])), pd.Series([1]), "at row 0; expected 1."),
        (SALES[["sold"]], SALES.sold, "; expected a Series of length 3, Series([1, 2, 3])."),
        (SALES.sold, 6, "a Series of length 3, Series([1, 2, 3]); expected 6."),
        (pd.NA, 6, "<NA>; expected 6."),
        (pd.Index(["a", "b"]), pd.Index(["a", "c"]), "an Index with 'b' at item 1; expected 'c'."),
        (CSR * 2, CSR, "csr_matrix({(0, 1): 3.0, (1, 0): 4.0, (1, 3): 6.0}); expected"),
        (DENSE, CSR, "; expected a sparse matrix of shape (2, 4)"),
        (np.array([1, 2]), np.ma.array([1, 2], mask=[0, 1]), "[1, 2]; expected [1, --]."),
        (OrderedDict(b=1, a=2), OrderedDict(a=2, b=1), "The keys are in another order."),
    ],
    ids=range(20),
)
def test_a_difference_is_found_and_named(actual, expected, words):
    assert words in difference(actual, expected)


def test_a_value_that_its_library_cannot_print_is_still_shown():
    far = pd.Series(np.array(["20000-01-01"], "M8[s]")).dt.tz_localize("UTC")
    assert show(far).startswith("Series([")


def test_the_first_difference_is_shown_as_a_table():
    assert difference(SALES.assign(sold=[1, 20, 30]), SALES).splitlines() == [
        "a DataFrame with 20 at row 1, column 'sold'; expected 2.",
        "    yours  'shop'  'sold'  'price'  |  expected  'shop'  'sold'  'price'",
        "    0      'a'     1       0.5      |  0         'a'     1       0.5",
        "  > 1      'b'     20      nan      |  1         'b'     2       nan",
        "    2      'c'     30      2.0      |  2         'c'     3       2.0",
    ]


def test_dates_that_were_left_as_text_are_called_that():
    dates = pd.Series([1, 2], pd.to_datetime(["2024-03-03", "2024-03-04"]))
    as_text = difference(dates.rename(index=str), dates)
    assert "Yours is text, and should be a date." in as_text and "another order" not in as_text
    assert "another order" in difference(dates[::-1], dates)
    assert "Yours is text" in difference(pd.Series(["1"]), pd.Series([1]))
    assert "text" not in difference(pd.Series(["a"]), pd.Series(["b"]))


@needs_torch
def test_tensors_are_compared_at_their_own_precision():
    import torch

    ones = torch.ones(2)
    assert difference(ones + 2e-6, ones.double()) is None
    assert difference(ones.sum() + 2e-6, 2.0) is None
    assert Comparison(1e-9).difference(ones + 2e-6, ones)
    assert difference(ones.double() + 2e-6, ones.double())
    assert difference(ones + 0.5, ones) == "tensor([1.5, 1.5]); expected tensor([1., 1.])."
    assert "a tensor of shape (1, 2)" in difference(ones[None], ones)


BY_SHOP = SALES.set_index("shop").sold


@pytest.mark.parametrize(
    ("actual", "expected", "problem"),
    [
        (SALES[::-1], SALES, None),
        (SALES[::-1].reset_index(drop=True), SALES, None),
        (BY_SHOP[::-1], BY_SHOP, None),
        (DENSE[::-1], DENSE, None),
        ({3, 1}, [1, 3], None),
        ({"a": [2, 1]}, {"a": [1, 2]}, None),
        ([(0.99999999, 5), (1.0, 2)], [(0.99999999, 2), (1.0, 5)], None),
        (BY_SHOP.set_axis(["c", "b", "a"]), BY_SHOP, "lacks the row ('a', 1)"),
        (SALES.assign(sold=[3, 2, 1]), SALES, "lacks the row ('a', 1, 0.5)"),
        (SALES[["sold", "shop", "price"]], SALES, "columns are in another order"),
        ([1, 2, 2], [2, 1], "has the extra item 2"),
        ([1, 2, 2], [1, 1, 2], "lacks the item 1"),
        ([[2, 1]], [[1, 2]], "lacks the item [1, 2]"),
        (None, [1], "None; expected a list"),
    ],
)
def test_any_order_frees_only_the_order_of_rows_and_items(actual, expected, problem):
    said = Comparison(any_order=True).difference(actual, expected)
    assert problem in said if problem else said is None
    assert difference(actual, expected)


def test_a_nested_item_is_named_by_its_path():
    said = difference([{"a": [1, 2]}], [{"a": [1, 3]}])
    assert said == "a result whose item [0]['a'][1] is 2; expected 3."
