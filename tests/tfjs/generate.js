#!/usr/bin/env node
// Usage: node generate.js SEED OUT.jsonl     (tfjs.jsonl is seed 1)
// Invents inputs and records what the TensorFlow.js 4.22.0 CPU back end returns.
// Needs @tensorflow/tfjs-core and @tensorflow/tfjs-backend-cpu installed in the current folder.
// Encoding: bools are 0/1; floats are short decimals that round to the exact
// float32; non-finite floats are "nan", "inf", "-inf"; -0 is written as 0.
// Calls that tfjs gets wrong are never generated.
'use strict';
const fs = require('fs'), path = require('path');
const [seedArg, outFile] = process.argv.slice(2);
if (!/^\d+$/.test(seedArg || '') || !outFile) {
  console.error('usage: generate.js SEED OUT.jsonl');
  process.exit(2);
}
const load = require('module').createRequire(path.resolve('x.js'));
const tf = load('@tensorflow/tfjs-core');
load('@tensorflow/tfjs-backend-cpu');
tf.enableProdMode();

// ---- random numbers (Weyl sequence through an integer hash) and tensors ----
let state = Math.imul(Number(seedArg), 0x2545f491) >>> 0;
function rand() {
  let z = state = (state + 0x9e3779b9) >>> 0;
  z = Math.imul(z ^ (z >>> 16), 0x85ebca6b);
  z = Math.imul(z ^ (z >>> 13), 0xc2b2ae35);
  return ((z ^ (z >>> 16)) >>> 0) / 2 ** 32;
}
const int = (lo, hi) => lo + Math.floor(rand() * (hi - lo + 1));
const pick = a => a[int(0, a.length - 1)];
const times = (n, f) => Array.from({length: n}, (_, i) => f(i));
const size = shape => shape.reduce((a, b) => a * b, 1);
const sign = () => pick([1, -1]);
const RANKS = [1, 2, 3, 4, 5, 6];
const F = 'float32', I = 'int32', B = 'bool', INT_MAX = 2 ** 31 - 1;
const NON_FINITE = {nan: NaN, inf: Infinity, neginf: -Infinity};

function shapeOf(rank, cap = 200, min = 1) {
  const hi = [0, 40, 12, 7, 5, 4, 4][rank];
  const s = times(rank, () => int(2, hi));
  cap = Math.max(cap, min ** rank);
  while (size(s) > cap) { const d = int(0, rank - 1); if (s[d] > min) s[d]--; }
  return s;
}
const withDim = (s, d, n) => s.map((v, i) => i === d ? n : v);
const tensor = (dtype, shape, f) => ({dtype, shape, data: times(size(shape), f)});
const VALUE = {[F]: () => int(-9999, 9999) / 1000, [I]: () => int(-999, 999), [B]: () => int(0, 1)};
const any = (dtype, shape) => tensor(dtype, shape, VALUE[dtype]);
// Mostly positive terms: sums do not cancel, so their order hardly matters.
const terms = (dtype, shape) => dtype === F ? tensor(F, shape, () => int(-1000, 4000) / 1000) : any(dtype, shape);
// Odd and above 2^24, so no float32 holds it.
const big = (max = INT_MAX) => sign() * (int(2 ** 24 + 1, max - 1) | 1);
function bigInts(shape) {
  const t = tensor(I, shape, () => big());
  t.data[0] = INT_MAX; t.data[t.data.length - 1] = -INT_MAX - 1;
  return t;
}
function withNonFinite(t) {
  const at = int(0, t.data.length - 3);
  t.data.splice(at, 3, NaN, Infinity, -Infinity);
  return t;
}
const indices = (shape, n) => tensor(I, shape, () => int(0, n - 1));
const list = data => ({dtype: I, shape: [data.length], data});
// Leaves out about half of the attrs that equal their default.
const DEFAULTS = {axis: 0, exclusive: false, reverse: false, value: 0, batch_dims: 0};
const sparse = attrs => Object.fromEntries(
    Object.entries(attrs).filter(([k, v]) => v !== DEFAULTS[k] || rand() < 0.5));

