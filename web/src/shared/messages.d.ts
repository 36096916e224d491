// Made from agent/tierwise/formats/messages.py by `python -m ci.message_types`. Do not edit.
import type * as Api from "../index.js";

/** Picks each pixel's best class, from (1, height, width, classes) or (1, classes, height,
    width). */
export interface ArgMax {
  kind: "argmax";
  output: string;
  result: string;
  isChannelsLast: boolean;
}

/** Keeps up to `most` of the best boxes that score `least` or more, in their original order.

    A box has `classes` class scores, starting at index `first`, and its score is the highest of
    them. If `hasObjectness`, that score is multiplied by the value just before them.
     */
export interface BestRows {
  kind: "rows";
  output: string;
  isTransposed: boolean;
  first: number;
  classes: number;
  hasObjectness: boolean;
  least: number;
  most: number;
}

/** Turns values from 0 to 1, or their logits, into bytes from 0 to 255. */
export interface ToBytes {
  kind: "bytes";
  output: string;
  result: string;
  areLogits: boolean;
}

/** An error as JSON. If a pinned file caused the error, `sha256` and `url` name that file. */
export interface PlainError {
  code: string;
  message: string;
  name?: string;
  sha256?: string;
  url?: string;
  isRefusal?: boolean;
}

export interface PinnedFile {
  uri: string;
  sha256: string;
  size: number;
}

/** Where a release's files are. */
export interface Places {
  base: string;
  modelsUrl?: string;
}

export interface Progress {
  stage: "python" | "probe" | "runtime" | "model" | "verify";
  file?: PinnedFile;
  loaded?: number;
}

/** An ONNX file, or the weights of a compiled `module`, which the agent runs itself. */
export interface Model {
  model: PinnedFile;
  module?: PinnedFile;
  options: Record<string, unknown>;
}

/** A runtime and its first session. The page reads `worker`, `model.sha256` and `threads`. */
export interface Load {
  model: PinnedFile;
  module?: PinnedFile;
  options: Record<string, unknown>;
  worker: PinnedFile;
  wasm: PinnedFile | null;
  threads: number;
}

export interface TensorShape {
  type: string;
  dims: Array<number>;
}

export interface Tensor {
  type: string;
  dims: Array<number>;
  data: ArrayBufferView<ArrayBuffer>;
}

export interface WarmUpInput {
  type: string;
  dims: Array<number>;
  name: string;
  state: Record<string, TensorShape>;
}

/** What the page posts to a new runtime worker, which posts `Progress` back. It begins to fetch
    `files` at once, and runs its first session on an empty `warmUp` until it is asked for more. */
export interface RuntimeOrder {
  base: string;
  modelsUrl?: string;
  port: MessagePort;
  load: Load;
  warmUp: WarmUpInput | null;
  files: Array<PinnedFile>;
}

/** One more session. The first, which `Load` describes, is named "main". */
export interface Open {
  model: PinnedFile;
  module?: PinnedFile;
  options: Record<string, unknown>;
  session: string;
}

/** An input of floats that the GPU makes. The runtime worker closes the frame. */
export interface FrameInput {
  dims: Array<number>;
  frame: VideoFrame;
  order: Float32Array<ArrayBuffer>;
  corrections: Float32Array<ArrayBuffer>;
}

/** Without the names of `outputs`, all are sent back. */
export interface Run {
  session: string;
  inputs: Record<string, Tensor>;
  frames: Record<string, FrameInput>;
  outputs?: Array<string>;
  reduction?: ToBytes | ArgMax | BestRows;
}

/** `spent` returns the inputs' buffers for reuse. */
export interface RunReply {
  outputs: Record<string, Tensor>;
  spent: Array<ArrayBufferView<ArrayBuffer>>;
}

/** `parts` are the scripts that the page loads on demand. */
export interface AgentFiles {
  version: string;
  worker: PinnedFile;
  python: PinnedFile;
  stdlib: PinnedFile;
  wheels: Array<PinnedFile>;
  parts: Record<string, PinnedFile>;
  snapshot: PinnedFile;
  unpacker: PinnedFile;
  libraries: Record<string, PinnedFile>;
}

/** What the page posts to the worker that unzips the snapshot. That worker posts `Progress`
    back, and the snapshot's parts or a `PlainError` to `port`. */
export interface UnpackerOrder {
  base: string;
  modelsUrl?: string;
  file: PinnedFile;
  port: MessagePort;
}

/** Without the other end of the `unpacker`'s port, Python starts without its snapshot. */
export interface Boot {
  files: AgentFiles;
  unpacker: MessagePort | null;
  hungSteps: Array<string>;
}

export interface Signals {
  hidden: boolean;
  pressure: "unknown" | "nominal" | "fair" | "serious" | "critical";
  online: boolean;
}

export interface Feed {
  id: number;
  isLive: boolean;
  hidesRoom: boolean;
}

/** A plan that may begin to load before Python is up. With a `warmUp`, it runs in a worker of
    its own. Otherwise the agent's worker fetches its `files`. */
export interface HeadStart {
  plan: string;
  load: Load;
  files: Array<PinnedFile>;
  waitsForPython: boolean;
  warmUp: WarmUpInput | null;
}

/** A runtime worker that the page started early, while Python was still loading. A compiled plan
    needs none, and has no `port`. */
export interface StartedRuntime {
  id: number;
  load: Load;
  port: MessagePort | null;
}

/** What the app has asked for so far, from which a new agent carries on. `kept` has the latest
    of each part that "keep" has brought. */
