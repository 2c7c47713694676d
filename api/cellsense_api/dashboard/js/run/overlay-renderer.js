// Canvas rendering of one frame's tracks and clusters, and hit testing.

import { MOTION_TYPE_COLOURS, SPEED_COLOUR_SCALE, UNLABELLED_COLOUR } from "../colours.js";
import { formatProbability } from "../format.js";

const SHADOW_COLOUR = "#05080cc8";
const FONT = "600 11px Inter, system-ui, sans-serif";
const HUD_HEIGHT_PX = 42; // the top band that holds the position's name
const MIN_LABELLED_CLUSTER_PX = 44; // in screen pixels

/** Return the maximum of the speed colour scale: the 90th percentile, to one significant digit. */
export function computeSpeedScaleMax(cells) {
  const speeds = cells.speed_um_min.filter((speed) => speed != null).sort((a, b) => a - b);
  return Number(speeds[Math.floor(0.9 * speeds.length)]?.toPrecision(1)) || null;
}

export function getCellColours(cells, mode, { getColour, speedScaleMax }) {
  const getSpeedColour = (speed) =>
    SPEED_COLOUR_SCALE[
      Math.min(Math.floor((speed / speedScaleMax) * SPEED_COLOUR_SCALE.length), SPEED_COLOUR_SCALE.length - 1)
    ];
  if (mode === "speed")
    return cells.speed_um_min.map((speed) => (speed != null && getSpeedColour(speed)) || UNLABELLED_COLOUR);
  if (mode === "kind")
    return cells.track_id.map(
      (id, index) => MOTION_TYPE_COLOURS[cells.motion_kind?.[index]] ?? UNLABELLED_COLOUR,
    );
  return cells.label.map(getColour);
}

export function findTrackAt(cells, x, y, hitRadius) {
  let [nearestTrackId, nearestDistance] = [null, Infinity];
  cells.path_px.forEach((path, index) => {
    const distance = Math.hypot(path.at(-2) - x, path.at(-1) - y);
    if (distance < Math.min(nearestDistance, Math.max(hitRadius, cells.size_px[index] / 2)))
      [nearestTrackId, nearestDistance] = [cells.track_id[index], distance];
  });
  return nearestTrackId;
}

export function drawOverlay(
  context,
  view,
  { overlay, colours, getColour, fillClusters, showTracks, showClusters, trackId },
) {
  const { cells, clusters } = overlay;
  Object.assign(context, { lineJoin: "round", lineCap: "round" });
  if (showClusters)
    for (const cluster of clusters)
      drawClusterOutline(
        context,
        view,
        cluster,
        fillClusters && cluster.prediction && getColour(cluster.prediction.label),
      );
  if (showTracks) drawTracks(context, view, cells, colours);
  if (showClusters) drawClusterLabels(context, view, clusters, getColour);
  const selectedIndex = cells.track_id.indexOf(trackId);
  if (selectedIndex >= 0)
    drawSelection(context, view, cells.path_px[selectedIndex], cells.size_px[selectedIndex]);
}

const toScreen = ({ scale, x, y }, points, index) => [
  x + points.at(index) * scale,
  y + points.at(index + 1) * scale,
];

/** Add `points` to `path`, skipping those within 2 screen pixels of the previous vertex. */
function tracePath(path, { scale, x, y }, points) {
  let previousIndex = points.length - 2;
  path.moveTo(x + points[previousIndex] * scale, y + points[previousIndex + 1] * scale);
  for (let index = previousIndex - 2; index >= 0; index -= 2) {
    const step =
      Math.abs(points[index] - points[previousIndex]) +
      Math.abs(points[index + 1] - points[previousIndex + 1]);
    if (step * scale < 2) continue;
    path.lineTo(x + points[index] * scale, y + points[index + 1] * scale);
    previousIndex = index;
  }
  return path;
}

function strokePath(context, path, strokeStyle, lineWidth) {
  Object.assign(context, { strokeStyle, lineWidth }).stroke(path);
}

function drawTracks(context, view, cells, colours) {
  const medianSize = view.scale * cells.size_px.toSorted((a, b) => a - b)[cells.size_px.length >> 1];
  const radius = Math.min(Math.max(medianSize / 7, 1.5), 4);
  const isOffScreen = (index, extent) => index < -extent || index > 2 * extent; // the margin keeps paths that end off screen
  const visibleIndices = [...cells.path_px.keys()].filter((index) => {
    const [x, y] = toScreen(view, cells.path_px[index], -2);
    return !isOffScreen(x, view.width) && !isOffScreen(y, view.height);
  });
  // Hairlines and squares render many times faster, and suffice for a crowded field.
  const isCrowded = visibleIndices.length > 300 && medianSize < 20;
  for (const [colour, indices] of Map.groupBy(visibleIndices, (index) => colours[index])) {
    const lineWidth = isCrowded ? 1 / devicePixelRatio : Math.min(Math.max(medianSize / 8, 1.25), 2.5);
    Object.assign(context, { fillStyle: colour, strokeStyle: colour, lineWidth });
    const includedPaths = indices
      .filter((index) => !cells.excluded[index])
      .map((index) => cells.path_px[index]);
    for (const points of includedPaths) {
      context.beginPath();
      tracePath(context, view, points).stroke();
    }
    Object.assign(context, { strokeStyle: SHADOW_COLOUR, lineWidth: 1 });
    for (const points of includedPaths) {
      const [x, y] = toScreen(view, points, -2);
      if (isCrowded) context.fillRect(x - 1.5, y - 1.5, 3, 3);
      else drawDot(context, x, y, radius);
    }
  }
  for (const index of visibleIndices)
    if (cells.excluded[index]) drawCross(context, ...toScreen(view, cells.path_px[index], -2), radius + 2);
}

