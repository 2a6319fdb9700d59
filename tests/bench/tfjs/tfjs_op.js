// Times one workload on TensorFlow.js's WebGL back end.
//
// Usage: node tfjs_op.js WORKLOAD RUNS FOLDER INPUTS
// INPUTS is a JSON list of [dtype, shape], whose data are FOLDER/0, FOLDER/1 and so on. The result
// goes to FOLDER/output. Prints the renderer, and then each run's milliseconds, one a line.
'use strict';
const fs = require('fs');
const { withPage } = require('./browser');

// Runs in the page.
function timeWorkload({ name, runs, inputs }) {
  const ops = {
    cumsum_1k: (x) => tf.cumsum(x),
    cumsum_1m: (x) => tf.cumsum(x),
    cumsum_1024x1024_axis0: (x) => tf.cumsum(x, 0),
    cumprod_1024x1024_axis1: (x) => tf.cumprod(x, 1, true, true),
    pad_1x256x256x16: (x) => tf.pad(x, [[0, 0], [2, 2], [2, 2], [0, 0]]),
    add_n_8x1m: (...terms) => tf.addN(terms),
    gather_8192x128_by_8192: (x, indices) => tf.gather(x, indices),
    segment_sum_16384x64_into_64: (x, ids) => tf.unsortedSegmentSum(x, ids, 64),
    matmul_512: (a, b) => tf.matMul(a, b),
    conv3x3_56x56x64: (x, filter) => tf.conv2d(x, filter, 1, 'same'),
  };
  // Each side convolves in its own layout, and changing layout is not timed.
  const layouts = {
    conv3x3_56x56x64: { inputs: [[0, 2, 3, 1], [2, 3, 1, 0]], output: [0, 3, 1, 2] },
  };

  const upload = ({ data, shape, dtype }) => tf.tensor(data, shape, dtype);
  const download = (x) => ({ data: x.dataSync(), shape: x.shape, dtype: x.dtype });
  function onHost(op, arrays) {
    let result; // Not returned from tidy(), which would search every element of it for tensors.
    tf.tidy(() => { result = download(op(...arrays.map(upload))); });
    return result;
  }
  const transpose = (array, order) => order ? onHost((x) => tf.transpose(x, order), [array]) : array;

  const arrays = inputs.map((input, i) => transpose(input, layouts[name]?.inputs[i]));
  const times = [];
  let output;
  while (times.length < runs) {
    const start = performance.now();
    output = onHost(ops[name], arrays);
    times.push(performance.now() - start);
  }
  return { times, data: transpose(output, layouts[name]?.output).data };
}

function readInput(path, dtype, shape) {
  const { buffer } = new Uint8Array(fs.readFileSync(path));
  return { dtype, shape, data: dtype === 'int32' ? new Int32Array(buffer) : new Float32Array(buffer) };
}

const [name, runs, folder, listed] = process.argv.slice(2);
withPage(async (page, renderer) => {
  const inputs = JSON.parse(listed).map(([dtype, shape], i) => readInput(`${folder}/${i}`, dtype, shape));
  const { times, data } = await page.evaluate(timeWorkload, { name, runs: +runs, inputs });
  fs.writeFileSync(`${folder}/output`, data);
  console.log([renderer, ...times].join('\n'));
});
