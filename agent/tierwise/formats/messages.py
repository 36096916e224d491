"""Every message between the page, the agent worker and a runtime worker.

`python -m ci.message_types` turns this file into `web/src/shared/messages.d.ts`, against which tsc
checks the scripts. A test checks what Python really sends and handles. The agent itself imports it
only for type checking.

Both ends of each message come from one release, so the messages are free to change.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from tierwise.formats.reduction import ArgMax, BestRows, ToBytes

# Objects that travel beside a message's JSON, each with its type in TypeScript.
Port = Annotated[Any, "MessagePort"]
Picture = Annotated[Any, "Blob | ImageBitmap | VideoFrame"]
VideoFrame = Annotated[Any, "VideoFrame"]
Floats = Annotated[Any, "Float32Array<ArrayBuffer>"]
TypedArray = Annotated[Any, "ArrayBufferView<ArrayBuffer>"]
# What the page hands to the app unread is described in `index.d.ts`.
Descriptor = Annotated[dict[str, Any], "Api.Descriptor"]
Explanation = Annotated[dict[str, Any], 'Omit<Api.Explanation, "release">']
Changes = Annotated[dict[str, Any], "Api.Config"]
Camera = Annotated[dict[str, Any], "Required<Api.Camera>"]
# What the page passes on unread is checked by Python.
Unread = Annotated[Any, "unknown"]


@dataclass(frozen=True)
class Notice:
    """A message that gets no answer."""

    request: object


@dataclass(frozen=True)
class Call:
    """A message that is answered with `reply`, or with a `PlainError`."""

    request: object
    reply: object


Table = dict[str, Call | Notice]


class PlainError(TypedDict):
    """An error as JSON. If a pinned file caused the error, `sha256` and `url` name that file."""

    code: str
    message: str
    name: NotRequired[str]
    sha256: NotRequired[str]
    url: NotRequired[str]
    isRefusal: NotRequired[bool]


class PinnedFile(TypedDict):
    uri: str
    sha256: str
    size: int


class Places(TypedDict):
    """Where a release's files are."""

    base: str
    modelsUrl: NotRequired[str]


class Progress(TypedDict):
    stage: Literal["python", "probe", "runtime", "model", "verify"]
    file: NotRequired[PinnedFile]
    loaded: NotRequired[int]


# The agent and a runtime worker.


class Model(TypedDict):
    """An ONNX file, or the weights of a compiled `module`, which the agent runs itself."""

    model: PinnedFile
    module: NotRequired[PinnedFile]
    options: dict[str, Unread]


class Load(Model):
    """A runtime and its first session. The page reads `worker`, `model.sha256` and `threads`."""

    worker: PinnedFile
    wasm: PinnedFile | None
    threads: int


class TensorShape(TypedDict):
    type: str
    dims: list[int]


class Tensor(TensorShape):
    data: TypedArray


class WarmUpInput(TensorShape):
    name: str
    state: dict[str, TensorShape]


class RuntimeOrder(Places):
    """What the page posts to a new runtime worker, which posts `Progress` back. It begins to fetch
    `files` at once, and runs its first session on an empty `warmUp` until it is asked for more."""

    port: Port
    load: Load
    warmUp: WarmUpInput | None
    files: list[PinnedFile]


class Open(Model):
    """One more session. The first, which `Load` describes, is named "main"."""

    session: str


REDUCTIONS = " | ".join(kind.__name__ for kind in (ToBytes, ArgMax, BestRows))


class FrameInput(TypedDict):
    """An input of floats that the GPU makes. The runtime worker closes the frame."""

    dims: list[int]
    frame: VideoFrame
    order: Floats
    corrections: Floats


class Run(TypedDict):
    """Without the names of `outputs`, all are sent back."""

    session: str
    inputs: dict[str, Tensor]
    frames: dict[str, FrameInput]
    outputs: NotRequired[list[str]]
    reduction: NotRequired[Annotated[dict[str, Any], REDUCTIONS]]


class RunReply(TypedDict):
    """`spent` returns the inputs' buffers for reuse."""

    outputs: dict[str, Tensor]
    spent: list[TypedArray]


AGENT_TO_RUNTIME: Table = {
    "ready": Call(None, None),
    "open": Call(Open, None),
    "run": Call(Run, RunReply),
}
RUNTIME_TO_AGENT: Table = {
    "progress": Notice(None),
    "died": Notice(PlainError),
}


# The page and the agent.


class AgentFiles(TypedDict):
    """`parts` are the scripts that the page loads on demand."""

    version: str
    worker: PinnedFile
    python: PinnedFile
    stdlib: PinnedFile
    wheels: list[PinnedFile]
    parts: dict[str, PinnedFile]
    snapshot: PinnedFile
    unpacker: PinnedFile
    libraries: dict[str, PinnedFile]


class UnpackerOrder(Places):
    """What the page posts to the worker that unzips the snapshot. That worker posts `Progress`
    back, and the snapshot's parts or a `PlainError` to `port`."""

    file: PinnedFile
    port: Port


class Boot(TypedDict):
    """Without the other end of the `unpacker`'s port, Python starts without its snapshot."""

    files: AgentFiles
    unpacker: Port | None
    hungSteps: list[str]


class Signals(TypedDict):
    hidden: bool
    pressure: Literal["unknown", "nominal", "fair", "serious", "critical"]
    online: bool


class Feed(TypedDict):
    id: int
    isLive: bool
    hidesRoom: bool