// ---- running and recording ----
const RUN = {
  cumsum: ([x], a) => tf.cumsum(x, a.axis, a.exclusive, a.reverse),
  cumprod: ([x], a) => tf.cumprod(x, a.axis, a.exclusive, a.reverse),
  pad: ([x], a) => tf.pad(x, a.paddings, a.value),
  mirror_pad: ([x], a) => tf.mirrorPad(x, a.paddings, a.mode),
  add_n: xs => tf.addN(xs),
  gather: ([x, i], a) => tf.gather(x, i, a.axis, a.batch_dims),
  unsorted_segment_sum: ([x, i], a) => tf.unsortedSegmentSum(x, i, a.num_segments),
};
function shortFloat(v) {
  if (!Number.isFinite(v)) return v;
  for (let p = 1; ; p++) {
    const s = Number(v.toPrecision(p));
    if (Math.fround(s) === Math.fround(v)) return s;
  }
}
const encode = (_, v) => typeof v !== 'number' || Number.isFinite(v) ? v : v > 0 ? 'inf' : v < 0 ? '-inf' : 'nan';
const lines = [], counts = {};
function record(op, label, inputs, attrs, wantError) {
  const n = counts[op] = (counts[op] || 0) + 1;
  const c = {name: `${op}_${String(n).padStart(3, '0')}_${label}`, op, inputs, attrs};
  tf.tidy(() => {
    const xs = inputs.map(t => tf.tensor(t.data, t.shape, t.dtype));
    let y;
    try { y = RUN[op](xs, attrs); } catch (e) {
      if (!wantError) throw new Error(`${c.name}: ${e.message}`);
      c.error = true;
      return;
    }
    if (wantError) throw new Error(`${c.name}: tfjs accepted an invalid call`);
    const data = Array.from(y.dataSync());
    c.output = {dtype: y.dtype, shape: y.shape, data: y.dtype === F ? data.map(shortFloat) : data};
  });
  lines.push(JSON.stringify(c, encode));
}
const ok = (op, label, inputs, attrs = {}) => record(op, label, inputs, attrs, false);
const bad = (op, label, inputs, attrs = {}) => record(op, 'error_' + label, inputs, attrs, true);

// ---- cases ----
function scans(op) {
  const sum = op === 'cumsum';
  let turn = int(0, 3);
  const flags = (k = turn++) => ({exclusive: !!(k & 1), reverse: !!(k & 2)});
  // Calls f(flat position of step j) once for each line along the axis.
  const eachLine = (shape, axis, f) => {
    const inner = size(shape.slice(axis + 1));
    for (let o = 0; o < size(shape.slice(0, axis)); o++)
      for (let i = 0; i < inner; i++) f(j => (o * shape[axis] + j) * inner + i);
  };
  function input(dtype, shape, axis) {
    const n = shape[axis];
    if (sum || dtype === B) return terms(dtype, shape);
    if (dtype === F) {
      const w = n > 64 ? 200 : 1500;
      return tensor(F, shape, () => (rand() < 0.1 ? -1 : 1) * (10000 + int(-w, w)) / 10000);
    }
    const t = tensor(I, shape, sign);  // at most 12 factors above 1: 5^12 fits
    eachLine(shape, axis, at => times(Math.min(n, 12), () => t.data[at(int(0, n - 1))] = sign() * int(2, 5)));
    return t;
  }
  const add = (label, x, axis, f = flags()) => ok(op, label, [x], sparse({axis, ...f}));

  for (const r of RANKS) for (let axis = 0; axis < r; axis++) {
    const s = shapeOf(r);
    add(`rank${r}_axis${axis}`, input(pick([F, F, I]), withDim(s, axis, Math.max(s[axis], int(2, 3))), axis), axis);
  }
  const lengths = [1, 2, 3, 5, 7, 9, 15, 17, 31, 33, 63, 65, 127, 129, 255, 257, 511, 513, 1023, 1025,
    pick([32, 64, 256]), 1024, pick([11, 13, 37, 53, 97]), pick([331, 521, 769, 1021])];
  for (const n of lengths) {
    const k = n > 300 ? 2 : int(2, 4);
    const [s, axis] = pick([[[n], 0], [[k, n], 1], [[n, k], 0], [[1, n, k], 1]]);
    add(`len${n}`, input(pick([F, F, F, I]), s, axis), axis);
  }
  for (let k = 0; k < 4; k++) {
    add('len1_flags', input(F, [int(2, 6), 1], 1), 1, flags(k));
    const n = int(5, 24), s = [int(2, 4), n];
    const x = tensor(I, s, sum ? () => big(Math.floor(INT_MAX / n)) : sign);
    if (!sum) eachLine(s, 1, at => {  // 4097^2 > 2^24, 26001^2 * 3 < 2^31
      const j = int(1, n - 4);
      [int(4097, 26001) | 1, 3, int(4097, 26001) | 1].forEach((v, i) => x.data[at(j + i)] *= v);
    });
    add('int32_above_2p24', x, 1, flags(k));
    // Four lines: NaN, Inf, Inf then the value that turns it to NaN, and a clean one.
    const m = int(9, 70), axis = int(0, 1), y = input(F, axis ? [4, m] : [m, 4], axis);
    let line = 0;
    eachLine(y.shape, axis, at => {
      const j = int(2, m - 5);
      if (line < 3) y.data[at(j)] = [NaN, sign() * Infinity, Infinity][line];
      if (line++ === 2) y.data[at(j + 2)] = sum ? -Infinity : 0;
    });
    add('nonfinite_no_leak', y, axis, flags(k));
  }
  for (const reverse of [false, true]) {  // an exclusive scan never reads the final element
    const x = input(F, [int(3, 40)], 0);
    x.data[reverse ? 0 : x.data.length - 1] = pick([NaN, Infinity]);
    add('nonfinite_unread', x, 0, {exclusive: true, reverse});
  }
  if (!sum) for (const dtype of [F, I]) {  // defeats "inclusive divided by x"
    const x = input(dtype, [int(7, 30)], 0);
    x.data[int(2, x.data.length - 3)] = 0;
    add('zero_factor', x, 0, {exclusive: true, reverse: dtype === I});
  }
  add('empty_1d', any(F, [0]), 0);
  add('empty_scan_axis', any(I, [int(2, 5), 0, int(1, 4)]), 1);
  add('empty_other_axis', any(F, [0, int(2, 9)]), 1);
  add('bool_to_int32', tensor(B, [int(2, 4), int(5, 12)], () => +(rand() < 0.8)), 1);
  for (const r of [1, 3]) ok(op, 'defaults', [input(F, shapeOf(r, 100, 2), 0)]);
}

