import models
import numpy as np
import pandas as pd
import pytest
from gradescope_utils.autograder_utils.decorators import weight


@pytest.fixture(params=range(4))
def table(request):
    values = np.random.default_rng(request.param).normal(size=(200, 4))
    return pd.DataFrame(values, columns=list("abcd")).assign(label=lambda t: (t.a > t.b) * 1)


@weight(1)
def test_fill_gaps(table):
    gaps = table.mask(table > 2)
    pd.testing.assert_frame_equal(models.fill_gaps(gaps), gaps.fillna(gaps.median()))


@weight(1)
def test_class_means(table):
    pd.testing.assert_frame_equal(models.class_means(table), table.groupby("label").mean())


@weight(1)
def test_split(table):
    first, second = models.split(table, 0)
    assert len(second) == 50
    assert sorted([*first.index, *second.index]) == list(table.index)


@weight(1)
def test_train(table):
    predicted = models.train(table[:150]).predict(table[150:].drop(columns="label"))
    assert (predicted == table.label[150:]).mean() > 0.85


@weight(1)
def test_confusion(table):
    assert np.trace(models.confusion(table.label, table.label).to_numpy()) == 200
