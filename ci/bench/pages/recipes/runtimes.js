// A model on each bare runtime. Each resolves to a function from a float tensor to the values of the
// first output.

const bytesOf = async (url) => new Uint8Array(await (await fetch(url)).arrayBuffer());
let liteRt;

export async function compiled({ input, weights, module, shape, threads = 1 }) {
  const { startCompiled } = await import("/src/runtime-worker/compiled-sessions.js");
  const open = startCompiled({ threads, onDeath: reportError });
  const session = await open(await bytesOf(weights), {}, await bytesOf(module));
  return async (data) =>
    Object.values(await session.run({ [input]: { type: "float32", dims: shape, data } }))[0].data;
}

export async function wasm({ model, shape }) {
  const ort = await import("/npm/onnxruntime-web/dist/ort.wasm.min.mjs");
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(model);
  return async (values) => {
    const outputs = await session.run({ [session.inputNames[0]]: new ort.Tensor(values, shape) });
    return outputs[session.outputNames[0]].data;
  };
}

export async function litert({ model, shape }) {
  const { loadAndCompile, loadLiteRt, Tensor } = await import("/peers/@litertjs/core/dist/index.js");
  await (liteRt ??= loadLiteRt("/peers/@litertjs/core/wasm/"));
  const loaded = await loadAndCompile(model, { accelerator: "wasm", cpuOptions: { numThreads: 1 } });
  return async (values) => {
    const input = new Tensor(values, shape);
    const outputs = await loaded.run(input);
    const [data] = outputs.map((output) => output.toTypedArray());
    for (const tensor of [input, ...outputs]) tensor.delete();
    return data;
  };
}
