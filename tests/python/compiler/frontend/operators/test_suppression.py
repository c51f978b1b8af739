import numpy as np
import pytest
from harness import assert_op_refused, check_op, const, random


@pytest.mark.parametrize("centered", [0, 1])
@pytest.mark.parametrize("limit", [0, 5, 2**63 - 1])
def test_many_boxes_with_tied_scores(centered, limit):
    boxes, scores = random(2, 60, 4, low=0), random(2, 3, 60).round(1)
    inputs = [boxes, scores, const([limit]), const([0.3], "f"), const([-0.5], "f")]
    check_op("NonMaxSuppression", inputs, center_point_box=centered, dynamic=True)


def test_no_boxes():
    inputs = [random(1, 0, 4), random(1, 2, 0), const([3])]
    check_op("NonMaxSuppression", inputs, np.zeros((0, 3), np.int64), dynamic=True)


def test_bad_input_is_refused():
    boxes, limit = random(1, 3, 4), const([3])
    inputs = [boxes, random(1, 1, 4), limit]
    assert_op_refused("NonMaxSuppression", inputs, "boxes and of scores", dynamic=True)
    inputs = [boxes, random(1, 1, 3), limit, np.float32([1.5])]
    assert_op_refused("NonMaxSuppression", inputs, "between 0 and 1")
