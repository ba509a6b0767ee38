import networks
import pytest
import torch
from gradescope_utils.autograder_utils.decorators import weight


@pytest.fixture(params=range(4))
def inputs(request):
    return torch.randn(64, 8, generator=torch.Generator().manual_seed(request.param))


@weight(1)
def test_softmax(inputs):
    torch.testing.assert_close(networks.softmax(inputs), inputs.softmax(1))


@weight(1)
def test_standardize(inputs):
    torch.testing.assert_close(networks.standardize(inputs).std(0), torch.ones(8))


@weight(1)
def test_gradient(inputs):
    torch.testing.assert_close(networks.gradient_of_squares(inputs), 2 * inputs)


@weight(1)
def test_network(inputs):
    assert networks.network(8)(inputs).shape == (64, 2)


@weight(1)
def test_training(inputs):
    losses = networks.losses_in_training(inputs, (inputs[:, 0] > 0).long())
    assert losses[-1] < losses[0] / 2
