/** Resolves when a verified plan is serving. Each call makes an independent agent. */
export function start(options?: StartOptions): Promise<Agent>;

declare global {
  /** Defined by the script tag. */
  var Tierwise: { start: typeof start };
  interface GlobalEventHandlersEventMap extends TagEvents {}
}

/** With `data-watch`, these bubble up from the video element. */
type TagEvents = { [Name in keyof Details as `tierwise:${Name}`]: CustomEvent<Details[Name]> } & {
  "tierwise:start": CustomEvent<{ agent: Agent }>;
};

export type Backend = "webgpu" | "webgl" | "compiled" | "wasm" | "webnn";
export type State = "serving" | "recovering" | "paused" | "failed" | "stopped";
export type Thermal = "unknown" | "nominal" | "fair" | "serious" | "critical";
export type Source =
  | Blob
  | HTMLImageElement
  | HTMLCanvasElement
  | OffscreenCanvas
  | HTMLVideoElement
  | ImageBitmap
  | ImageData
  | VideoFrame;

export interface StartOptions extends Config {
  /** The URL of `dist/`. Default: the script tag's folder, or "/dist/" for the module. */
  dist?: string | URL;
  /** Stops the agent, whether it is starting or serving. */
  signal?: AbortSignal;
  /** Shows the camera while the agent loads, if it has no source. `watch()` takes that camera over. */
  preview?: HTMLVideoElement;
  onProgress?(progress: Progress): void;
  /** Sees each telemetry batch. Return false to veto it. */
  onTelemetry?(batch: Record<string, unknown>): unknown;
}

export interface Progress {
  stage: "python" | "probe" | "runtime" | "model" | "verify";
  loaded: number;
  total: number;
}

/** docs/config.md describes each setting. */
export interface Config {
  release?: string | null;
  config?: string | null;
  configPollS?: number | null;
  baseline?: string | null;
  modelsUrl?: string | null;
  spareCacheMb?: number;

  collector?: string | null;
  cohort?: string | null;
  deviceId?: string | null;
  telemetrySample?: number;
  telemetryConsent?: boolean;
  telemetryIntervalS?: number;

  budgetMs?: number;
  backends?: Backend[];
  variant?: string | null;
  /** What `watch()` may give up, in this order, when no plan fits the budget. */
  giveUp?: ("objects" | "frames")[];
  minQuality?: number;
  qualityTolerance?: number;
  allowSoftwareGpu?: boolean;
  threads?: number | null;
  graphCapture?: boolean | null;
  backendOptions?: Record<string, Record<string, unknown>>;
  unknownMemoryMb?: number;
  descriptor?: Partial<Omit<Descriptor, "backends">> & {
    backends?: Partial<Record<Backend, Partial<BackendFacts>>>;
  };
  tiers?: Tier[];
  tierOverrides?: Record<string, Config>;

  camera?: Camera;
  maxFps?: number | null;
  dutyCycle?: number;
  background?: "pause" | "continue";
  optionalDownloadMb?: number;
  rememberDays?: number;
  probeTimeoutMs?: number;
  loadTimeoutMs?: number;
  runTimeoutMs?: number;

  topK?: number;
  threshold?: number;
  thresholds?: Record<string, number | null>;
  presenceThreshold?: number | null;
  trackingThreshold?: number;
  nmsIou?: number;
  maxDetections?: number;
  trackTimeoutMs?: number;
  detectEvery?: number;
  smoothing?: boolean | { minCutoff?: number; beta?: number };
  closeUp?: boolean;
  rules?: Record<string, Rule | null>;
  settings?: Record<string, unknown>;
  hookTimeoutMs?: number;
}

export interface Tier {
  name: string;
  needsGpu?: boolean;
  minCores?: number;
  minCpuScore?: number;
  minMemoryHeadroomMb?: number;
  maxThermal?: Thermal;
}

export interface Camera {
  device?: string | null;
  facing?: "user" | "environment";
  width?: number;
  height?: number;
  fps?: number;
  region?: [x: number, y: number, width: number, height: number];
  rotation?: 0 | 90 | 180 | 270;
  mirror?: boolean;
  intrinsics?: Record<"fx" | "fy" | "cx" | "cy" | "width" | "height", number> | null;
}

export interface Rule {
  when: "label" | "enter" | "leave" | "cross" | "count" | "measure" | "repetition" | "gesture";
  /** The stage whose result the rule watches. Default: "model". */
  stage?: string;
  label?: string;
  threshold?: number;
  hysteresis?: number;
  forMs?: number;
  cooldownMs?: number;
  zone?: [x: number, y: number][];
  line?: [x: number, y: number][];
  margin?: number;
  anchor?: "center" | "bottom";
  /** The keypoint that stands for an object, by name or by number. */
  keypoint?: string | number;
  /** The share of an object's mask or box that must lie in the zone. */
  overlap?: number;
  atLeast?: number;
  atMost?: number;
  /** Limits on measures, by their names. All must hold. */
  below?: Record<string, number>;
  above?: Record<string, number>;
  /** The values to which measures must return before the rule can fire again. */
  until?: Record<string, number>;
  /** Whether those limits are shares of what is usual for each object. */
  relative?: boolean;
  gesture?: string;
}

