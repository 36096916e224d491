// What the tests of `background()` do inside a page.
const { MediaStreamTrackProcessor: Processor, MediaStreamTrackGenerator: Generator } = window;

// As in Safari.
delete OffscreenCanvasRenderingContext2D.prototype.filter;
delete CanvasRenderingContext2D.prototype.filter;

window.contexts = [];
const { getContext } = OffscreenCanvas.prototype;
OffscreenCanvas.prototype.getContext = function (kind, options) {
  const context = getContext.call(this, kind, options);
  if (kind === "webgl2" && context) contexts.push(context);
  return context;
};
window.liveContexts = () => contexts.filter((gl) => !gl.isContextLost()).length;

window.takeWay = async ([painter, transport]) => {
  const streams = { MediaStreamTrackProcessor: Processor, MediaStreamTrackGenerator: Generator };
  if (transport === "streams") Object.assign(window, streams);
  else for (const name in streams) delete window[name];
  const software = painter !== "gl";
  await agent.configure({ descriptor: { backends: { webgl: { software } } } });
  await until(() => agent.capabilities.backends.webgl.software === software);
};

/** Gives each frame of a track to `look`, as a pen, until that returns something. */
window.eachFrame = async (track, look) => {
  const reader = new Processor({ track }).readable.getReader();
  try {
    for (;;) {
      const { value: frame } = await reader.read();
      const canvas = new OffscreenCanvas(frame.displayWidth, frame.displayHeight);
      const pen = canvas.getContext("2d", { willReadFrequently: true });
      pen.drawImage(frame, 0, 0);
      frame.close();
      const found = look(pen);
      if (found) return found;
    }
  } finally {
    reader.cancel();
  }
};

/** `look`'s findings in the next frames. Two are passed over, since they may be on their way. */
window.nextFrames = async (track, count, look) => {
  const found = [];
  await eachFrame(track, (pen) => found.push(look(pen)) === count + 2);
  return found.slice(2);
};

window.png = async (track) => {
  const [canvas] = await nextFrames(track, 1, (pen) => pen.canvas);
  return new Uint8Array(await (await canvas.convertToBlob()).arrayBuffer()).toBase64();
};

// A scene of 4 by 4 cells, all finely striped in blue. A bright matte takes those with "#".
// With a `walk`, it takes the next cells of that list in each frame.
window.stripedCamera = (cells, periodMs = 33) => {
  const canvas = Object.assign(document.createElement("canvas"), { width: 256, height: 144 });
  // The frames of a canvas on the GPU come in one format or another, by chance.
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  let steps = 0;
  const paint = () => {
    const { width, height } = canvas;
    if (scene.walk) scene.cells = scene.walk[++steps % scene.walk.length];
    for (const [row, line] of scene.cells.split(" ").entries()) {
      for (let x = 0; x < width; x += 2) {
        const level = line[Math.floor((4 * x) / width)] === "#" ? 255 : 0;
        pen.fillStyle = `rgb(${level} ${level} ${x % 4 ? 0 : 255})`;
        pen.fillRect(x, (row * height) / 4, 2, height / 4);
      }
    }
  };
  const scene = { cells, canvas, track: canvas.captureStream().getVideoTracks()[0] };
  const painting = setInterval(
    () => (scene.track.readyState === "live" ? paint() : clearInterval(painting)),
    periodMs,
  );
  return scene;
};

function cellsWhere(pen, test) {
  const { width, height } = pen.canvas;
  const middleOf = (row, column) =>
    pen.getImageData(((column + 0.5) * width) / 4, ((row + 0.5) * height) / 4, 3, 1).data;
  const four = [0, 1, 2, 3];
  return four.map((row) => four.map((at) => (test(middleOf(row, at)) ? "#" : ".")).join("")).join(" ");
}
/** Which cells of that scene still have their stripes, and which hold the person, blurred or not. */
window.sharpCells = (pen) => cellsWhere(pen, (data) => Math.abs(data[2] - data[10]) > 30);
window.brightCells = (pen) => cellsWhere(pen, ([red]) => red > 128);
window.shows = (track, cells) => eachFrame(track, (pen) => sharpCells(pen) === cells);
window.looks = async (track) => [...new Set(await nextFrames(track, 5, sharpCells))];

/** A camera whose frames are what `bytes()` gives, stored as `init` says. */
window.rawCamera = (bytes, init) => {
  const track = new Generator({ kind: "video" });
  const writer = track.writable.getWriter();
  const sending = setInterval(() => {
    const frame = new VideoFrame(bytes(), { ...init, timestamp: 1000 * performance.now() });
    writer.write(frame).catch(() => clearInterval(sending));
  }, 20);
  return track;
};

const videos = [];
const { play } = HTMLVideoElement.prototype;
HTMLVideoElement.prototype.play = function () {
  videos.push(this);
  return play.call(this);
};

/** As in Chrome on Android, the videos freeze without a word. It returns the way back. */
window.hideAndFreeze = () => {
  const setHidden = (value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  };
  const playing = videos.filter((video) => video.srcObject);
  for (const video of playing) {
    Object.defineProperty(video, "paused", { value: false, configurable: true });
    video.pause();
  }
  setHidden(true);
  return () => {
    setHidden(false);
    for (const video of playing) delete video.paused && play.call(video).catch(() => {});
  };
};

window.workers = new Set();
window.Worker = class extends Worker {
  constructor(url, options) {
    super(url, options);
    workers.add((this.name = options?.name));
  }
  terminate() {
    super.terminate();
    workers.delete(this.name);
  }
};

/** A picture of another origin: the test's other server, without CORS. */
window.foreignImage = async () => {
  const src = new URL("/photos/cat.jpg", document.querySelector("script").src).href;
  return Object.assign(new Image(), { src });
};
