// The selfie model on each bare runtime, by Tierwise's name for the backend. Each resolves to a
// function from a float tensor, with its channels last, to the output's values.

export async function wasm({ model, shape }) {
  const ort = await import("/npm/onnxruntime-web/dist/ort.wasm.min.mjs");
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(model);
  return async (values) => {
    const outputs = await session.run({ [session.inputNames[0]]: new ort.Tensor(values, shape) });
    return outputs[session.outputNames[0]].data;
  };
}

export async function litert({ shape }) {
  const { loadAndCompile, loadLiteRt, Tensor } = await import("/peers/@litertjs/core/dist/index.js");
  await loadLiteRt("/peers/@litertjs/core/wasm/");
  const model = await loadAndCompile("/recipe/source.tflite", { accelerator: "wasm" });
  return async (values) => {
    const input = new Tensor(values, shape);
    const [output] = await model.run(input);
    const data = output.toTypedArray();
    input.delete();
    output.delete();
    return data;
  };
}