export interface Agent extends EventTarget {
  readonly state: State;
  readonly plan: Plan;
  readonly capabilities: Descriptor;
  /** By the stage whose predictions they describe. The result's own are under "model". */
  readonly skeletons: Record<string, Skeleton>;
  infer(source: Source, options?: InferOptions): Promise<Result>;
  /** Without a source, it opens the camera of the config. */
  watch(
    source?: HTMLVideoElement | MediaStream,
    options?: WatchOptions,
  ): Promise<{ stream: MediaStream | null }>;
  unwatch(): void;
  /** Hides the room behind a person. It needs a matte model, and replaces the agent's watch. */
  background(track: MediaStreamTrack, options?: BackgroundOptions): Promise<Background>;
  pause(): Promise<void>;
  resume(): Promise<void>;
  configure(settings: Omit<Config, "release" | "config">): Promise<void>;
  explain(): Promise<Explanation>;
  stop(): Promise<void>;
  addEventListener<Name extends keyof Details>(
    name: Name,
    listener: (event: CustomEvent<Details[Name]>) => void,
    options?: AddEventListenerOptions | boolean,
  ): void;
  addEventListener(...parameters: Parameters<EventTarget["addEventListener"]>): void;
  removeEventListener<Name extends keyof Details>(
    name: Name,
    listener: (event: CustomEvent<Details[Name]>) => void,
    options?: EventListenerOptions | boolean,
  ): void;
  removeEventListener(...parameters: Parameters<EventTarget["removeEventListener"]>): void;
}

export interface InferOptions {
  signal?: AbortSignal;
  /** Gets the picture's shape, and a drawing of the result on a clear ground. */
  overlay?: HTMLCanvasElement;
}

export interface WatchOptions {
  includeFrame?: boolean;
  everyFrame?: boolean;
  /** Draws on the visible picture of the watched video element, or of this one. */
  overlay?: boolean | HTMLVideoElement;
}

export interface BackgroundOptions {
  /** The blur's standard deviation in the frame's pixels, from 4 to 100. Default: 12. */
  blur?: number;
  /** Stands in for the room, instead of a blur. It is copied once. */
  image?: Source;
  /** Hides the whole of a frame whose matte comes later than this, from 1 to 10,000. */
  maxAgeMs?: number;
  /** The element that shows the track. All results but the matte are drawn over it. */
  overlay?: HTMLVideoElement;
}

export interface Background {
  track: MediaStreamTrack;
  /** Changes the blur or the image on the same track. If it rejects, nothing has changed. */
  update(options: Pick<BackgroundOptions, "blur" | "image">): Promise<void>;
  /** Ends `track`, its clones and its watch. The camera's track stays yours to stop. */
  stop(): void;
}

/** Each event's `detail`. */
export interface Details {
  result: Result;
  event: DecisionEvent;
  plan: Plan & {
    previous: Plan | null;
    reason: "start" | "overrun" | "headroom" | "tuning" | "config" | "failure" | "release";
    detail: string;
  };
  state: { state: State; previous: State };
  end: { error?: TierwiseError };
  error: TierwiseError;
}

export interface TierwiseError extends Error {
  code: string;
}

export interface Plan {
  variant: string;
  backend: Backend;
  threads: number;
  tier: string;
  overBudget: boolean;
}

/** Test `task` to learn which members it has. */
export type Result = Found & FrameFacts;

/** What one stage found. Test `task` to learn which members it has. */
export type StageResult = Found;

type Found =
  | Answer<"classify", { predictions: Prediction[] }>
  | Answer<"detect", { predictions: Detection[] }>
  | Answer<"text", { predictions: (Prediction & { text: string })[] }>
  | Answer<"segment", { predictions: Prediction[]; mask: Mask }>
  | Answer<"embed", Embedding>
  | Answer<"raw", RawOutputs>
  | Answer<"custom", { data: unknown }>;

type TaskMember = "predictions" | "mask" | "data" | keyof Embedding | keyof RawOutputs;

/** The members of other tasks are `undefined`, so they can be read with `?.` before any test. */
type Answer<Task, Members> = Members & {
  task: Task;
  /** Only on a result that was carried forward: the age of the frame that it came from. */
  ageMs?: number;
} & { [Name in Exclude<TaskMember, keyof Members>]?: undefined };

interface Embedding {
  embedding: Float32Array;
  /** Compare only embeddings for which this is the same. It changes with the variant or model. */
  embeddingSpace: string;
}

interface RawOutputs {
  tensors: Record<string, { type: string; dims: number[]; data: ArrayBufferView }>;
  transform: number[];
}

