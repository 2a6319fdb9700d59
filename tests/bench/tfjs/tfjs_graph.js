// Runs an ONNX graph as TensorFlow.js ops, in the page. TensorFlow.js cannot read ONNX itself.
//
// As in a model made for TensorFlow, pictures stay channels-last from one convolution to the next,
// and a bias and an activation are fused into the op before them.
'use strict';

// A tensor whose ONNX axes are NCHW, held as NHWC.
class Picture {
  constructor(tensor) { this.tensor = tensor; }
}

const PICTURE_AXES = [0, 3, 1, 2];
const isPicture = (x) => x instanceof Picture;
const channelsFirst = (x) => isPicture(x) ? tf.transpose(x.tensor, PICTURE_AXES) : x;
const channelsLast = (x) => isPicture(x) ? x.tensor : tf.transpose(x, [0, 2, 3, 1]);

// Each op is given its attributes and its constant inputs once, and returns what runs each time.
const plain = (prepare) => (...known) => {
  const op = prepare(...known);
  return (...inputs) => op(...inputs.map(channelsFirst));
};
const onPicture = (op) => (x, ...others) => new Picture(op(channelsLast(x), ...others));
const elementwise = (op) => () => (...inputs) => inputs.every(isPicture)
  ? new Picture(op(...inputs.map((x) => x.tensor)))
  : op(...inputs.map(channelsFirst));
const integers = (constant) => Array.from(constant.dataSync());
const padding = ([top, left, bottom, right] = [0, 0, 0, 0]) =>
  top + left + bottom + right ? [[0, 0], [top, bottom], [left, right], [0, 0]] : 'valid';

function convolution({ strides, pads, dilations, group, activation }, _, weights) {
  const depthwise = group > 1;
  const filter = tf.transpose(weights, depthwise ? [2, 3, 0, 1] : [2, 3, 1, 0]);
  const op = depthwise ? tf.fused.depthwiseConv2d : tf.fused.conv2d;
  return onPicture((x, _, bias) =>
    op({ x, filter, bias, strides, dilations, activation, pad: padding(pads) }));
}

function gemm({ transB }, _, weights) {
  const b = transB ? tf.transpose(weights) : weights;
  return (a, _, bias) => tf.fused.matMul({ a, b, bias });
}

function resize(_, __, ___, scales) {
  const [, , down, across] = scales.dataSync();
  return onPicture((x) =>
    tf.image.resizeNearestNeighbor(x, [x.shape[1] * down, x.shape[2] * across]));
}

function concat({ axis }) {
  return (...parts) => parts.every(isPicture)
    ? new Picture(tf.concat(parts.map(channelsLast), PICTURE_AXES[axis]))
    : tf.concat(parts.map(channelsFirst), axis);
}

// The elements from `start` up to `end` along one axis.
function cut(x, axis, start, end) {
  if (isPicture(x)) return new Picture(cut(x.tensor, PICTURE_AXES[axis], start, end));
  const only = (value, otherwise) => x.shape.map((_, at) => at === axis ? value : otherwise);
  return tf.slice(x, only(start, 0), only(Math.min(end, x.shape[axis]) - start, -1));
}

function split({ axis }, _, sizes) {
  let end = 0;
  const ranges = integers(sizes).map((size) => [end, end += size]);
  return (x) => ranges.map((range) => cut(x, axis, ...range));
}

function slice(_, __, ...bounds) {
  const [[start], [end], [axis]] = bounds.map(integers);
  return (x) => cut(x, axis, start, end);
}

function reshape(_, __, shape) {
  const sizes = integers(shape);
  return (x) => tf.reshape(x, sizes.map((size, axis) => size || x.shape[axis]));
}

// TensorFlow.js has it for the last axis alone.
function softmax({ axis }) {
  return (x) => {
    const last = x.rank - 1;
    if (axis === last || axis === -1) return tf.softmax(x);
    const swap = x.shape.map((_, at) => at === axis ? last : at === last ? axis : at);
    return tf.transpose(tf.softmax(tf.transpose(x, swap)), swap);
  };
}

const OPS = {
  Add: elementwise(tf.add),
  Cast: plain(() => (x) => tf.cast(x, 'float32')),
  Concat: concat,
  Conv: convolution,
  Div: elementwise(tf.div),
  Erf: elementwise(tf.erf),
  Flatten: plain(() => (x) => tf.reshape(x, [x.shape[0], -1])),
  Gather: plain(({ axis }) => (x, indices) => tf.gather(x, indices, axis)),
  Gemm: plain(gemm),
  GlobalAveragePool: () => onPicture((x) => tf.mean(x, [1, 2], true)),
  MatMul: plain(() => (a, b) => tf.matMul(a, b)),
  MaxPool: ({ kernel_shape, strides, pads }) =>
    onPicture((x) => tf.maxPool(x, kernel_shape, strides, padding(pads))),
  Mul: elementwise(tf.mul),
  Pow: elementwise(tf.pow),
  ReduceMean: plain(({ axes, keepdims }) => (x) => tf.mean(x, axes, Boolean(keepdims))),
  Relu: elementwise(tf.relu),
  Reshape: plain(reshape),
  Resize: resize,
  Sigmoid: elementwise(tf.sigmoid),
  Slice: slice,
  Softmax: plain(softmax),
  Split: split,
  Sqrt: elementwise(tf.sqrt),
  Sub: elementwise(tf.sub),
  Transpose: plain(({ perm }) => (x) => tf.transpose(x, perm)),
  Unsqueeze: plain(({ axes: [axis] }) => (x) => tf.expandDims(x, axis)),
};

// Returns a function that runs the graph, from its inputs on the host to its output on the host.
function loadGraph({ nodes, weights, inputs, output }, buffer) {
  const missing = [...new Set(nodes.map(({ op }) => op))].filter((op) => !OPS[op]);
  if (missing.length)
    throw new Error(`it reads no ONNX, and the benchmark's translator lacks ${missing.length} of the ops`);

  const upload = (listed) => listed.map(({ name, dtype, shape, offset }) => {
    const Elements = dtype === 'int32' ? Int32Array : Float32Array;
    const data = new Elements(buffer, offset, tf.util.sizeFromShape(shape));
    return [name, tf.tensor(data, shape, dtype)];
  });
  const constants = new Map(upload(weights));
  const steps = nodes.map((node) => ({
    ...node,
    run: OPS[node.op](node.attrs, ...node.inputs.map((name) => constants.get(name))),
  }));
  const compute = () => {
    const values = new Map([...constants, ...upload(inputs)]);
    for (const step of steps) {
      const results = [step.run(...step.inputs.map((name) => values.get(name)))].flat();
      step.outputs.forEach((name, i) => values.set(name, results[i]));
    }
    return channelsFirst(values.get(output));
  };
  // The data is read outside tidy(), which would search every element of it for tensors.
  return () => {
    const result = tf.tidy(compute), data = result.dataSync();
    result.dispose();
    return data;
  };
}