function pads() {
  const op = 'pad';
  // Random paddings, reduced until the output is small.
  function paddingsFor(s) {
    const p = s.map(() => [int(0, 3), int(0, 3)]);
    p[int(0, s.length - 1)][int(0, 1)] ||= 1;
    while (size(s.map((n, d) => n + p[d][0] + p[d][1])) > 900) {
      const q = pick(p), e = int(0, 1);
      if (q[e]) q[e]--;
    }
    return p;
  }
  const add = (label, x, value, paddings = paddingsFor(x.shape)) => ok(op, label, [x], sparse({paddings, value}));
  for (const r of RANKS) for (const dtype of [F, I, B])
    add(`rank${r}_${dtype}`, any(dtype, shapeOf(r, 72)), rand() < 0.3 ? 0 : VALUE[dtype]());
  for (const n of [1, 2, 3, pick([31, 33]), pick([127, 129]), pick([255, 257]), pick([1023, 1025])])
    add(`len${n}`, any(F, [n]), VALUE[F](), [[int(1, 9), int(0, 9)]]);
  for (const [label, v] of Object.entries(NON_FINITE)) add(`value_${label}`, any(F, shapeOf(int(1, 3), 40)), v);
  add('nonfinite_data', withNonFinite(any(F, shapeOf(2, 40, 2))), 0);
  add('int32_above_2p24', bigInts(shapeOf(2, 40)), big());
  add('value_int32_max', any(I, shapeOf(1)), INT_MAX);
  add('value_int32_min', any(I, shapeOf(2, 30)), -INT_MAX - 1);
  add('no_padding', any(F, shapeOf(3, 60)), 5, times(3, () => [0, 0]));
  add('before_only', any(F, shapeOf(2, 40)), -1.5, times(2, () => [int(1, 4), 0]));
  add('after_only', any(F, shapeOf(2, 40)), 2.25, times(2, () => [0, int(1, 4)]));
  add('wider_than_input', any(I, [int(1, 3)]), 7, [[int(100, 300), int(30, 70)]]);
  add('empty_1d_filled', any(F, [0]), VALUE[F](), [[int(1, 4), int(1, 4)]]);
  add('empty_3d_filled', any(I, [int(2, 4), 0, int(2, 4)]), VALUE[I](), [[0, 1], [int(1, 3), 1], [1, 0]]);
  add('empty_stays_empty', any(F, [int(2, 6), 0]), 1, [[1, 2], [0, 0]]);
  for (const dtype of [F, I]) ok(op, 'default_value', [any(dtype, shapeOf(2, 40))], {paddings: [[1, int(0, 2)], [int(0, 2), 2]]});
  bad(op, 'no_paddings', [any(F, shapeOf(2, 12))]);
  const n = int(2, 9);
  bad(op, 'negative_output_size', [any(F, [n])], {paddings: [[-n - int(1, 4), 0]]});
}

