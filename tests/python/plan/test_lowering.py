"""Edges of lowering that belong to no one op."""

import numpy as np
import pytest

from oracle import Oracle, Weight, ints, seeded, text_model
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


def test_nodes_that_repeat_are_computed_once(client):
    model = text_model("""g (bool[N] mask) => (int64[1, A] a, int64[1, B] b, int64[1, C] c) {
        a = NonZero(mask)
        b = NonZero(mask)
        others = Not(mask)
        c = NonZero(others)
    }""")
    before = client.stats()["plans_built"]
    Oracle(client).check_model(model, {"mask": np.array([True, False, True, True, False])})
    assert client.stats()["plans_built"] - before == 3  # one pause for each mask


def test_nodes_that_differ_in_an_attribute_or_a_constant_are_not(client):
    model = text_model("""g (float[N] x) => (float[N] a, float[N] b, float[N] c, float[N] d) {
        zero = Constant<value_float = 0.0>()
        one = Constant<value_float = 1.0>()
        a = LeakyRelu<alpha = 0.1>(x)
        b = LeakyRelu<alpha = 0.2>(x)
        c = Add(x, zero)
        d = Add(x, one)
    }""")
    Oracle(client).check_model(model, {"x": np.array([-1, 2], np.float32)})


@pytest.mark.parametrize("op", ["RandomUniformLike", "RandomNormalLike", "Bernoulli"])
def test_random_nodes_that_look_alike_draw_apart(client, op):
    model = text_model(f"g (float[N] x) => (float[N] a, float[N] b) {{ a = {op}(x) b = {op}(x) }}")
    a, b = Oracle(client).run(model, {"x": np.full(200, 0.5, np.float32)})
    assert (a != b).any()
