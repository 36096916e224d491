// A model on each bare runtime. Each resolves to a function from a float tensor to the values of the
// first output.

const bytesOf = async (url) => new Uint8Array(await (await fetch(url)).arrayBuffer());
let liteRt;

export async function compiled({ input, weights, module, threads = 1 }) {
  const { CompiledModels } = await import("/src/agent-worker/compiled-model.js");
  const script = await bytesOf("/src/runtime-worker/compiled-thread.js");
  const models = new CompiledModels(threads, script, reportError);
  const { inputs, outputs, run } = await models.open(await bytesOf(weights), await bytesOf(module));
  return async (values) => {
    inputs[input].data.set(values);
    run();
    return Object.values(outputs).map(({ data }) => data.slice())[0];
  };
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