function mirrorPads() {
  const op = 'mirror_pad';
  for (const mode of ['reflect', 'symmetric']) {
    const most = n => mode === 'reflect' ? n - 1 : n;
    function paddingsFor(s) {
      const p = s.map(n => [int(Math.min(1, most(n)), most(n)), int(0, most(n))]).map(q => rand() < 0.5 ? q : q.reverse());
      while (size(s.map((n, d) => n + p[d][0] + p[d][1])) > Math.max(700, 2 * size(s))) {
        const q = pick(p), e = int(0, 1);
        if (q[e]) q[e]--;
      }
      return p;
    }
    const add = (label, x, paddings = paddingsFor(x.shape)) => ok(op, `${mode}_${label}`, [x], {paddings, mode});
    for (const r of RANKS) add(`rank${r}`, any(pick([F, F, I]), shapeOf(r, 96, 2)));
    for (const s of [[1], [2], [3], shapeOf(2, 30)])
      add('widest', any(F, s), s.map(n => [most(n), most(n)]));
    for (const n of [pick([63, 65]), pick([257, 511, 513])]) add(`len${n}`, any(F, [n]));
    add('bool', any(B, shapeOf(2, 40, 2)));
    add('int32_above_2p24', bigInts(shapeOf(2, 24, 2)));
    add('nonfinite_data', withNonFinite(any(F, shapeOf(2, 24, 2))));
    add('no_padding', any(F, shapeOf(2, 30)), [[0, 0], [0, 0]]);
    const s = shapeOf(2, 20, 2), x = any(F, s);
    bad(op, `${mode}_before_too_wide`, [x], {paddings: [[most(s[0]) + 1, 0], [0, 0]], mode});
    bad(op, `${mode}_after_too_wide`, [x], {paddings: [[0, 0], [0, most(s[1]) + 1]], mode});
    bad(op, `${mode}_negative`, [x], {paddings: [[0, 1], [-1, 0]], mode});
    bad(op, `${mode}_pads_empty_axis`, [any(F, [0])], {paddings: [[1, 0]], mode});
  }
  ok(op, 'symmetric_empty', [any(F, [0, int(2, 6)])], {paddings: [[0, 0], [1, 2]], mode: 'symmetric'});
  const x = any(F, shapeOf(2, 20, 2)), p = [1, 1];
  bad(op, 'no_mode', [x], {paddings: [p, p]});
  bad(op, 'unknown_mode', [x], {paddings: [p, p], mode: 'sideways'});
  bad(op, 'no_paddings', [x], {mode: 'reflect'});
  bad(op, 'too_few_paddings', [x], {paddings: [p], mode: 'reflect'});
  bad(op, 'too_many_paddings', [x], {paddings: [p, p, p], mode: 'symmetric'});
  bad(op, 'padding_not_a_pair', [x], {paddings: [p, [1, 1, 1]], mode: 'reflect'});
}

function addNs() {
  const op = 'add_n';
  const add = (label, n, dtype, s) => ok(op, `${label}_n${n}`, times(n, () => terms(dtype, s)));
  for (const n of [1, 2, 17, 40]) {
    add(F, n, F, shapeOf(int(1, 3), 40));
    add(I, n, I, shapeOf(int(1, 3), 40));
    const s = shapeOf(2, 12);
    ok(op, `int32_above_2p24_n${n}`, times(n, () => tensor(I, s, () => big(Math.floor(INT_MAX / n)))));
  }
  for (const n of [15, 16, 32, 33]) add('count', n, F, shapeOf(1, 20));
  for (const r of RANKS) add(`rank${r}`, int(2, 5), pick([F, F, I]), shapeOf(r, 100));
  for (const n of [1, pick([255, 257]), pick([1023, 1025])]) add(`len${n}`, int(2, 3), F, [n]);
  add('scalar', 3, F, []);
  add('scalar', 17, I, []);
  add('empty', 1, I, [0]);
  add('empty', 3, F, [int(2, 5), 0, int(1, 4)]);
  for (const n of [2, 17]) {
    const s = [int(6, 15)], xs = times(n, () => terms(F, s));
    [NaN, Infinity, -Infinity].forEach((v, i) => pick(xs).data[i] = v);
    xs[0].data[4] = Infinity; xs[n - 1].data[4] = -Infinity;
    ok(op, `nonfinite_n${n}`, xs);
  }
  const a = int(2, 4), b = a + int(1, 3);
  bad(op, 'no_inputs', []);
  bad(op, 'lengths_differ', [any(F, [a]), any(F, [b])]);
  bad(op, 'same_size_other_shape', [any(F, [a, b]), any(F, [b, a])]);
  bad(op, 'no_broadcast', [any(F, [a, b]), any(F, [1, b])]);
  bad(op, 'last_of_18_differs', times(18, i => any(I, [i < 17 ? a : b])));
  bad(op, 'mixed_dtypes', [any(F, [b]), any(I, [b])]);
}

