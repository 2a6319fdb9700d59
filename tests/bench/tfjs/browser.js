// A page with TensorFlow.js's WebGL back end, in headless Chromium on the system's EGL driver.
'use strict';
const { execFileSync } = require('child_process');
const { chromium } = require('playwright-core');

// Runs in the page, and returns the renderer's name.
async function startWebgl() {
  if (!(await tf.setBackend('webgl'))) return null;
  tf.enableProdMode();
  tf.env().set('WEBGL_CPU_FORWARD', false); // Or small tensors would never reach the GPU.
  const { gl } = tf.backend().gpgpu;
  return gl.getParameter(gl.getExtension('WEBGL_debug_renderer_info').UNMASKED_RENDERER_WEBGL);
}

async function usePage(use) {
  const browser = await chromium.launch({
    executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
    env: { ...process.env, EGL_PLATFORM: 'surfaceless' },
    args: [
      // The system's driver, and not the SwiftShader that Chromium brings along.
      '--enable-gpu', '--ignore-gpu-blocklist', '--use-gl=angle', '--use-angle=gles-egl',
      '--disable-gpu-watchdog', '--disable-background-networking', '--disable-component-update',
      '--disable-quic', '--disable-sync', '--no-first-run',
    ],
  });
  try {
    const page = await browser.newPage();
    for (const script of ['tfjs-core/dist/tf-core', 'tfjs-backend-webgl/dist/tf-backend-webgl'])
      await page.addScriptTag({ path: require.resolve(`@tensorflow/${script}.min.js`) });
    const renderer = await page.evaluate(startWebgl);
    if (!renderer || renderer.includes('SwiftShader'))
      throw new Error('Chromium has no WebGL on this driver');
    await use(page, renderer);
  } finally {
    await browser.close();
  }
}

// Calls `use(page, renderer)`. A failure ends the program, with its reason in one line.
exports.withPage = (use) => usePage(use).catch((error) => {
  console.error(error.message.split('\n')[0].replace('page.evaluate: Error: ', ''));
  process.exit(1);
});
