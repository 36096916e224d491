// Each contender's result in one shape: a matte as 0s and 1s, or each subject's [x, y, visibility]
// in the frame's pixels. A face's box is its two corners.

const MATTE_SIDE = 256;

export function ofTierwise(recipe, { mask, predictions }) {
  if (recipe === "selfie") return bits(mask, 127.5);
  return predictions.map(({ box, keypoints }) =>
    recipe === "face"
      ? corners(box.x, box.y, box.width, box.height)
      : keypoints.map(({ x, y }) => [x, y, 1]),
  );
}

/** `given` is the picture that MediaPipe saw, which may be smaller than the frame. */
export function ofMediapipe(recipe, result, frame, given = frame) {
  if (recipe === "selfie") return bits(result, 0.5);
  if (recipe === "face") {
    return result.detections.map(({ boundingBox: { originX, originY, width, height } }) =>
      corners(...[originX, originY, width, height].map((n) => (n * frame.width) / given.width)),
    );
  }
  return result.landmarks.map((points) =>
    points.map((p) => [p.x * frame.width, p.y * frame.height, recipe === "pose" ? p.visibility : 1]),
  );
}

const corners = (x, y, width, height) => [
  [x, y, 1],
  [x + width, y + height, 1],
];

function bits({ data, width, height }, half) {
  const at = (place, side) => Math.floor(((place + 0.5) * side) / MATTE_SIDE);
  return Array.from({ length: MATTE_SIDE ** 2 }, (_, i) =>
    Number(data[at(Math.floor(i / MATTE_SIDE), height) * width + at(i % MATTE_SIDE, width)] > half),
  ).join("");
}
