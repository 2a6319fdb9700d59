"""The choices that make up one random node."""

import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from onnx import AttributeProto, helper
from onnxruntime.capi._pybind_state import get_all_operator_schema

from oracle import Weight, node_model, seeded

OLDEST_OPSET, NEWEST_OPSET = 7, 26  # Those that both engines run.
FLAG = [0, 1]
GENERATORS = {}


def read_schemas():
    """For each op, ONNX Runtime's schema by the opset that brought it."""
    schemas = defaultdict(dict)
    for schema in sorted(get_all_operator_schema(), key=lambda schema: schema.since_version):
        if schema.since_version <= NEWEST_OPSET and not schema.deprecated:
            name = f"{schema.domain}.{schema.name}".lstrip(".")
            schemas[name][max(schema.since_version, OLDEST_OPSET)] = schema
    return dict(schemas)


SCHEMAS = read_schemas()


@dataclass
class Generator:
    function: Callable
    since: int
    share: int  # Nodes in each round: more where there is much to combine and little to compile.


def generates(*ops, since=OLDEST_OPSET, share=1):
    def register(function):
        GENERATORS.update(dict.fromkeys(ops, Generator(function, since, share)))
        return function

    return register


@dataclass
class Node:
    op: str
    opset: int
    inputs: list = field(default_factory=list)
    attrs: dict = field(default_factory=dict)
    outputs: int = 1

    def model(self):
        """Without declared shapes, so that ONNX Runtime's kernel judges it and not its checker."""
        model, feeds = node_model(
            self.op, self.inputs, self.attrs, outputs=self.outputs, opset=self.opset
        )
        for port in model.graph.input:
            port.type.tensor_type.ClearField("shape")
        return model, feeds

    def __str__(self):
        inputs = ", ".join(map(describe, self.inputs))
        return f"{self.op}-{self.opset}({inputs}) {self.attrs} -> {self.outputs}"


def describe(x):
    x = x.value if isinstance(x, Weight) else x
    if x is None:
        return "-"
    return str(x.tolist()) if x.ndim < 2 and x.size <= 8 else f"{x.dtype}{list(x.shape)}"


class Draw(random.Random):
    def node(self, op):
        generator = GENERATORS[op]
        self.opset = self.choice([opset for opset in SCHEMAS[op] if opset >= generator.since])
        self.op, self.attrs, self.outputs = op, {}, 1
        self.schema = SCHEMAS[op][self.opset]
        inputs = list(generator.function(self))
        while inputs and inputs[-1] is None:
            inputs.pop()
        self.spell_out_defaults()
        return Node(op, self.opset, inputs, self.attrs, self.outputs)

    def spell_out_defaults(self):
        for name, attribute in sorted(self.schema.attributes.items()):
            default = AttributeProto.FromString(attribute._default_value)
            if default.type and name not in self.attrs and self.chance(0.3):
                value = helper.get_attribute_value(default)
                self.attrs[name] = value.decode() if isinstance(value, bytes) else value

    def has(self, name):
        return name in self.schema.attributes

    def set(self, **attrs):
        """Gives the node those of the attributes that its opset has."""
        self.attrs |= {name: value for name, value in attrs.items() if self.has(name)}

    def vary(self, **choices):
        """Leaves each attribute out, or sets it to one of its choices."""
        for name, values in choices.items():
            if self.chance(0.7):
                self.set(**{name: self.choice(values)})

    def chance(self, probability=0.5):
        return self.random() < probability

    def maybe(self, value, probability=0.5):
        return value if self.chance(probability) else None

    def sizes(self, count, low=1, high=4):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, low_rank=1, high_rank=4):
        return self.sizes(self.randint(low_rank, high_rank))

    def axis(self, rank):
        return self.randrange(-rank if self.opset >= 11 else 0, rank)

    def axes(self, rank, repeats=False):
        """Some of the axes in any order, counted from either end."""
        count = self.randint(1, rank)
        axes = self.choices(range(rank), k=count) if repeats else self.sample(range(rank), count)
        return [axis - rank * (self.opset >= 11 and self.chance()) for axis in axes]

    def floats(self, *shape, low=-2, high=2):
        return seeded(*shape, low=low, high=high, seed=self.random())

    def integers(self, *shape, low, high, dtype=np.int64):
        """From `low` to `high`, both included."""
        return seeded(*shape, dtype=dtype, low=low, high=high + 1, seed=self.random())

    def tied(self, *shape):
        """Few distinct values, as floats or integers."""
        return self.integers(
            *shape, low=-2, high=2, dtype=self.choice([np.float32, np.int32])
        ).round()

    def listed(self, name, values):
        """A list that older opsets take as an attribute: the input, or None after setting that."""
        if values is None or self.has(name):
            self.set(**({} if values is None else {name: values}))
            return None
        return Weight(np.array(values, np.int64))
