"""Token-by-token decoding: donated caches, updated in place on one plan."""

import sys
from itertools import islice

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from commands import TOP
from faulty_daemon import FaultyDaemon
from oracle import IR_VERSION, MICROSOFT, ints, onnx_runtime, seeded, text_model
from private_daemon import Daemon
from tkclient import Client, Error

sys.path.append(str(TOP / "client/examples"))
from chat import Decoder

LAYERS, HEADS, SHARED, HEAD, WORDS, LONGEST = 3, 6, 2, 16, 50, 1024
WIDTH = HEADS * HEAD
GROUPED = "com.microsoft.GroupQueryAttention"


def tiny_decoder():
    """SmolLM2's graph, as onnxruntime-genai's builder writes it, with seeded weights."""
    angles = np.outer(np.arange(LONGEST), 1e4 ** -np.linspace(0, 1, HEAD // 2)).astype(np.float32)
    weights = {"cos": np.cos(angles), "sin": np.sin(angles), "axes": ints(1), "one": np.int64(1)}
    nodes = []

    def add(op, *inputs, outputs=None, **attrs):
        domain, _, op = op.rpartition(".")
        outputs = outputs or [f"t{len(nodes)}"]
        nodes.append(helper.make_node(op, inputs, outputs, domain=domain, **attrs))
        return outputs[0]

    def weight(*shape):
        name = f"w{len(weights)}"
        weights[name] = seeded(*shape, seed=len(weights)) / np.float32(shape[0] ** 0.5)
        return name

    def skip_norm(skip, x):
        names = [f"t{len(nodes)}", "", "", f"sum{len(nodes)}"]
        op = f"{MICROSOFT}.SkipSimplifiedLayerNormalization"
        return add(op, skip, x, "gamma", outputs=names, epsilon=1e-5), names[3]

    weights["gamma"] = seeded(WIDTH, low=0.5, high=1.5)
    filled = add("ReduceSum", "attention_mask", "axes", keepdims=0)
    last = add("Cast", add("Sub", filled, "one"), to=TensorProto.INT32)
    total = add("Cast", add("Gather", add("Shape", "attention_mask"), "one"), to=TensorProto.INT32)
    skip = add("Gather", weight(WORDS, WIDTH), "input_ids")
    x = add("SimplifiedLayerNormalization", skip, "gamma")
    pasts, presents = [], []
    for layer in range(LAYERS):
        pasts += [f"past_key_values.{layer}.{part}" for part in ("key", "value")]
        presents += [f"present.{layer}.{part}" for part in ("key", "value")]
        packed = add("MatMul", x, weight(WIDTH, (HEADS + 2 * SHARED) * HEAD))
        inputs = [packed, "", "", *pasts[-2:], last, total, "cos", "sin"]
        attrs = {"num_heads": HEADS, "kv_num_heads": SHARED, "do_rotary": 1}
        x = add(GROUPED, *inputs, outputs=[f"heads{layer}", *presents[-2:]], **attrs)
        x, skip = skip_norm(skip, add("MatMul", x, weight(WIDTH, WIDTH)))
        gate, up = (add("MatMul", x, weight(WIDTH, 2 * WIDTH)) for _ in range(2))
        x = add("Mul", add("Mul", gate, add("Sigmoid", gate)), up)
        x, skip = skip_norm(skip, add("MatMul", x, weight(2 * WIDTH, WIDTH)))
    add("MatMul", x, weight(WIDTH, WORDS), outputs=["logits"])

    declare = helper.make_tensor_value_info
    inputs = [
        declare(name, TensorProto.INT64, [1, None]) for name in ("input_ids", "attention_mask")
    ]
    inputs += [declare(name, TensorProto.FLOAT, [1, SHARED, None, HEAD]) for name in pasts]
    outputs = [declare(name, TensorProto.FLOAT, None) for name in ["logits", *presents]]
    initializers = [numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items()]
    graph = helper.make_graph(nodes, "decoder", inputs, outputs, initializers)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


MODEL = tiny_decoder()


def logits_without_a_cache(tokens):
    feeds = {port.name: np.zeros((1, SHARED, 0, HEAD), np.float32) for port in MODEL.graph.input}
    feeds |= {"input_ids": tokens[None], "attention_mask": np.ones_like(tokens)[None]}
    return onnx_runtime(MODEL, feeds)[0][0]


def start(client, capacity):
    return Decoder(client, client.load(MODEL.SerializeToString()), capacity)


def resident(client, array):
    return client.op("Identity", [array], keep=True)[0]


@pytest.fixture(scope="module", params=["llvmpipe", "amd", "mali", "baseline"])
def family_daemon(request):
    flags = ["--baseline"] if request.param == "baseline" else ["--family", request.param]
    with Daemon(*flags) as daemon:
        yield daemon


@pytest.fixture
def any_client(family_daemon):
    with Client(family_daemon.socket, timeout=300) as client:
        yield client


def test_steps_match_onnx_runtime_though_unfilled_slots_hold_nan(any_client):
    tokens = seeded(600, dtype=np.int64, low=0, high=WORDS)
    expected = logits_without_a_cache(tokens)
    decoder = start(any_client, len(tokens))
    for name, zeros in decoder.cache.items():
        decoder.cache[name] = resident(any_client, np.full(zeros.shape, np.nan, np.float32))
    for count in [7, 1, 1, 1, 500, 1, 1, 1, 1, 85, 1]:
        end = decoder.length + count
        logits = decoder.feed(tokens[end - count : end])
        np.testing.assert_allclose(logits, expected[end - 1], rtol=1e-3, atol=1e-4)
    assert decoder.length == decoder.capacity


def test_a_hundred_tokens_take_one_plan(client):
    tokens = start(client, 128).generate([1, 2, 3])
    written = list(islice(tokens, 3))
    plans = client.stats()["plans_built"]
    written += islice(tokens, 97)
    assert client.stats()["plans_built"] == plans
    expected = logits_without_a_cache(ints(1, 2, 3, *written[:-1]))
    assert written == list(expected[2:].argmax(-1))


def test_a_step_takes_few_dispatches_and_none_copies_the_cache(client):
    decoder = start(client, LONGEST)
    inputs = {name: tensor.donate() for name, tensor in decoder.cache.items()}
    inputs |= {"input_ids": [[1]], "attention_mask": [[1] + [0] * (LONGEST - 1)]}
    pending = client.submit_infer(decoder.model, inputs, keep=decoder.presents, profile=True)
    pending.result()
    rows = pending.report["profile"]
    assert len(rows) <= 11 * LAYERS + 8
    assert sum(row["kernel"] == "attention" for row in rows) == LAYERS
    assert max(row["bytes"] for row in rows if row["kernel"] == "map") < SHARED * LONGEST * HEAD


def test_onnx_attention_reads_a_cache_that_tensor_scatter_updates(any_client):
    model = text_model(
        """g (float[2,4,1,8] q, float[2,2,1,8] k, float[2,2,1,8] v, float[2,2,40,8] keys,
              float[2,2,40,8] values, int64[2] at, int64[2] lengths)
           => (float[2,4,1,8] y, float[2,2,40,8] new_keys, float[2,2,40,8] new_values) {
            new_keys = TensorScatter(keys, k, at)
            new_values = TensorScatter(values, v, at)
            y = Attention(q, new_keys, new_values, , , , lengths)
        }""",
        opset=24,
    )
    loaded = any_client.load(model.SerializeToString())
    host = {"keys": seeded(2, 2, 40, 8), "values": seeded(2, 2, 40, 8, seed=1)}
    at = ints(0, 33)
    for cache in host.values():
        cache[0, :, at[0] :] = cache[1, :, at[1] :] = np.nan
    kept = {name: resident(any_client, cache) for name, cache in host.items()}
    for step in range(4):
        q, k, v = (seeded(2, n, 1, 8, seed=3 * step + i) for i, n in enumerate((4, 2, 2)))
        feeds = {"q": q, "k": k, "v": v, "at": at + step, "lengths": at + step + 1}
        feeds |= {name: cache.donate() for name, cache in kept.items()}
        outputs = any_client.infer(loaded, feeds, keep=["new_keys", "new_values"])
        kept = {name: outputs[f"new_{name}"] for name in kept}
        for row, end in enumerate(at + step + 1):
            host["keys"][row, :, end - 1], host["values"][row, :, end - 1] = (
                k[row, :, 0],
                v[row, :, 0],
            )
            keys, values = (cache[row, :, :end].repeat(2, 0) for cache in host.values())
            powers = np.exp(q[row] @ keys.swapaxes(1, 2) / 8**0.5)
            expected = powers / powers.sum(-1, keepdims=True) @ values
            np.testing.assert_allclose(outputs["y"][row], expected, rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(kept["values"].numpy(), host["values"])


def scatter(client, cache, at, **options):
    update = np.full((1, 1, cache.shape[2]), at + 1, np.float32)
    return client.submit_op("TensorScatter", [cache, update, ints(at)], keep=True, **options)


def test_a_donated_cache_needs_no_room_for_a_second():
    flags = ["--device-memory", "40M", "--resident-memory", "1G"]
    with Daemon(*flags) as daemon, Client(daemon.socket) as client:
        cache = resident(client, np.zeros((1, 4096, 1024), np.float32))
        with pytest.raises(Error, match="memory"):
            scatter(client, cache, 0).result()
        for at in range(3):
            (cache,) = scatter(client, cache.donate(), at).result()
        (rows,) = client.op("Gather", [cache, ints(0, 1, 2, 3)], {"axis": 1})
        assert list(rows[0, :, 5]) == [1, 2, 3, 0]


def test_a_tensor_that_is_not_donated_never_changes(client):
    zeros, other = (resident(client, np.zeros((1, 4, 100), np.float32)) for _ in range(2))
    model = text_model(
        """g (float[1,4,100] a, float[1,4,100] b, float[1,1,100] u)
           => (float[1,4,100] x, float[1,4,100] y) { x = TensorScatter(a, u)
                                                     y = TensorScatter(b, u) }""",
        opset=24,
    )
    feeds = {"a": zeros, "b": other.donate(), "u": np.ones((1, 1, 100), np.float32)}
    outputs = client.infer(client.load(model.SerializeToString()), feeds, keep=True)
    assert [output.numpy().sum() for output in outputs.values()] == [100, 100]
    assert not zeros.numpy().any()


@pytest.mark.parametrize("reader", ["Neg(a)", "Neg(b)", "Identity(a)"])
def test_other_readers_of_a_donated_tensor_see_it_as_it_was(client, reader):
    model = text_model(
        f"""g (float[1,4,100] a, float[1,4,100] b, float[1,1,100] u)
            => (float[1,4,100] x, float[1,4,100] y) {{ x = TensorScatter(a, u)
                                                       y = {reader} }}""",
        opset=24,
    )
    zeros = resident(client, np.zeros((1, 4, 100), np.float32)).donate()
    feeds = {"a": zeros, "b": zeros, "u": np.ones((1, 1, 100), np.float32)}
    outputs = client.infer(client.load(model.SerializeToString()), feeds, keep=True)
    assert [output.numpy().sum() for output in outputs.values()] == [100, 0]


def test_a_request_that_still_waits_keeps_its_input(client):
    cache = resident(client, np.zeros((1, 512, 512), np.float32))
    busy = [client.submit_op("MatMul", [seeded(512, 512)] * 2) for _ in range(4)]
    reading = client.submit_op("Neg", [cache], priority="low")
    (updated,) = scatter(client, cache.donate(), 0, priority="high").result()
    assert not reading.result()[0].any()
    assert updated.numpy().sum() == 512
    for request in busy:
        request.result()


def test_a_second_id_of_an_updated_tensor_never_changes(client):
    model = text_model(
        """g (float[1,4,100] a, float[1,1,100] u) => (float[1,4,100] x, float[1,4,100] y) {
            x = TensorScatter(a, u)
            y = Identity(x) }""",
        opset=24,
    )
    zeros = resident(client, np.zeros((1, 4, 100), np.float32))
    feeds = {"a": zeros.donate(), "u": np.ones((1, 1, 100), np.float32)}
    outputs = client.infer(client.load(model.SerializeToString()), feeds, keep=True)
    assert scatter(client, outputs["x"].donate(), 1).result()[0].numpy().sum() == 300
    assert outputs["y"].numpy().sum() == 100


def test_a_failed_request_leaves_no_cache_behind(client):
    cache = resident(client, np.zeros((1, 4, 8), np.float32))
    reference = cache._reference
    update = {"dtype": "float32", "shape": [1, 1, 8], "data": [1] * 8}
    inputs = [reference | {"donate": True}, update, {"dtype": "int64", "shape": [1], "data": [4]}]
    with pytest.raises(Error, match="priority"):
        client.call("op", {"op": "TensorScatter", "inputs": inputs, "priority": "never"})
    assert not cache.numpy().any()
    with pytest.raises(Error, match="write index 4 is outside"):
        client.call("op", {"op": "TensorScatter", "inputs": inputs})
    with pytest.raises(Error, match="no resident tensor"):
        cache.numpy()
    with pytest.raises(Error, match="only a resident tensor can be donated"):
        client.call("op", {"op": "Neg", "inputs": [update | {"donate": True}]})


@pytest.mark.parametrize("order", ["drop", "starve-dispatch"])
def test_an_update_that_the_driver_spoils_fails_and_is_not_run_again(order):
    with FaultyDaemon("ordered") as daemon, Client(daemon.socket) as client:
        cache = resident(client, np.zeros((1, 4, 8), np.float32))
        (cache,) = scatter(client, cache.donate(), 0).result()
        daemon.order(order, 1)
        with pytest.raises(Error):
            scatter(client, cache.donate(), 1).result()
        with pytest.raises(Error, match="no resident tensor"):
            client.call("tensor.free", cache._reference)


def test_a_graph_that_pauses_updates_its_cache_too(client):
    """total_sequence_length is an input here, which planning has to read."""
    q, past = seeded(1, 1, 32), seeded(1, 1, 8, 8)
    inputs = [q, None, None, past, past, np.int32([2]), np.int32(8)]
    attrs = {"num_heads": 2, "kv_num_heads": 1}
    y, *_ = client.op(GROUPED, inputs, attrs, num_outputs=3)
    inputs[3:5] = (resident(client, past).donate() for _ in range(2))
    again, keys, _ = client.op(GROUPED, inputs, attrs, num_outputs=3, keep=[1, 2])
    np.testing.assert_allclose(again, y, atol=1e-6)
    past[0, 0, 2] = q[0, 0, 16:24]
    np.testing.assert_array_equal(keys.numpy(), past)
