from collections import Counter
from itertools import combinations

import groupscore
import numpy as np
import pytest
from groupscore import InputError
from groupscore.simulation.design.booklets import booklet_design, spiral
from hypothesis import given
from hypothesis import strategies as st


def pairs(design):
    return Counter(pair for booklet in design for pair in combinations(sorted(booklet), 2))


def places(design, blocks):
    return {int((column == block).sum()) for column in design.T for block in range(blocks)}


@pytest.mark.parametrize(
    ("blocks", "per_booklet", "asked", "booklets", "meetings", "in_a_position"),
    [
        (7, 3, None, 7, 1, {1}),
        (13, 3, None, 26, 1, {2}),
        (13, 4, None, 13, 1, {1}),
        (6, 2, None, 30, 2, {5}),
        (16, 6, None, 16, 2, {1}),
        (4, 4, None, 4, 4, {1}),
        (9, 3, 12, 12, 1, {1, 2}),
        (10, 4, 15, 15, 2, {1, 2}),
    ],
)
def test_the_textbook_designs_are_found(blocks, per_booklet, asked, booklets, meetings, in_a_position):
    design = booklet_design(blocks, per_booklet, asked)
    assert design.shape == (booklets, per_booklet)
    assert pairs(design) == dict.fromkeys(combinations(range(blocks), 2), meetings)
    assert places(design, blocks) == in_a_position


@given(st.integers(4, 14), st.integers(2, 4), st.integers(1, 2))
def test_a_partial_design_links_all_blocks_in_balanced_positions(blocks, per_booklet, rounds):
    design = booklet_design(blocks, per_booklet, rounds * blocks, balanced=False)
    assert places(design, blocks) == {rounds}
    assert all(len(set(booklet)) == per_booklet for booklet in design)
    reached = {0}
    for _ in range(blocks):
        reached |= {block for booklet in design if reached & set(booklet) for block in booklet}
    assert len(reached) == blocks


@pytest.mark.parametrize(
    ("sizes", "reason"),
    [
        ((7, 3, 8), "24 places cannot be shared.*Try 7 booklets"),
        ((8, 3, 8), "meet 0.857 times"),
        ((16, 6, 8), "Fisher"),
        ((22, 7, 22), "Bruck"),
        ((43, 7, 43), "Bruck"),
        ((3, 4, None), "each block once"),
        ((7, 3, 0), "no such design"),
        ((500, 3, None), "limit"),
    ],
)
def test_impossible_designs_are_refused_with_the_reason(sizes, reason):
    with pytest.raises(InputError, match=reason):
        groupscore.booklets(*sizes)


def test_blocks_keep_their_names_and_too_few_booklets_cannot_link_them():
    assert sorted(groupscore.booklets("A, B,C", 2)["position2"]) == ["A", "B", "C"]
    with pytest.raises(InputError, match="cannot link"):
        groupscore.booklets(8, 2, 4, method="partial")


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(1, 13))
def test_the_spiral_is_even_in_every_school_and_over_all(sizes, booklets):
    school = np.repeat(np.arange(len(sizes)), sizes)
    booklet = spiral(school, booklets, np.random.default_rng(1))
    for own in [booklet, *(booklet[school == each] for each in range(len(sizes)))]:
        assert np.ptp(np.bincount(own, minlength=booklets)) <= 1
