import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou, generalized_box_iou_loss, sigmoid_focal_loss

from nasfcos.dataset import Instances
from nasfcos.models.head import Predictions
from nasfcos.tasks import mean_losses
from nasfcos.tasks.boxes.decoding import decode
from nasfcos.tasks.boxes.loss import fcos_losses
from nasfcos.tasks.boxes.targets import IGNORED, Targets, assign, locations

STRIDES = 8, 16, 32, 64, 128


def targets(boxes, ignored=None, size=800, reach=1, strides=STRIDES):
    """Box i has class i."""
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return assign(
        Instances(boxes, np.arange(len(boxes)), np.array(ignored or [False] * len(boxes), bool)),
        size,
        size,
        strides,
        reach,
    )


def where(found, label, size=800, strides=STRIDES):
    return {tuple(point) for point in locations(size, size, strides)[found.labels == label].tolist()}


def test_a_small_box_takes_the_central_locations_of_the_finest_level():
    found = targets([[100, 100, 164, 164]])  # centre 132; within 1.5 strides of it: 124, 132 and 140
    assert where(found, 1) == {(x, y, 8) for x in (124, 132, 140) for y in (124, 132, 140)}
    first = found.labels.argmax()  # at (124, 124)
    assert found.distances[first].tolist() == [3, 3, 5, 5]


def test_levels_scale_with_the_input():
    box = [[40, 40, 140, 140]]  # its central locations reach 50 to 74 px
    assert {stride for *_, stride in where(targets(box), 1)} == {8, 16}
    assert {stride for *_, stride in where(targets(box, size=256), 1, 256)} <= {32, 64}  # 41-82 and 82-164 px
    assert {stride for *_, stride in where(targets(box, reach=2), 1)} == {8}


def test_the_finest_level_takes_the_smallest_boxes_and_the_coarsest_the_largest():
    found = targets([[100, 100, 130, 130], [20, 20, 780, 780]], strides=(strides := (4, 8, 16, 32)))
    assert [{stride for *_, stride in where(found, label, strides=strides)} for label in (1, 2)] == [{4}, {32}]


def test_the_smaller_box_wins_a_location():
    found = targets([[100, 100, 164, 164], [126, 126, 138, 138]])
    assert where(found, 2) == {(132, 132, 8)}
    assert len(where(found, 1)) == 8


def test_a_box_between_locations_still_gets_one():
    found = targets([[101, 101, 103, 103]])
    assert where(found, 1) == {(100, 100, 8)}
    assert found.distances[found.labels.argmax()].tolist() == pytest.approx([0.1, 0.1, 3 / 8, 3 / 8])


def test_an_ignored_box_is_neither_object_nor_background():
    found = targets([[0, 0, 16, 16], [9, 9, 15, 15]], ignored=[True, False])
    assert where(found, 2) == {(12, 12, 8)}
    assert where(found, IGNORED) == {(4, 4, 8), (12, 4, 8), (4, 12, 8), (8, 8, 16)}


@given(st.lists(st.tuples(*[st.floats(0, 200)] * 2, *[st.floats(0.5, 120)] * 2), max_size=40))
def test_every_box_gets_a_positive_that_decodes_to_it(corners_and_sizes):
    boxes = np.array([[x, y, x + w, y + h] for x, y, w, h in corners_and_sizes]).reshape(-1, 4)
    found = targets(boxes, size=320)
    assert set(found.labels.tolist()) == set(range(len(boxes) + 1))
    assert (found.distances > 0).all()
    nothing = torch.zeros(1, len(found.labels), 1)
    decoded = decode(Predictions(nothing, found.distances[None], nothing[..., 0]), 320, 320, STRIDES)[0][0].numpy()
    for (x, y, _), box, label in zip(locations(320, 320, STRIDES).numpy(), decoded, found.labels.tolist()):
        if (
            label
            and boxes[label - 1, 0] + 1e-3 < x < boxes[label - 1, 2] - 1e-3
            and boxes[label - 1, 1] + 1e-3 < y < boxes[label - 1, 3] - 1e-3
        ):
            assert box == pytest.approx(boxes[label - 1], abs=1e-3)