function drawDot(context, x, y, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
  if (radius > 2) context.stroke();
}

function drawCross(context, x, y, armLength) {
  const path = new Path2D(
    `M${x - armLength} ${y - armLength}l${2 * armLength} ${2 * armLength}m0 ${-2 * armLength}l${-2 * armLength} ${2 * armLength}`,
  );
  strokePath(context, path, SHADOW_COLOUR, 3.5);
  strokePath(context, path, "#fff", 1.5);
}

/** Quadratic curves through the edge midpoints smooth the polygon. */
function drawClusterOutline(context, view, { outline_px: points }, colour) {
  const path = new Path2D();
  for (let index = 0; index <= points.length; index += 2) {
    const [x, y] = toScreen(view, points, index % points.length);
    const [nextX, nextY] = toScreen(view, points, (index + 2) % points.length);
    const midpoint = [(x + nextX) / 2, (y + nextY) / 2];
    if (index) path.quadraticCurveTo(x, y, ...midpoint);
    else path.moveTo(...midpoint);
  }
  if (colour) Object.assign(context, { fillStyle: `${colour}1c` }).fill(path);
  strokePath(context, path, colour || `${UNLABELLED_COLOUR}80`, 1);
}

/** Draw each cluster's label and votes, largest cluster first, skipping labels that would overlap. */
function drawClusterLabels(context, view, clusters, getColour) {
  const occupiedBoxes = [];
  Object.assign(context, { font: FONT, textBaseline: "middle" });
  for (const { prediction, outline_px } of clusters.toSorted((a, b) => b.tracks - a.tracks)) {
    if (!prediction) continue;
    const corners = Array.from({ length: outline_px.length / 2 }, (_, index) =>
      toScreen(view, outline_px, 2 * index),
    );
    const [xs, ys] = [0, 1].map((axis) => corners.map((corner) => corner[axis]));
    const [left, right, top, bottom] = [xs, ys].flatMap((values) => [
      Math.min(...values),
      Math.max(...values),
    ]);
    const isVisible = right > 0 && left < view.width && bottom > HUD_HEIGHT_PX && top < view.height;
    if (!isVisible || Math.max(right - left, bottom - top) < MIN_LABELLED_CLUSTER_PX) continue;
    const voteCount = Object.values(prediction.votes).reduce((sum, count) => sum + count, 0);
    const probabilityText = formatProbability(prediction.probabilities[prediction.label]);
    const detailText =
      view.width < 500
        ? ` ${probabilityText}`
        : `  ${probabilityText} · ${prediction.votes[prediction.label] ?? 0}/${voteCount} votes`;
    const [labelWidth, detailWidth] = [prediction.label, detailText].map(
      (text) => context.measureText(text).width,
    );
    const width = labelWidth + detailWidth + 14;
    const box = [
      Math.min(Math.max((left + right - width) / 2, view.left + 4), view.right - width - 4),
      Math.max(top - 22, view.y + 4, HUD_HEIGHT_PX),
      width,
      19,
    ];
    if (
      occupiedBoxes.some(
        ([x, y, boxWidth]) => x < box[0] + width && box[0] < x + boxWidth && Math.abs(y - box[1]) < 20,
      )
    )
      continue;
    occupiedBoxes.push(box);
    context.beginPath();
    context.roundRect(...box, 5);
    Object.assign(context, { fillStyle: SHADOW_COLOUR }).fill();
    Object.assign(context, { fillStyle: getColour(prediction.label) }).fillText(
      prediction.label,
      box[0] + 7,
      box[1] + 10,
    );
    Object.assign(context, { fillStyle: UNLABELLED_COLOUR }).fillText(
      detailText,
      box[0] + 7 + labelWidth,
      box[1] + 10,
    );
  }
}

function drawSelection(context, view, points, size_px) {
  const path = tracePath(new Path2D(), view, points);
  const ring = new Path2D();
  ring.arc(...toScreen(view, points, -2), Math.max(0.9 * size_px * view.scale, 10), 0, 2 * Math.PI);
  path.addPath(ring);
  strokePath(context, path, SHADOW_COLOUR, 4.5);
  strokePath(context, path, "#fff", 2);
}
