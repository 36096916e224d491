// Composites with WebGL 2. The first row of a texture, and of what is read back, is the top.
import { covering, newPen, SHUNNING, shrinkingSteps, WEIGHTS } from "./canvases.js";

/** @import { Size } from "./canvases.js" */
/** @import { Frame } from "./compositor.js" */
/** @import { Matte } from "./mattes.js" */
/** @import { Backdrop } from "./options.js" */
/** @typedef {Size & { texture: WebGLTexture, buffer: WebGLFramebuffer }} Target */
/** @typedef {(uniform: (name: string) => WebGLUniformLocation | null) => void} SetUniforms */

const ONE_TRIANGLE = `
  out vec2 at;
  void main() {
    at = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0;
    gl_Position = vec4(at * 2.0 - 1.0, 0, 1);
  }`;
const PERSON = `
  uniform sampler2D matte;
  uniform mat3x2 toMatte;
  uniform bool hasMatte;
  float personAt(vec2 inFrame) {
    vec2 inMatte = toMatte * vec3(inFrame, 1);
    return float(hasMatte && inMatte == clamp(inMatte, 0.0, 1.0)) * texture(matte, inMatte).r;
  }`;
// From here to the end of the blur, alpha is the share of a pixel that the person covers.
const MARK = `${PERSON}
  uniform sampler2D picture;
  in vec2 at;
  out vec4 colour;
  void main() { colour = vec4(texture(picture, at).rgb, personAt(at)); }`;
const SHRINK = `
  uniform sampler2D picture;
  in vec2 at;
  out vec4 colour;
  void main() { colour = texture(picture, at); }`;
const BLUR = `
  const int TAPS = ${WEIGHTS.length};
  const int WEIGHTS[TAPS] = int[TAPS](${WEIGHTS});
  uniform sampler2D picture;
  uniform vec2 stride;
  in vec2 at;
  out vec4 colour;
  void main() {
    const float SHUNNING = float(${SHUNNING});
    vec4 sum = vec4(0);
    float total = 0.0;
    for (int tap = 0; tap < TAPS; tap++) {
      vec4 pixel = texture(picture, at + stride * float(tap - TAPS / 2));
      sum += float(WEIGHTS[tap]) / pow(1.0 + SHUNNING * pixel.a, 2.0) * vec4(pixel.rgb, 1);
      total += float(WEIGHTS[tap]);
    }
    colour = vec4(sum.rgb / sum.a, (sqrt(total / sum.a) - 1.0) / SHUNNING);
  }`;
const MIX = `${PERSON}
  uniform sampler2D picture, backdrop;
  in vec2 at;
  out vec4 colour;
  void main() {
    colour = vec4(mix(texture(backdrop, at).rgb, texture(picture, at).rgb, personAt(at)), 1);
  }`;

export class GlPainter {
  #gl;
  #pen;
  #pixels;
  #programs;
  #frame;
  /** @type {Target | undefined} */
  #stencil;
  /** @type {WebGLTexture | { steps: Target[], spare: Target }} */
  #backdrop;