def test_loss_of_a_case_worked_on_paper():
    # A positive, a background and an ignored location. Every probability is a half.
    predictions = Predictions(torch.zeros(1, 3, 2), torch.ones(1, 3, 4), torch.zeros(1, 3))
    wanted = Targets(torch.tensor([[1, 0, IGNORED]]), torch.tensor([[[0.5, 2, 2, 2]] * 3]))
    losses = fcos_losses(predictions, wanted)
    assert [count for _, count in losses.values()] == [1, 0.5, 1]  # centerness: the root of 0.5 / 2
    focal = (0.25 + 3 * 0.75) * 0.5**2 * math.log(2)
    giou = 3 / 11 - (12 - 11) / 12  # areas 4 and 10 overlap in 3, inside a hull of 12
    assert [term.item() for term in mean_losses(losses).values()] == pytest.approx([focal, 1 - giou, math.log(2)])


def test_loss_equals_torchvisions():
    predictions = Predictions(3 * torch.randn(2, 50, 4), torch.rand(2, 50, 4) + 0.1, torch.randn(2, 50))
    labels, distances = torch.randint(5, (2, 50)), torch.rand(2, 50, 4) + 0.1
    sums = [total for total, _ in fcos_losses(predictions, Targets(labels, distances)).values()]
    onehot = torch.nn.functional.one_hot(labels)[..., 1:].float()
    got, want = (sides[labels > 0] * torch.tensor([-1, -1, 1, 1]) for sides in (predictions.distances, distances))
    pairs = want.abs().view(-1, 2, 2)
    centerness = (pairs.amin(1) / pairs.amax(1)).prod(1).sqrt()
    assert torch.isclose(sums[0], sigmoid_focal_loss(predictions.classes, onehot, reduction="sum"))
    assert torch.isclose(sums[1], (generalized_box_iou_loss(got, want) * centerness).sum())


def test_the_iou_aware_loss_and_its_gradients_equal_those_of_the_decoded_scores_and_boxes():
    found = targets([[5, 8, 40, 50], [30, 2, 60, 20], [0, 50, 20, 64]], [False, False, True], size=64)
    count, positive = len(found.labels), found.labels > 0
    outputs = 3 * torch.randn(1, count, 3), found.distances * (torch.rand(1, count, 4) + 0.5), torch.randn(1, count)
    outputs = [output.double().requires_grad_() for output in outputs]
    predictions, wanted = Predictions(*outputs), Targets(found.labels[None], found.distances[None].double())
    (boxes,), (scores,) = decode(predictions, 64, 64, STRIDES)
    (truth,), _ = decode(predictions._replace(distances=wanted.distances), 64, 64, STRIDES)
    soft = torch.zeros_like(scores)
    soft[positive, found.labels[positive].long() - 1] = box_iou(boxes, truth).diag()[positive].detach()
    each = -(soft * scores.log() + (1 - soft) * (1 - scores).log()) * (scores - soft) ** 2
    expected = each[found.labels != IGNORED].sum()

    total, divisor = fcos_losses(predictions, wanted, iou_aware=True)["focal"]
    assert torch.isclose(total, expected) and torch.isclose(divisor, soft.sum())
    got, want = (torch.autograd.grad(loss, outputs, materialize_grads=True) for loss in (total, expected))
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize("classes, centerness", [(200, 200), (-200, -200), (200, -200), (-200, 200)])
def test_the_iou_aware_loss_of_certain_outputs_is_finite(classes, centerness):
    logits = [
        torch.full(shape, float(x), requires_grad=True) for shape, x in (((1, 2, 2), classes), ((1, 2), centerness))
    ]
    wanted = Targets(torch.tensor([[1, 0]]), torch.ones(1, 2, 4))
    total, _ = fcos_losses(Predictions(logits[0], torch.ones(1, 2, 4), logits[1]), wanted, iou_aware=True)["focal"]
    assert 0 < total < math.inf and all(each.isfinite().all() for each in torch.autograd.grad(total, logits))


@pytest.mark.parametrize("iou_aware", [False, True])
def test_a_batch_without_objects_has_a_finite_loss_and_gradient(iou_aware):
    found = targets([], size=64)
    predictions = Predictions(*(torch.rand(1, len(found.labels), *n).requires_grad_() for n in ([2], [4], [])))
    wanted = Targets(found.labels[None], found.distances[None])
    terms = torch.stack([*mean_losses(fcos_losses(predictions, wanted, iou_aware)).values()])
    terms.sum().backward()
    assert terms[0] > 0 and terms[1:].tolist() == ([0] if iou_aware else [0, 0])
    assert all(tensor.grad.isfinite().all() for tensor in predictions)
