import torch
from torch import nn


def softmax(scores):
    # BEGIN SOLUTION
    raised = (scores - scores.amax(1, keepdim=True)).exp()
    return raised / raised.sum(1, keepdim=True)
    # END SOLUTION


def standardize(inputs):
    # BEGIN SOLUTION
    return (inputs - inputs.mean(0)) / inputs.std(0)
    # END SOLUTION


def gradient_of_squares(inputs):
    # BEGIN SOLUTION
    inputs = inputs.clone().requires_grad_()
    inputs.square().sum().backward()
    return inputs.grad
    # END SOLUTION


def network(width):
    # BEGIN SOLUTION
    return nn.Sequential(nn.Linear(width, 16), nn.ReLU(), nn.Linear(16, 2))
    # END SOLUTION


def losses_in_training(inputs, labels):
    # BEGIN SOLUTION
    model, losses = network(inputs.shape[1]), []
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(30):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses
    # END SOLUTION