  /**
   * Throws if there is no context to be had.
   * @param {Size} size
   * @param {Backdrop} backdrop
   */
  constructor(size, backdrop) {
    const { width, height } = size;
    const settings = { alpha: false, antialias: false, depth: false };
    const gl = new OffscreenCanvas(width, height).getContext("webgl2", settings);
    if (!gl) throw new Error("There is no WebGL 2.");
    this.#gl = gl;
    this.#pen = newPen(size);
    this.#pixels = new ImageData(width, height);
    this.canvas = this.#pen.canvas;
    gl.pixelStorei(gl.UNPACK_ALIGNMENT, 1);
    const shaders = [MARK, SHRINK, BLUR, MIX];
    const [mark, shrink, blur, mix] = shaders.map((one) => link(gl, one));
    this.#programs = { mark, shrink, blur, mix };
    this.#frame = newTexture(gl);
    if ("image" in backdrop) {
      this.#backdrop = newTexture(gl);
      upload(gl, this.#backdrop, covering(backdrop.image, size));
    } else {
      const steps = shrinkingSteps(size, backdrop.blur).map((step) => newTarget(gl, step));
      this.#backdrop = { steps, spare: newTarget(gl, steps[steps.length - 1]) };
    }
  }

  /**
   * Throws if WebGL fails, as it does once the context is lost.
   * @param {Frame} frame
   * @param {Matte} [matte] Without one, nothing of the frame stays sharp.
   */
  paint(frame, matte) {
    const gl = this.#gl;
    upload(gl, this.#frame, frame);
    const textures = { picture: this.#frame, matte: matte ? this.#stencilOf(matte) : this.#frame };
    /** @type {SetUniforms} */
    const placeMatte = (uniform) => {
      gl.uniform1i(uniform("hasMatte"), matte ? 1 : 0);
      if (matte) gl.uniformMatrix3x2fv(uniform("toMatte"), false, toMatte(matte, this.canvas));
    };
    let backdrop = this.#backdrop;
    if ("steps" in backdrop) {
      this.#draw(this.#programs.mark, textures, backdrop.steps[0], placeMatte);
      backdrop = this.#blurred(backdrop);
    }
    this.#draw(this.#programs.mix, { ...textures, backdrop }, undefined, placeMatte);
    // The picture leaves the GPU here. If the GPU dies while Chromium converts a track's frame on
    // it, that track never takes another frame.
    const { width, height, data } = this.#pixels;
    gl.readPixels(0, 0, width, height, gl.RGBA, gl.UNSIGNED_BYTE, data);
    // After a failed upload, the last frame would be under this frame's matte.
    if (gl.isContextLost() || gl.getError()) throw new Error("WebGL failed to paint a frame.");
    this.#pen.putImageData(this.#pixels, 0, 0);
  }

  close() {
    // A page may have only a few contexts, and this frees all that the context holds.
    this.#gl.getExtension("WEBGL_lose_context")?.loseContext();
    this.canvas.width = 0;
  }

  /** @param {Matte} matte */
  #stencilOf(matte) {
    const gl = this.#gl;
    const { width, height } = matte;
    if (this.#stencil?.width !== width || this.#stencil.height !== height) {
      gl.deleteTexture(this.#stencil?.texture ?? null);
      gl.deleteFramebuffer(this.#stencil?.buffer ?? null);
      this.#stencil = newTarget(gl, matte, gl.R8);
    }
    gl.bindTexture(gl.TEXTURE_2D, this.#stencil.texture);
    gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, width, height, gl.RED, gl.UNSIGNED_BYTE, matte.alpha);
    return this.#stencil.texture;
  }

  /** @param {{ steps: Target[], spare: Target }} targets The first step holds the frame. */
  #blurred({ steps, spare }) {
    const { shrink, blur } = this.#programs;
    let picture = steps[0].texture;
    for (const step of steps.slice(1)) {
      this.#draw(shrink, { picture }, step);
      picture = step.texture;
    }
    const small = steps[steps.length - 1];
    this.#draw(blur, { picture }, spare, (uniform) =>
      this.#gl.uniform2f(uniform("stride"), 1 / small.width, 0),
    );
    this.#draw(blur, { picture: spare.texture }, small, (uniform) =>
      this.#gl.uniform2f(uniform("stride"), 0, 1 / small.height),
    );
    return small.texture;
  }

  /**
   * @param {WebGLProgram} program
   * @param {Record<string, WebGLTexture>} textures By the names of its samplers.
   * @param {Target} [target] Without one, the canvas.
   * @param {SetUniforms} [setUniforms]
   */
  #draw(program, textures, target, setUniforms) {
    const gl = this.#gl;
    const uniform = (/** @type {string} */ name) => gl.getUniformLocation(program, name);
    const { width, height } = target ?? this.canvas;
    gl.useProgram(program);
    for (const [unit, [name, texture]] of Object.entries(textures).entries()) {
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(gl.TEXTURE_2D, texture);
      gl.uniform1i(uniform(name), unit);
    }
    setUniforms?.(uniform);
    gl.bindFramebuffer(gl.FRAMEBUFFER, target?.buffer ?? null);
    gl.viewport(0, 0, width, height);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }
}

/**
 * The matrix from shares of the frame to shares of the matte.
 * @param {Matte} matte
 * @param {Size} frame
 */
function toMatte({ transform, width, height }, frame) {
  const toPixels = new DOMMatrix(transform).scale(width, height);
  const { a, b, c, d, e, f } = toPixels.inverse().scale(frame.width, frame.height);
  return [a, b, c, d, e, f];
}

/**
 * @param {WebGL2RenderingContext} gl
 * @param {string} fragment
 */
function link(gl, fragment) {
  const program = gl.createProgram();
  const sources = { [gl.VERTEX_SHADER]: ONE_TRIANGLE, [gl.FRAGMENT_SHADER]: fragment };
  for (const [type, source] of Object.entries(sources)) {
    const shader = /** @type {WebGLShader} */ (gl.createShader(Number(type)));
    gl.shaderSource(shader, `#version 300 es\nprecision highp float;${source}`);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) {
    throw new Error(`A shader did not link. ${gl.getProgramInfoLog(program)}`);
  }
  return program;
}

/**
 * It is mirrored at its edges, so that a blur goes right up to them.
 * @param {WebGL2RenderingContext} gl
 */
function newTexture(gl) {
  const texture = gl.createTexture();
  gl.bindTexture(gl.TEXTURE_2D, texture);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_S, gl.MIRRORED_REPEAT);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_T, gl.MIRRORED_REPEAT);
  return texture;
}

/**
 * @param {WebGL2RenderingContext} gl
 * @param {Size} size
 * @param {number} format
 * @returns {Target}
 */
function newTarget(gl, { width, height }, format = gl.RGBA8) {
  const texture = newTexture(gl);
  const buffer = gl.createFramebuffer();
  gl.texStorage2D(gl.TEXTURE_2D, 1, format, width, height);
  gl.bindFramebuffer(gl.FRAMEBUFFER, buffer);
  gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, texture, 0);
  return { width, height, texture, buffer };
}

/**
 * @param {WebGL2RenderingContext} gl
 * @param {WebGLTexture} texture
 * @param {TexImageSource} picture
 */
function upload(gl, texture, picture) {
  gl.bindTexture(gl.TEXTURE_2D, texture);
  gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, picture);
}
