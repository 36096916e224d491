"""The manual's scripts compile as strict TypeScript, against the package's own declarations."""

import json
import re
import subprocess

from tests.support.manual import PAGES, blocks
from tierwise.assets import WEB

# What the text around the samples says that the reader has, and the other libraries' names.
GIVEN = """import "tierwise";
declare global {
  const agent: import("tierwise").Agent, options: import("tierwise").StartOptions;
  const prediction: import("tierwise").Prediction;
  const video: HTMLVideoElement, photo: Blob, pen: CanvasRenderingContext2D;
  const FilesetResolver: any, FaceDetector: any, pipeline: any;
}"""
# Each line that must not compile says so, and is an error if it does.
NARROWING = """import type { Result } from "tierwise";
declare const result: Result;
if (result.task === "detect") result.predictions[0].box.x.toFixed();
if (result.task === "segment") result.mask.data.length;
if (result.task === "embed") result.embedding.length + result.embeddingSpace.length;
if (result.task === "raw") result.tensors.out.dims.length;
const other = result.stages?.other;
if (other?.task === "classify") other.predictions[0].label.trim();
result.predictions?.[0].box?.x ?? result.mask?.width;
// @ts-expect-error
result.predictions[0];
// @ts-expect-error
if (result.task === "classify") result.mask.width;
// @ts-expect-error
if (result.task === "detect") result.predictions[0].measures?.knees.toFixed();
"""


def scripts_of(page):
    for html in blocks(page, "html"):
        yield from re.findall(r"<script[^>]*>(.+?)</script>", html.replace("></script>", ""), re.S)
    for script in (*blocks(page, "js"), *blocks(page, "ts")):
        is_a_result = script.startswith("{")
        yield f'({script}) satisfies import("tierwise").Result;' if is_a_result else script


def test_every_sample_compiles_and_a_result_narrows_by_its_task(tmp_path):
    samples = {
        f"{page.replace('/', '-')}.{number}.ts": script
        for page in PAGES
        for number, script in enumerate(scripts_of(page))
    }
    assert len(samples) > 15
    for name, text in {**samples, "given.d.ts": GIVEN, "narrowing.ts": NARROWING}.items():
        (tmp_path / name).write_text(text)
    options = {"strict": True, "noEmit": True, "moduleDetection": "force", "types": []}
    options |= {"target": "es2022", "module": "preserve"}
    options["paths"] = {"tierwise": [str(WEB / "src/index.d.ts")]}
    (tmp_path / "tsconfig.json").write_text(json.dumps({"compilerOptions": options}))
    command = ["npx", "--no", "--", "tsc", "--project", tmp_path]
    done = subprocess.run(command, cwd=WEB, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