/** What every result has, whatever its task. */
interface FrameFacts {
  /** The results of other stages that see the whole frame. */
  stages?: Record<string, StageResult>;
  /** The stages that were skipped on this frame, and whose last results stand in. */
  carried?: string[];
  /** The most objects that a stage takes for now, to hold the budget. */
  objectLimit?: number;
  events: DecisionEvent[];
  latencyMs: number;
  timings: Record<"queueMs" | "preprocessMs" | "runMs" | "decodeMs" | "decideMs", number> & {
    /** In a pipeline, each stage that ran. `runs` counts its pictures. */
    stages?: Record<string, Record<"runs" | "preprocessMs" | "runMs" | "decodeMs", number>>;
  };
  frame: {
    id: number;
    timestamp: number;
    width: number;
    height: number;
    dropped?: number;
    image?: VideoFrame | ImageBitmap;
  };
  plan: Plan;
}

export interface Prediction {
  index: number;
  label: string;
  score: number;
  box?: { x: number; y: number; width: number; height: number };
  trackId?: number;
  bearing?: { azimuth: number; elevation: number };
  keypoints?: Keypoint[];
  /** The same points in metres from the subject's centre: x right, y down, z away from the camera. */
  worldKeypoints?: { x: number; y: number; z: number; name?: string }[];
  /** In degrees: to the right of the picture, upwards, and clockwise. All 0 faces the camera. */
  headPose?: { yaw: number; pitch: number; roll: number };
  /** How sure a landmark model is of the label, such as a hand's side. */
  labelScore?: number;
  /** What a text model read. It is missing while a slow device has yet to read this line. */
  text?: string;
  /** How sure a text stage is of `text`, where `score` is the detector's. */
  textScore?: number;
  /** The measures that the project declares. One is null while a point of it is hidden. */
  measures?: Record<string, number | null>;
  /** If the project declares gestures. The label is "none" if no gesture fits. */
  gesture?: { label: string; score: number };
  /** Its size is that before turning, and its angle is in degrees, clockwise. */
  orientedBox?: { cx: number; cy: number; width: number; height: number; angle: number };
  /** A matte of this object alone. */
  mask?: Mask;
  /** What later stages said about this object. */
  stages?: Record<string, StageResult>;
  ageMs?: number;
}

export interface Detection extends Prediction {
  box: NonNullable<Prediction["box"]>;
}

/** Named groups of keypoints. Each number is an index into a prediction's `keypoints`. */
export type Skeleton = Record<
  string,
  { points: number[]; bones: [from: number, to: number][]; side: "left" | "right" | null }
>;

export interface Keypoint {
  x: number;
  y: number;
  /** On the scale of x and y, and smaller towards the camera. */
  z?: number;
  score?: number;
  name?: string;
}

export interface Mask {
  kind: "classes" | "matte";
  data: Uint8Array | Uint16Array;
  width: number;
  height: number;
  transform: [number, number, number, number, number, number];
  /** Only under `background()`, which draws with it: the matte of a crop around the people. */
  closeUp?: Mask;
}

export interface DecisionEvent {
  id: string;
  name: string;
  timestamp: number;
  data: Record<string, unknown>;
}

export interface BackendFacts {
  available: boolean;
  reason: string;
  name: string;
  software: boolean | "unknown";
  features: string[];
  limits: Record<string, number>;
}

export interface Descriptor {
  backends: Record<Backend, BackendFacts>;
  cores: number | "unknown";
  cpuScore: number | "unknown";
  memoryMb: number | "unknown";
  memoryHeadroomMb: number | "unknown";
  thermal: Thermal;
  saveData: boolean | "unknown";
  browser: string;
  tier: string;
}

export interface Explanation {
  release: string;
  descriptor: Descriptor;
  config: Required<Config>;
  plan: Plan;
  p95Ms: number | null;
  /** The most objects that a stage takes, and the stages that run on every nth frame alone. */
  effort?: { objects: number | null; every: Record<string, number> };
  baseline: string | null;
  candidates: Candidate[];
}

export interface Candidate {
  id: string;
  variant: string;
  backend: Backend;
  threads: number;
  runtime: string;
  /** If `qualityKnown` is false, this only orders the variants by size and precision. */
  quality: number;
  qualityKnown?: boolean;
  /** The measure and the samples that `quality` rests on, or why it is unknown. */
  qualityBasis?: string;
  expectedMs: number;
  source: "measured" | "remembered" | "baseline" | "estimate";
  memoryMb: number;
  downloadBytes: number;
  status: "fits" | "over_budget" | "rejected";
  serving: boolean;
  reason: string;
  /** In a pipeline. `runs` is how often a usual frame runs that stage. */
  stages?: Record<
    string,
    { variant: string; quality: number; qualityKnown: boolean; expectedRunMs: number; runs: number }
  >;
}
