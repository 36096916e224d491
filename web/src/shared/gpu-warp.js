// The GPU's executor of orders: a shader that fills a tensor from a frame, without either leaving
// the GPU. `formats/order.py` describes an order, and `gpu_colours.py` the corrections.
import { bindings, newBuffer } from "./gpu-buffers.js";

/** @import { FrameInput } from "./messages.js" */

const SIDE = 8;
const SHADER = `
  struct Order {
    toX: vec4f, toY: vec4f, edges: vec4f, size: vec2f, taps: vec2f, colours: mat3x4f,
    padding: vec3f, slope: f32, gains: vec3f, step: f32, biases: vec4f, starts: vec3f, steps: f32,
    tables: array<f32>,
  }
  override hasAlpha: f32;
  override isCorrected: bool;
  @group(0) @binding(0) var frame: texture_external;
  @group(0) @binding(1) var<storage> order: Order;
  @group(0) @binding(2) var<storage> corrections: array<f32, 9 + 64>;
  @group(0) @binding(3) var<storage, read_write> tensor: array<f32>;

  fn corrected(shown: vec3f) -> vec3f {
    let light = select(pow((shown + 0.055) / 1.055, vec3f(2.4)), shown / 12.92, shown <= vec3f(0.04045));
    var levels: vec3f;
    for (var i = 0; i < 3; i++) {
      let own = saturate(dot(light, vec3f(corrections[3 * i], corrections[3 * i + 1], corrections[3 * i + 2])));
      let along = 63 * select(1.055 * pow(own, 1 / 2.4) - 0.055, 12.92 * own, own <= 0.0031308);
      let below = min(floor(along), 62);
      levels[i] = mix(corrections[9 + u32(below)], corrections[10 + u32(below)], along - below);
    }
    return levels;
  }

  fn onWhite(at: vec2f) -> vec3f {
    let pixel = textureLoad(frame, vec2u(at));
    let shown = pixel.rgb + hasAlpha * (1 - pixel.a); // its colour is premultiplied
    if (isCorrected) { return corrected(shown); }
    return 255 * saturate(shown);
  }

  fn pixelAt(at: vec2f) -> vec3f {
    if (order.taps.x == 0) { return onWhite(at); }
    let column = u32(at.x) * u32(order.taps.x + 1);
    let row = u32(order.size.x) * u32(order.taps.x + 1) + u32(at.y) * u32(order.taps.y + 1);
    let first = vec2f(order.tables[column], order.tables[row]);
    var total = vec3f(0);
    for (var j = 0u; j < u32(order.taps.y); j++) {
      for (var i = 0u; i < u32(order.taps.x); i++) {
        let weight = order.tables[column + 1 + i] * order.tables[row + 1 + j];
        total += weight * onWhite(first + vec2f(vec2u(i, j)));
      }
    }
    return clamp(total, vec3f(0), vec3f(255));
  }

  fn alongRow(low: vec2f, share: f32) -> vec3f {
    let first = pixelAt(low);
    if (share == 0) { return first; }
    return mix(first, pixelAt(low + vec2f(1, 0)), share);
  }

  @compute @workgroup_size(${SIDE}, ${SIDE})
  fn main(@builtin(global_invocation_id) id: vec3u) {
    let place = vec2f(id.xy);
    if (any(place >= vec2f(order.toX.w, order.toY.w))) { return; }
    var levels = order.padding;
    let shown = saturate(min(place - order.edges.xy, order.edges.zw - place) * order.slope);
    if (all(shown > vec2f(0))) {
      let exact = vec2f(dot(order.toX.xyz, vec3f(place, 1)), dot(order.toY.xyz, vec3f(place, 1)));
      let at = round(clamp(exact, vec2f(0), order.size - 1) * order.steps) / order.steps;
      let low = floor(at);
      let share = at - low;
      var mixed = alongRow(low, share.x);
      if (share.y > 0) { mixed = mix(mixed, alongRow(low + vec2f(0, 1), share.x), share.y); }
      levels = floor(mix(levels, vec4f(mixed, 1) * order.colours, shown.x * shown.y) + 0.5);
    }
    let values = levels * order.gains + order.biases.rgb;
    let to = vec3u(order.starts) + (id.y * u32(order.toX.w) + id.x) * u32(order.step);
    tensor[to.r] = values.r;
    tensor[to.g] = values.g;
    tensor[to.b] = values.b;
  }`;

export class GpuWarp {
  #device;
  #module;
  /** @type {Map<string, GPUComputePipeline>} */
  #pipelines = new Map();
  #order;
  #corrections;

  /** @param {GPUDevice} device */
  constructor(device) {
    this.#device = device;
    this.#module = device.createShaderModule({ code: SHADER });
    this.#order = newBuffer(device, 256);
    this.#corrections = newBuffer(device, 4 * (9 + 64));
  }

  /**
   * @param {GPUBuffer} tensor Of float32 values.
   * @param {FrameInput} input
   */
  fill(tensor, { frame, order, corrections }) {
    const device = this.#device;
    if (this.#order.size < order.byteLength) this.#order = newBuffer(device, 2 * order.byteLength);
    device.queue.writeBuffer(this.#order, 0, order);
    device.queue.writeBuffer(this.#corrections, 0, corrections);
    const pipeline = this.#pipelineFor({
      hasAlpha: Number(!frame.format?.endsWith("X")),
      isCorrected: Number(corrections.length > 1),
    });
    const buffers = [this.#order, this.#corrections, tensor].map((buffer) => ({ buffer }));
    const resources = [device.importExternalTexture({ source: frame }), ...buffers];
    const commands = device.createCommandEncoder();
    const pass = commands.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindings(device, pipeline, resources));
    pass.dispatchWorkgroups(Math.ceil(order[3] / SIDE), Math.ceil(order[7] / SIDE));
    pass.end();
    device.queue.submit([commands.finish()]);
  }

  /** @param {Record<string, number>} constants */
  #pipelineFor(constants) {
    const [key, compute] = [JSON.stringify(constants), { module: this.#module, constants }];
    const pipeline =
      this.#pipelines.get(key) ?? this.#device.createComputePipeline({ layout: "auto", compute });
    this.#pipelines.set(key, pipeline);
    return pipeline;
  }
}