function gathers() {
  const op = 'gather';
  const add = (label, x, i, axis, batch_dims = 0) => ok(op, label, [x, i], sparse({axis, batch_dims}));
  const axisName = a => a < 0 ? `axis_neg${-a}` : `axis${a}`;
  for (const r of RANKS) for (let axis = -r; axis < r; axis++) {  // outputs stay within rank 6
    const d = (axis + r) % r, s = shapeOf(r, 96);
    s[d] = Math.max(s[d], 2);
    const k = Math.min(pick([0, 1, 1, 2]), 7 - r);
    add(`rank${r}_${axisName(axis)}`, any(pick([F, F, I, B]), s), indices(times(k, () => int(2, 3)), s[d]), axis);
  }
  // [rank of x, axis, batch_dims, index dimensions after the batch ones]
  for (const [r, axis, b, k] of [[2, 1, 1, 1], [2, 1, 1, 0], [3, 1, 1, 2], [3, 2, 1, 1], [3, -1, 2, 1],
    [4, 2, 2, 0], [4, -2, 1, 2], [5, 3, 2, 1], [6, 4, 3, 1], [3, 1, -1, 1], [4, -1, -1, 1], [4, 2, -2, 2]]) {
    const s = shapeOf(r, 150, 2), nb = b >= 0 ? b : r - 2;
    add(`batch_dims${b < 0 ? '_neg' + -b : b}_${axisName(axis)}`, any(pick([F, I]), s),
        indices([...s.slice(0, nb), ...times(k, () => int(2, 4))], s[(axis + r) % r]), axis, b);
  }
  for (const n of [1, pick([31, 33]), pick([255, 257]), pick([1023, 1025])]) {
    const i = indices([pick([63, 65, 129])], n);
    i.data[0] = n - 1; i.data[1] = 0;
    add(`len${n}`, any(F, [n]), i, 0);
  }
  const a = int(2, 4), b = a + int(1, 4), x = any(F, [a, b]), all = list(times(b, i => b - 1 - i));
  add('many_indices', any(I, [b]), indices([pick([1023, 1025])], b), 0);
  add('scalar_result', any(F, [b]), indices([], b), 0);
  add('rank3_indices', x, indices([2, int(1, 3), 3], b), 1);
  add('rank5_indices', any(F, [b]), indices(shapeOf(5, 60), b), 0);
  add('one_index_repeated', x, list(times(int(3, 9), () => a - 1)), 0);
  add('int32_above_2p24', bigInts([a, b]), all, 1);
  add('nonfinite_data', withNonFinite(any(F, [a, b])), all, -1);
  add('nonfinite_unread', tensor(F, [a, b], i => i < b ? NaN : VALUE[F]()), list([a - 1, 1]), 0);
  add('empty_indices', x, indices([0], b), 1);
  add('empty_indices_2d', x, indices([int(2, 4), 0], a), 0);
  add('empty_slices', any(F, [b, 0]), indices([3], b), 0);
  add('empty_outer', any(I, [0, b]), indices([2], b), 1);
  add('empty_axis_and_indices', any(F, [0, b]), list([]), 0);
  ok(op, 'defaults', [x, indices([int(2, 6)], a)]);
  bad(op, 'index_equals_length', [x, list([0, a])]);
  bad(op, 'index_far_too_big', [x, list([1, INT_MAX, 0])], {axis: 1});
  bad(op, 'index_too_big_batched', [x, tensor(I, [a, 1], i => i ? 0 : b)], {axis: 1, batch_dims: 1});
  bad(op, 'index_into_empty_axis', [any(F, [0, b]), list([0])]);
  bad(op, 'axis_too_big', [x, list([0])], {axis: 2});
  bad(op, 'axis_too_small', [x, list([0])], {axis: -3});
  bad(op, 'batch_dims_above_axis', [x, indices([a, 2], a)], {axis: 0, batch_dims: 1});
  bad(op, 'batch_dims_above_indices_rank', [any(F, [a, 2, b]), indices([a], b)], {axis: 2, batch_dims: 2});
  bad(op, 'batch_dims_too_small', [x, indices([a, 2], b)], {axis: 1, batch_dims: -3});
  bad(op, 'batch_shapes_differ', [x, indices([a + 1, 2], b)], {axis: 1, batch_dims: 1});
  bad(op, 'fractional_indices', [x, tensor(F, [2], i => i / 2)]);
}

