/**
 * A MediaStream of the camera with its background blurred, for a call or a recording.
 * @param {any} agent Serving a matte model.
 */
export async function blurredCamera(agent, radiusPx = 14) {
  const output = document.createElement("canvas");
  const matte = document.createElement("canvas");
  const pen = /** @type {CanvasRenderingContext2D} */ (output.getContext("2d"));

  agent.addEventListener("result", (/** @type {CustomEvent} */ { detail: { frame, mask } }) => {
    const alpha = new ImageData(mask.width, mask.height);
    for (let i = 0; i < mask.data.length; i++) alpha.data[4 * i + 3] = mask.data[i];
    Object.assign(matte, { width: mask.width, height: mask.height });
    matte.getContext("2d")?.putImageData(alpha, 0, 0);

    Object.assign(output, { width: frame.width, height: frame.height }); // also resets the pen
    pen.setTransform(new DOMMatrix(mask.transform));
    pen.drawImage(matte, 0, 0);
    pen.resetTransform();
    // The result's own frame, not the live video: the edge never lags behind the person.
    pen.globalCompositeOperation = "source-in";
    pen.drawImage(frame.image, 0, 0);
    pen.globalCompositeOperation = "destination-over";
    pen.filter = `blur(${radiusPx}px)`;
    pen.drawImage(frame.image, 0, 0);
    pen.filter = "none";
    pen.drawImage(frame.image, 0, 0); // the blur fades out at the borders
  });
  await agent.watch(undefined, { includeFrame: true });
  return output.captureStream();
}
