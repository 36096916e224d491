// The ways to run a recipe's models, each on one thread. Each resolves to a function that answers a
// frame in the contender's own format. answers.js converts that answer outside the timing.

import * as runtimes from "./runtimes.js";

const TASKS = "/peers/@mediapipe/tasks-vision";
const FACE_MESH = "/peers/@mediapipe/face_mesh";
const TASK_CLASSES = {
  selfie: "ImageSegmenter",
  face: "FaceDetector",
  hands: "HandLandmarker",
  pose: "PoseLandmarker",
};
const SCALED = { selfie: [256, 256], face: [256, 144] };
const HALF_OF_720P = [640, 360];
const FILM_FRAMES = 120;

function loadScript(src) {
  const script = Object.assign(document.createElement("script"), { src });
  return new Promise((onload, onerror) =>
    document.head.append(Object.assign(script, { onload, onerror })),
  );
}

/**
 * Tierwise chooses its own backend. The budget is so wide that it gives up nothing. Like MediaPipe,
 * it is told the number of subjects.
 */
export async function tierwise({ variant, config, count = 1 }) {
  await loadScript("/dist/tierwise.js");
  const usual = { variant, threads: 1, budgetMs: 10_000, maxDetections: count };
  window.agent = await Tierwise.start({ ...usual, ...config });
  return (frame) => agent.infer(frame);
}

/** MediaPipe is told the number of subjects, or it would run its detector on every frame. */
export async function mediapipe({ recipe, count = 1 }) {
  if (recipe === "face-mesh") return faceMesh(count);
  const tasks = await import(`${TASKS}/vision_bundle.mjs`);
  const files = await tasks.FilesetResolver.forVisionTasks(`${TASKS}/wasm`);
  const task = await tasks[TASK_CLASSES[recipe]].createFromOptions(files, {
    baseOptions: { modelAssetPath: "/recipe/mediapipe.bin", delegate: "CPU" },
    runningMode: "VIDEO",
    numHands: count,
    numPoses: count,
  });
  if (recipe !== "selfie") return async (frame) => task.detectForVideo(frame, performance.now());
  return async (frame) => {
    const result = task.segmentForVideo(frame, performance.now());
    const [mask] = result.confidenceMasks;
    const matte = { data: mask.getAsFloat32Array(), width: mask.width, height: mask.height };
    result.close();
    return matte;
  };
}

/** Given this 468-point model, Tasks' FaceLandmarker finds no face, so the older package runs it. */
async function faceMesh(maxNumFaces) {
  if (!window.FaceMesh) await loadScript(`${FACE_MESH}/face_mesh.js`);
  const solution = new FaceMesh({ locateFile: (file) => `${FACE_MESH}/${file}` });
  solution.setOptions({ maxNumFaces, refineLandmarks: false, useCpuInference: true });
  let landmarks;
  solution.onResults((results) => (landmarks = results.multiFaceLandmarks ?? []));
  await solution.initialize();
  return async (image) => {
    await solution.send({ image });
    return { landmarks };
  };
}

/**
 * The least time possible for `selfie`. `prepare` reads the frame beforehand, so an answer costs
 * only the model's run.
 */
export async function bare({ bare }) {
  const [width, height] = SCALED.selfie;
  const run = await runtimes.compiled({ ...bare, shape: [1, height, width, 3] });
  const scale = scaler("selfie");
  const values = new Float32Array(3 * width * height);
  let prepared;
  const prepare = (frame) => {
    const { data } = scale((prepared = frame));
    for (let i = 0; i < values.length; i++) values[i] = data[i + Math.floor(i / 3)] / 255;
  };
  const answer = async (frame) => {
    if (frame !== prepared) prepare(frame);
    return { data: await run(values), width, height };
  };
  return Object.assign(answer, { prepare });
}

/** Gives a frame's pixels at a smaller size, which spares MediaPipe most of its work in WebGL. */
export function scaler(recipe) {
  const [width, height] = SCALED[recipe] ?? HALF_OF_720P;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  return (frame) => {
    // The shift makes this sample the same places as MediaPipe's own scaling. Even so small a
    // difference would change a matte.
    const [x, y] = [(1 - width / frame.width) / 2, (1 - height / frame.height) / 2];
    context.drawImage(frame, x, y, width, height);
    return context.getImageData(0, 0, width, height);
  };
}

/** A frame of a film, on a canvas in main memory. */
export async function filmFrame(film, step = 0) {
  const photo = await createImageBitmap(await (await fetch(`/films/${film}/${step % FILM_FRAMES}.jpg`)).blob());
  const canvas = new OffscreenCanvas(photo.width, photo.height);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.drawImage(photo, 0, 0);
  context.getImageData(0, 0, 1, 1); // or else the first contender would pay for the drawing
  photo.close();
  return canvas;
}
