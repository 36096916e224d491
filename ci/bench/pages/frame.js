import * as ort from "/npm/onnxruntime-web/dist/ort.wasm.min.mjs";

const ROUNDS = 80;
const WARM_UP_ROUNDS = 20;

/** @param {{ variant: string, model: string, threads: number }} setup */
export async function compare({ variant, model, threads }) {
  const photo = await (await fetch("/photos/cat.jpg")).blob();
  const frame = await createImageBitmap(photo, { resizeWidth: 1280, resizeHeight: 720 });
  const agent = await Tierwise.start({ variant, threads, backends: ["wasm"] });
  ort.env.wasm.numThreads = threads;
  const session = await ort.InferenceSession.create(model);
  const pixels = Float32Array.from({ length: 3 * 224 * 224 }, Math.random);
  const image = new ort.Tensor(pixels, [1, 3, 224, 224]);
  const contenders = { agent: () => agent.infer(frame), bare: () => session.run({ image }) };
  const times = { agent: [], bare: [] };
  for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
    for (const [name, runOnce] of Object.entries(contenders)) {
      await runOnce(); // lets the other contender's threads stop spinning
      const started = performance.now();
      await runOnce();
      if (round >= 0) times[name].push(performance.now() - started);
    }
  }
  return times;
}