function segmentSums() {  // float32 only: tfjs CPU turns int32 and bool into float32
  const op = 'unsorted_segment_sum';
  const add = (label, s, n, id = () => int(0, n - 1)) =>
      ok(op, label, [terms(F, s), tensor(I, [s[0]], id)], {num_segments: n});
  const rows = n => pick([[n], [n, int(2, 3)]]);
  for (const r of RANKS) add(`rank${r}`, [int(4, 9), ...shapeOf(r - 1, 36)], int(2, 5));
  for (const n of [1, 2, 3, 29, 30, 31, 33, 63, 65, pick([97, 101, 211]), 127, 129, pick([255, 257]), pick([511, 513]), 1023, 1025])
    add(`len${n}`, n > 300 ? [n] : rows(n), int(2, 12));
  for (const n of [1, 29, 30, 31, 32, 33]) add(`segments${n}`, rows(int(60, 200)), n);
  add('segments30_prime_length', [pick([331, 521, 769])], 30);
  add('more_segments_than_rows', rows(int(3, 9)), pick([255, 257]));
  add('all_in_one_segment', rows(int(200, 400)), 5, () => 3);
  add('absent_ids', rows(int(20, 50)), 9, () => pick([1, 4, 5, 7]));
  add('sorted_ids', rows(int(33, 48)), 12, i => i >> 2);
  const m = int(20, 40);
  add('descending_unique_ids', rows(m), m, i => m - 1 - i);
  add('negative_ids', rows(int(20, 60)), 4, i => i ? int(-3, 3) : -1);
  add('all_ids_negative', rows(int(4, 12)), 3, () => int(-5, -1));
  add('ids_too_big', rows(int(20, 60)), 4, i => i ? int(0, 7) : 4);
  add('extreme_ids', rows(int(12, 30)), 3, i => [INT_MAX, 0, -INT_MAX - 1, 1, 65536, 2][i % 6]);
  add('empty_1d', [0], int(1, 5));
  add('empty_rows', [0, int(2, 5)], int(2, 5));
  add('empty_columns', [int(2, 6), 0], int(2, 5));
  // tfjs spreads NaN over a whole column, so only columns that are non-finite in every segment are usable.
  const x = terms(F, [int(4, 12), 5]);
  [NaN, Infinity, -Infinity].forEach((v, c) => x.data[5 * int(0, x.shape[0] - 1) + c] = v);
  ok(op, 'nonfinite_one_segment', [x, indices([x.shape[0]], 1)], {num_segments: 1});
  const y = terms(F, [int(6, 12), 3]);
  for (let r = 0; r < 3; r++) y.data[3 * r + 1] = NaN;
  ok(op, 'nan_stays_in_column', [y, tensor(I, [y.shape[0]], i => i % 3)], {num_segments: 3});
  const k = int(3, 9), z = terms(F, [k, 2]), ids = indices([k], 3);
  bad(op, 'no_num_segments', [z, ids]);
  bad(op, 'negative_num_segments', [z, ids], {num_segments: -int(1, 4)});
  bad(op, 'fractional_num_segments', [z, ids], {num_segments: 3.5});
  bad(op, 'too_few_ids', [z, indices([k - 1], 3)], {num_segments: 3});
  bad(op, 'too_many_ids', [z, indices([k + 1], 3)], {num_segments: 3});
  bad(op, 'fractional_ids', [z, tensor(F, [k], i => i % 2 + 0.5)], {num_segments: 3});
}

tf.setBackend('cpu').then(() => {
  scans('cumsum'); scans('cumprod'); pads(); mirrorPads(); addNs(); gathers(); segmentSums();
  fs.writeFileSync(outFile, lines.join('\n') + '\n');
  console.log(`${outFile}: ${lines.length} cases`, JSON.stringify(counts));
});
