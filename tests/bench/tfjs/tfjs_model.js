// Runs one model on TensorFlow.js's WebGL back end, and speaks as engines.py does.
//
// Usage: node tfjs_model.js FOLDER OUTPUT, where convert.py made FOLDER.
'use strict';
const fs = require('fs');
const readline = require('readline');
const { withPage } = require('./browser');

const [folder, output] = process.argv.slice(2);
withPage(async (page, renderer) => {
  await page.addScriptTag({ path: `${__dirname}/tfjs_graph.js` });
  // The page reads the weights as a chosen file, which spares encoding them.
  await page.evaluate(() => { document.body.innerHTML = '<input type="file">'; });
  await page.setInputFiles('input', `${folder}/tensors.bin`);
  await page.evaluate(async (graph) => {
    window.run = loadGraph(graph, await document.querySelector('input').files[0].arrayBuffer());
  }, JSON.parse(fs.readFileSync(`${folder}/graph.json`)));
  console.log(JSON.stringify({ device: renderer, on_cpu: [] }));

  for await (const _ of readline.createInterface({ input: process.stdin })) {
    const { ms, data } = await page.evaluate(() => {
      const start = performance.now();
      const data = run();
      return { ms: performance.now() - start, data };
    });
    fs.writeFileSync(output, data);
    console.log(ms);
  }
});
