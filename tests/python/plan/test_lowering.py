"""Edges of lowering that belong to no one op."""

import numpy as np
import pytest

from oracle import Weight, ints, seeded, text_model
from tkclient import Error


@pytest.mark.parametrize("op", ["Less", "LessOrEqual", "Greater", "GreaterOrEqual"])
@pytest.mark.parametrize("bound", [-(2**40), -(2**31), 0, 2**31 - 1, 2**40])
def test_a_bound_past_32_bits_never_ties(oracle, op, bound):
    x, bound = ints(-(2**31), -1, 0, 1, 2**31 - 1), Weight(np.array(bound))
    oracle.check(op, [x, bound])
    oracle.check(op, [bound, x])


def test_a_constant_index_past_32_bits_is_out_of_range(oracle):
    model = text_model("""
        g (float[5] x) => (float[100] y) <int64[1] far = {1099511627776}, int64[1] n = {100}> {
            indices = Expand(far, n)
            y = Gather(x, indices)
        }""")
    with pytest.raises(Error, match=r"is outside \[-5, 4\]"):
        oracle.run(model, {"x": seeded(5)})


def test_many_short_rows_sort_without_padding(oracle):
    # Padded to the radix sort's chunk, these rows would be past the limit of elements.
    oracle.check("TopK", [seeded(2**23 + 1, 2), Weight(ints(1))], outputs=2)
