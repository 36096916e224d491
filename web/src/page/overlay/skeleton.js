// Draws an object's keypoints, and the bones that the project declares between them.
import { boxAround } from "./labels.js";

/** @import { Keypoint, Prediction, Skeleton } from "tierwise" */
/** @import { Box, View } from "./draw.js" */

// Orange and blue stay apart for most people who are colour-blind.
const [LEFT, RIGHT, MIDDLE, EDGE] = ["#ff9f2e", "#40c8ff", "#fff", "#10131899"];
// More points than this are a mesh, and are drawn finer.
const MESH_POINTS = 100;
const [VISIBLE, FAINT] = [0.5, 0.25];
// A bone's width is this share of the object's size, within these shares of the text's size.
const [BONE_SHARE, THINNEST, THICKEST] = [1 / 36, 1 / 9, 1 / 3.5];
// A body's few points on a face mark little more than the eyes. This takes in the whole head.
const HEAD_PER_SPAN = 3;

/** @param {string} side */
export const sideColour = (side) => (side === "left" ? LEFT : side === "right" ? RIGHT : MIDDLE);

/** @type {(point: Keypoint) => boolean} */
const isVisible = ({ score = 1 }) => score >= VISIBLE;

/**
 * Draws the visible points in the pen's colour.
 * @param {CanvasRenderingContext2D} pen
 * @param {Keypoint[]} keypoints
 * @param {DOMMatrix} matrix
 */
export function drawKeypoints(pen, keypoints, matrix) {
  const radius = pen.lineWidth * (keypoints.length > MESH_POINTS ? 0.5 : 1.5);
  pen.fill(dots(placed(keypoints, matrix).filter(isVisible), radius));
}

/**
 * A group has the colour of its side, or else that of the object's, as a hand does.
 * @param {CanvasRenderingContext2D} pen
 * @param {Keypoint[]} keypoints
 * @param {string} label
 * @param {Skeleton} skeleton
 * @param {View} view
 */
export function drawSkeleton(pen, keypoints, label, skeleton, { matrix, textSize }) {
  const points = placed(keypoints, matrix);
  const isMesh = points.length > MESH_POINTS;
  const { width, height } = boxAround(points);
  const thickest = textSize * (isMesh ? THINNEST : THICKEST);
  const bone = Math.min(
    thickest,
    Math.max(textSize * THINNEST, BONE_SHARE * Math.max(width, height)),
  );
  pen.save();
  pen.lineCap = "round";
  pen.fillStyle = MIDDLE;
  const groups = Object.entries(skeleton);
  if (isMesh) {
    pen.globalAlpha = 0.5;
    for (const { x, y } of points) pen.fillRect(x - bone / 3, y - bone / 3, bone / 1.5, bone / 1.5);
  }
  for (const isSeen of [false, true]) {
    pen.globalAlpha = isSeen ? 1 : FAINT;
    const strokes = groups.map(([name, { bones, side }]) => ({
      path: lines(
        bones.map(([a, b]) => [points[a], points[b]]),
        isSeen,
      ),
      colour: sideColour(side ?? label),
      // At a limb's width, the lines would hide a body's face.
      width: isFace(name) && !isMesh ? bone / 3 : bone,
    }));
    // A dark edge keeps a bone apart from a background of its own colour.
    for (const hasEdge of isSeen && !isMesh ? [true, false] : [false]) {
      for (const { path, colour, width } of strokes) {
        pen.strokeStyle = hasEdge ? EDGE : colour;
        pen.lineWidth = hasEdge ? 1.6 * width : width;
        pen.stroke(path);
      }
    }
  }
  const joints = isMesh
    ? []
    : groups.flatMap(([name, group]) => (isFace(name) ? [] : group.points));
  pen.fill(dots(joints.map((joint) => points[joint]).filter(isVisible), 0.65 * bone));
  pen.restore();
}

/**
 * Where an object's face is, in the frame's pixels, if its label or its skeleton tells.
 * @param {Prediction} object
 * @param {Skeleton} [skeleton]
 * @returns {Box[]}
 */
export function facesOf({ label, box, keypoints }, skeleton = {}) {
  if (box && isFace(label)) return [box];
  return Object.entries(skeleton).flatMap(([name, { points }]) => {
    if (!keypoints || !isFace(name)) return [];
    const { x, y, width, height } = boxAround(points.map((point) => keypoints[point]));
    const side = Math.max(width, height) * (keypoints.length > MESH_POINTS ? 1 : HEAD_PER_SPAN);
    return [{ x: x + (width - side) / 2, y: y + (height - side) / 2, width: side, height: side }];
  });
}

/** @param {string} name */
const isFace = (name) => /(^|[^a-z])(face|head)([^a-z]|$)/i.test(name);

/** @type {(keypoints: Keypoint[], matrix: DOMMatrix) => Keypoint[]} */
const placed = (keypoints, { a, b, c, d, e, f }) =>
  keypoints.map(({ x, y, score }) => ({ x: a * x + c * y + e, y: b * x + d * y + f, score }));

/** @type {(bones: Keypoint[][], isSeen: boolean) => Path2D} */
function lines(bones, isSeen) {
  const path = new Path2D();
  for (const [start, end] of bones.filter((ends) => ends.every(isVisible) === isSeen)) {
    path.moveTo(start.x, start.y);
    path.lineTo(end.x, end.y);
  }
  return path;
}

/** @type {(points: Keypoint[], radius: number) => Path2D} */
function dots(points, radius) {
  const path = new Path2D();
  for (const { x, y } of points) {
    path.moveTo(x + radius, y);
    path.arc(x, y, radius, 0, 2 * Math.PI);
  }
  return path;
}