class HeadStart(TypedDict):
    """A plan that may begin to load before Python is up. With a `warmUp`, it runs in a worker of
    its own. Otherwise the agent's worker fetches its `files`."""

    plan: str
    load: Load
    files: list[PinnedFile]
    waitsForPython: bool
    warmUp: WarmUpInput | None


class StartedRuntime(TypedDict):
    """A runtime worker that the page started early, while Python was still loading. A compiled plan
    needs none, and has no `port`."""

    id: int
    load: Load
    port: Port | None


class AppState(TypedDict):
    """What the app has asked for so far, from which a new agent carries on. `kept` has the latest
    of each part that "keep" has brought."""

    attributes: dict[str, str]
    options: dict[str, Unread]
    changes: Changes
    signals: Signals
    paused: bool
    feed: Feed | None
    kept: dict[str, str]


class Start(Places, AppState):
    id: str
    release: Unread
    configFile: Unread
    hungSteps: list[str]
    headStart: StartedRuntime | None


class Infer(TypedDict):
    """If `mustBeOpaque`, the source is a bitmap that is wrapped in a VideoFrame."""

    source: Picture
    isFile: bool
    mustBeOpaque: bool
    timestamp: float
    queuedMs: float


class PlanName(TypedDict):
    variant: str
    backend: Annotated[str, "Api.Backend"]
    threads: int


class Plan(PlanName):
    tier: str
    overBudget: bool


class StageTimings(TypedDict):
    runs: int
    preprocessMs: float
    runMs: float
    decodeMs: float


class Timings(TypedDict):
    queueMs: float
    preprocessMs: float
    runMs: float
    decodeMs: float
    decideMs: float
    stages: NotRequired[dict[str, StageTimings]]


class FrameFacts(TypedDict):
    width: int
    height: int
    timestamp: NotRequired[float]


class Result(TypedDict):
    """A result also has the keys of its task, which the page passes to the app without reading."""

    task: Annotated[str, 'Api.Result["task"]']
    events: list[Annotated[dict[str, Any], "Api.DecisionEvent"]]
    timings: Timings
    carried: NotRequired[list[str]]
    frame: FrameFacts
    plan: Plan


class FeedFrame(TypedDict):
    """Without an `image`, the feed is over. `jumps` rises whenever the video has sought, looped or
    changed its source. The video shows the image turned clockwise by `turn` degrees."""

    feed: int
    image: Picture | None
    turn: NotRequired[int]
    timestamp: float
    jumps: int


class FeedResult(TypedDict):
    """`result` is null if the frame failed. With `goesOn`, the next frame is wanted at once."""

    feed: int
    timestamp: float
    result: Result | None
    goesOn: bool


class Delivered(TypedDict):
    """The latency that the app saw for the frame with this timestamp."""

    timestamp: float
    latencyMs: float


class Spawn(TypedDict):
    """Asks for a runtime worker. Without a `port`, it asks for the worker that started early."""

    id: int
    load: Load
    port: Port | None


class Step(TypedDict):
    """Announces work that may block the agent's thread for up to `timeoutMs`."""

    name: str
    timeoutMs: float


class Recalled(TypedDict):
    """`unfinished` names the plans that were loading when a tab died, and `killed` those that
    were serving."""

    memory: Unread
    unfinished: list[str]
    killed: list[str]


class Findings(TypedDict):
    format: int
    expires_ms: float
    memory: Unread
    head_start: HeadStart | None


class Status(TypedDict):
    state: Literal["serving", "recovering", "paused", "failed"]
    plan: Plan | None
    capabilities: Descriptor


class Settings(TypedDict):
    """The settings that the page acts on itself, and the device's description for telemetry."""

    pollS: float | None
    budgetMs: float
    collector: str | None
    cohort: str | None
    deviceId: str | None
    sample: float
    consent: bool
    intervalS: float
    tier: str
    browser: str
    device: dict[str, Unread]


class PlanChange(Plan):
    previous: Plan | None
    reason: Literal["start", "overrun", "headroom", "tuning", "config", "failure", "release"]
    detail: str


class PlanError(PlainError):
    plan: PlanName


PAGE_TO_AGENT: Table = {
    "boot": Call(Boot, None),
    "fetch": Notice(list[PinnedFile]),
    "ping": Notice(None),
    "start": Call(Start, None),
    "infer": Call(Infer, Result),
    "delivered": Notice(Delivered),
    "frame": Notice(FeedFrame),
    "explain": Call(None, Explanation),
    "configure": Call(Unread, Changes),
    "config_file": Call(Unread, None),
    "camera": Call(None, Camera),
    "watch": Notice(Feed | None),
    "pause": Call(bool, None),
    "signal": Notice(Signals),
}
AGENT_TO_PAGE: Table = {
    "pong": Notice(None),
    "step": Notice(Step | None),
    "spawn": Call(Spawn, None),
    "kill": Notice(int),
    "recall": Call(None, Recalled),
    "remember": Notice(Findings),
    "attempt": Call(str | None, None),
    "serving": Notice(str | None),
    "json": Call(str, Unread),
    "next_frame": Notice(int),
    "result": Notice(FeedResult),
    "keep": Notice(dict[str, str]),
    "progress": Notice(Progress),
    "status": Notice(Status),
    "settings": Notice(Settings),
    "plan": Notice(PlanChange),
    "plan_failed": Notice(PlanError),
    "error": Notice(PlainError),
}
TABLES = {
    "PageToAgent": PAGE_TO_AGENT,
    "AgentToPage": AGENT_TO_PAGE,
    "AgentToRuntime": AGENT_TO_RUNTIME,
    "RuntimeToAgent": RUNTIME_TO_AGENT,
}
