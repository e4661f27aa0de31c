import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import matthews_corrcoef

from fastmargin.errors import InputError
from fastmargin.learning import losses


@pytest.mark.filterwarnings("ignore:A single label")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=60))
def test_on_hard_predictions_the_mcc_loss_is_one_minus_scikit_learns_mcc(pairs):
    true, predicted = torch.tensor(pairs).T
    logits = 1000 * torch.eye(4)[predicted]
    expected = matthews_corrcoef(true, predicted)
    assert losses.mcc_loss(logits, true).item() == pytest.approx(1 - expected, abs=1e-6)
    assert losses.mcc(logits / 1000, true).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("labels", [[1] * 6, [2], [0, 1, 2, 0, 1, 2]])
@pytest.mark.parametrize("lead", [0, 10, 20, 36, 40, 100, 1000])
def test_gradients_are_finite_where_labels_or_predictions_are_of_one_class(labels, lead):
    logits = torch.randn(len(labels), 3, generator=torch.Generator().manual_seed(0))
    logits[:, 0] += lead
    loss = losses.mcc_loss(logits.requires_grad_(), torch.tensor(labels))
    loss.backward()
    assert 0 <= loss <= 2
    assert logits.grad.abs().max() < 1


def test_a_batch_of_one_class_teaches_nothing():
    logits = torch.randn(8, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    loss = losses.mcc_loss(logits, torch.ones(8, dtype=torch.int64))
    loss.backward()
    assert loss.item() == pytest.approx(1)
    assert logits.grad.abs().max() < 1e-9


def test_the_mcc_loss_has_the_gradient_of_its_value():
    logits = torch.randn(9, 3, generator=torch.Generator().manual_seed(1), dtype=torch.float64)
    labels = torch.arange(9) % 3
    assert torch.autograd.gradcheck(lambda x: losses.mcc_loss(x, labels), logits.requires_grad_())


def test_the_papers_class_sizes_give_its_weights():
    labels = np.repeat([0, 1, 2], [3048, 1144, 1612])
    assert losses.class_weights(labels, 3) == pytest.approx([0.54, 1.44, 1.02], abs=0.005)
    with pytest.raises(InputError, match="class 3 has no example"):
        losses.class_weights(labels, 4)


def test_weighted_cross_entropy_gives_each_class_an_equal_say():
    labels = np.array([0, 0, 0, 1])
    logits = torch.tensor([[0.9, 0.1]] * 4).log()
    loss = losses.weighted_cross_entropy(losses.class_weights(labels, 2))
    expected = -(np.log(0.9) + np.log(0.1)) / 2
    assert loss(logits, torch.from_numpy(labels)).item() == pytest.approx(expected)