export interface AppState {
  attributes: Record<string, string>;
  options: Record<string, unknown>;
  changes: Api.Config;
  signals: Signals;
  paused: boolean;
  feed: Feed | null;
  kept: Record<string, string>;
}

export interface Start {
  base: string;
  modelsUrl?: string;
  attributes: Record<string, string>;
  options: Record<string, unknown>;
  changes: Api.Config;
  signals: Signals;
  paused: boolean;
  feed: Feed | null;
  kept: Record<string, string>;
  id: string;
  release: unknown;
  configFile: unknown;
  hungSteps: Array<string>;
  headStart: StartedRuntime | null;
}

/** If `mustBeOpaque`, the source is a bitmap that is wrapped in a VideoFrame. */
export interface Infer {
  source: Blob | ImageBitmap | VideoFrame;
  isFile: boolean;
  mustBeOpaque: boolean;
  timestamp: number;
  queuedMs: number;
}

export interface PlanName {
  variant: string;
  backend: Api.Backend;
  threads: number;
}

export interface Plan {
  variant: string;
  backend: Api.Backend;
  threads: number;
  tier: string;
  overBudget: boolean;
}

export interface StageTimings {
  runs: number;
  preprocessMs: number;
  runMs: number;
  decodeMs: number;
}

export interface Timings {
  queueMs: number;
  preprocessMs: number;
  runMs: number;
  decodeMs: number;
  decideMs: number;
  stages?: Record<string, StageTimings>;
}

export interface FrameFacts {
  width: number;
  height: number;
  timestamp?: number;
}

/** A result also has the keys of its task, which the page passes to the app without reading. */
export interface Result {
  task: Api.Result["task"];
  events: Array<Api.DecisionEvent>;
  timings: Timings;
  carried?: Array<string>;
  frame: FrameFacts;
  plan: Plan;
}

/** Without an `image`, the feed is over. `jumps` rises whenever the video has sought, looped or
    changed its source. The video shows the image turned clockwise by `turn` degrees. */
export interface FeedFrame {
  feed: number;
  image: Blob | ImageBitmap | VideoFrame | null;
  turn?: number;
  timestamp: number;
  jumps: number;
}

/** `result` is null if the frame failed. With `goesOn`, the next frame is wanted at once. */
export interface FeedResult {
  feed: number;
  timestamp: number;
  result: Result | null;
  goesOn: boolean;
}

/** The latency that the app saw for the frame with this timestamp. */
export interface Delivered {
  timestamp: number;
  latencyMs: number;
}

/** Asks for a runtime worker. Without a `port`, it asks for the worker that started early. */
export interface Spawn {
  id: number;
  load: Load;
  port: MessagePort | null;
}

/** Announces work that may block the agent's thread for up to `timeoutMs`. */
export interface Step {
  name: string;
  timeoutMs: number;
}

/** `unfinished` names the plans that were loading when a tab died, and `killed` those that
    were serving. */
export interface Recalled {
  memory: unknown;
  unfinished: Array<string>;
  killed: Array<string>;
}

export interface Findings {
  format: number;
  expires_ms: number;
  memory: unknown;
  head_start: HeadStart | null;
}

export interface Status {
  state: "serving" | "recovering" | "paused" | "failed";
  plan: Plan | null;
  capabilities: Api.Descriptor;
}

/** The settings that the page acts on itself, and the device's description for telemetry. */
export interface Settings {
  pollS: number | null;
  budgetMs: number;
  collector: string | null;
  cohort: string | null;
  deviceId: string | null;
  sample: number;
  consent: boolean;
  intervalS: number;
  tier: string;
  browser: string;
  device: Record<string, unknown>;
}

export interface PlanChange {
  variant: string;
  backend: Api.Backend;
  threads: number;
  tier: string;
  overBudget: boolean;
  previous: Plan | null;
  reason: "start" | "overrun" | "headroom" | "tuning" | "config" | "failure" | "release";
  detail: string;
}

export interface PlanError {
  code: string;
  message: string;
  name?: string;
  sha256?: string;
  url?: string;
  isRefusal?: boolean;
  plan: PlanName;
}

export interface PageToAgent {
  boot: { request: Boot; reply: void };
  fetch: { request: Array<PinnedFile> };
  ping: { request: null };
  start: { request: Start; reply: void };
  infer: { request: Infer; reply: Result };
  delivered: { request: Delivered };
  frame: { request: FeedFrame };
  explain: { request: null; reply: Omit<Api.Explanation, "release"> };
  configure: { request: unknown; reply: Api.Config };
  config_file: { request: unknown; reply: void };
  camera: { request: null; reply: Required<Api.Camera> };
  watch: { request: Feed | null };
  pause: { request: boolean; reply: void };
  signal: { request: Signals };
}

export interface AgentToPage {
  pong: { request: null };
  step: { request: Step | null };
  spawn: { request: Spawn; reply: void };
  kill: { request: number };
  recall: { request: null; reply: Recalled };
  remember: { request: Findings };
  attempt: { request: string | null; reply: void };
  serving: { request: string | null };
  json: { request: string; reply: unknown };
  next_frame: { request: number };
  result: { request: FeedResult };
  keep: { request: Record<string, string> };
  progress: { request: Progress };
  status: { request: Status };
  settings: { request: Settings };
  plan: { request: PlanChange };
  plan_failed: { request: PlanError };
  error: { request: PlainError };
}

export interface AgentToRuntime {
  ready: { request: null; reply: void };
  open: { request: Open; reply: void };
  run: { request: Run; reply: RunReply };
}

export interface RuntimeToAgent {
  progress: { request: null };
  died: { request: PlainError };
}
