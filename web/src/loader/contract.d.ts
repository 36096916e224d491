// What the loader and a release's page code know of each other. They may come from different builds,
// and so may the page codes of two releases that follow each other under an open page. A member may
// be added if both sides can do without it. Any other change needs a new number in `page.contract`.
import type * as Api from "../index.js";

export interface PinnedFile {
  uri: string;
  sha256: string;
  size: number;
}

/** A release's `page`. The loader fetches `ahead` beside `script`, which saves a round trip. */
export interface PageFiles {
  contract: number;
  script: PinnedFile;
  ahead: PinnedFile[];
}

/** A release, with the config file that it runs under. */
export interface Deployment {
  /** The release's hash. */
  id: string;
  /** The URL that the release's files are relative to. */
  base: string;
  release: { page?: PageFiles; config: unknown };
  configFile: unknown;
}

/** The exports of `script`. */
export interface PageCode {
  run(deployment: Deployment, order: Order): Running;
  /** Does the work of `data-watch` once the agent serves. */
  watchByTag(agent: Api.Agent, video: HTMLVideoElement, tag: Tag): Promise<void>;
}

export interface Order extends Pick<Api.StartOptions, "preview" | "onProgress" | "onTelemetry"> {
  /** The bytes of `ahead`, by their hash. */
  ahead: Record<string, Promise<Uint8Array<ArrayBuffer>>>;
  attributes: Record<string, string>;
  options: Record<string, unknown>;
  /** The sum of the calls of `configure()` so far. */
  changes: Api.Config;
  isPaused: boolean;
  /** A missing or wrong file then fails the start, where another plan would otherwise do. */
  isOnTrial: boolean;
  /** Another release is serving, so this one sends no telemetry before `serve()`. */
  isReplacing: boolean;
}

type AsForTheApp = "addEventListener" | "state" | "plan" | "capabilities" | "infer" | "unwatch";

/** One release at work. It sends the events of `Api.Details`. */
export interface Running extends Pick<Api.Agent, AsForTheApp | "pause" | "resume" | "stop"> {
  /** Resolves when a verified plan is serving. If a file is to blame, the error has its `url`. */
  ready: Promise<unknown>;
  readonly skeletons?: Api.Agent["skeletons"];
  /** Its `config_poll_s`. */
  readonly pollS?: number | null;
  /** It now answers the app. Without a time, it has taken over from another release. */
  serve(startupMs?: number): void;
  /** Counts an error that arose outside it. */
  countError(error: Api.TierwiseError): void;
  /** Reports that nothing could start. Returns false if it never got to read its settings. */
  countFailedStart(error: Api.TierwiseError): boolean;
  /** Resolves to the new sum of changes. */
  configure(change: Api.Config): Promise<Api.Config>;
  /** Without it, a new config file starts the release anew. */
  reconfigure?(configFile: unknown): Promise<unknown>;
  explain(): Promise<Omit<Api.Explanation, "release">>;
  /** Throws if a watch could not go on with these, so that no camera is opened for it. */
  checkWatch?(source: Watchable | undefined, options: WatchOptions): void;
  /** The caller closes the stream, which may outlast this release. */
  openCamera(): Promise<MediaStream>;
  watch(source: Watchable, options: WatchOptions): ReturnType<Api.Agent["watch"]>;
  /** It goes on under later releases, so it reaches its results only through `owner`. */
  background(
    track: MediaStreamTrack,
    options: Api.BackgroundOptions | undefined,
    owner: BackgroundOwner,
  ): Promise<Api.Background>;
}

export type Watchable = HTMLVideoElement | MediaStream;

export interface WatchOptions extends Api.WatchOptions {
  /** With it, the watch outlives the end of its video. */
  onVideoEnded?(): void;
  /**
   * With it, the watch is for a call, and goes on in a hidden tab. It must close each image. A frame
   * that failed has no result.
   */
  onAnswer?(
    frame: { image: VideoFrame | ImageBitmap; timestamp: number },
    result: Api.Result | null,
  ): void;
}

export interface BackgroundOwner {
  agent: Api.Agent;
  /** `signal` aborts when the watch is over, or replaced. */
  watch(stream: MediaStream, options: WatchOptions): Promise<{ signal: AbortSignal; end(): void }>;
  report(error: Api.TierwiseError): void;
}

export interface Tag {
  hasOverlay: boolean;
  /** The panel over the video. `name` is that of a `data-status-*` attribute. */
  status: {
    wait(name: string, text: string): void;
    /** It logs the error. The visitor reads `text`, or else the loader's words for the code. */
    fail(error: { code?: string; message: string }, retry: () => void, text?: string): void;
    clear(): void;
  };
  /** Stops this agent, and starts another. */
  restart(): void;
  /** Aborts when the video leaves the page. The agent is then given the next video. */
  signal?: AbortSignal;
}

declare global {
  /** Filled in by `build`, for the releases of format 1 in `dist/`, which have no `page`. */
  const PAGE_OF_FORMAT_1: PageFiles | null;
}
