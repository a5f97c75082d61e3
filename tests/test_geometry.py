"""The quick searches for overlapping boxes and linked groups, against slow and plain ones."""

from itertools import combinations, product

import numpy as np
import pytest

from plankexp.geometry import (
    group_members,
    linked_groups,
    overlapping,
    overlapping_between,
    overlapping_pairs,
)


def pixels_of(box):
    x0, y0, x1, y1 = box
    return {(x, y) for x in range(x0, x1) for y in range(y0, y1)}


def random_boxes(rng):
    """Boxes that are empty, equal or side by side, at negative places too. A few reach over many bands."""
    count = rng.integers(0, 60)
    corners = rng.integers(-20, 70, (count, 2))
    sides = rng.integers(0, 12, (count, 2))
    sides[:2, 1] = 90
    boxes = np.hstack([corners, corners + sides])
    return rng.permutation(np.vstack([boxes, boxes[-3:]]))


@pytest.mark.parametrize("seed", range(30))
def test_boxes_overlap_when_they_share_a_pixel(seed):
    boxes = random_boxes(np.random.default_rng(seed))
    pixels = [pixels_of(box) for box in boxes.tolist()]
    expected = [(i, j) for i, j in combinations(range(len(boxes)), 2) if pixels[i] & pixels[j]]
    first, second = overlapping(boxes)
    assert sorted(zip(first.tolist(), second.tolist())) == expected
    assert overlapping_pairs(boxes) == expected


@pytest.mark.parametrize("seed", range(30))
def test_boxes_of_two_lists_are_paired_only_with_the_other_list(seed):
    rng = np.random.default_rng(seed)
    boxes = random_boxes(rng)[:seed]
    others = random_boxes(rng)
    pairs = product(range(len(boxes)), range(len(others)))
    expected = [(i, j) for i, j in pairs if pixels_of(boxes[i]) & pixels_of(others[j])]
    assert list(zip(*overlapping_between(boxes, others))) == expected


@pytest.mark.parametrize("count", [0, 1])
def test_fewer_than_two_boxes_make_no_pair(count):
    assert overlapping_pairs(np.array([[0, 0, 5, 5]])[:count]) == []


@pytest.mark.parametrize("seed", range(30))
def test_groups_follow_chains_of_links_and_are_numbered_by_their_first_members(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 40))
    links = rng.integers(count, size=(rng.integers(count + 1), 2))
    merged = [{thing} for thing in range(count)]
    for link in links.tolist():
        joined = set().union(*(group for group in merged if not group.isdisjoint(link)))
        merged = [group for group in merged if group.isdisjoint(link)] + [joined]
    expected = sorted(sorted(group) for group in merged)

    groups = linked_groups(count, links[:, 0], links[:, 1])
    assert group_members(groups) == expected
    for number, members in enumerate(expected):
        assert set(groups[members]) == {number}
