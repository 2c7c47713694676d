// Stage coordinates of wells, from marked positions and the dimensions of standard plates.

import { parseWellName } from "../components/plate.js";
import { formatNumber } from "../format.js";

// Only 96- and 384-well plates have a standard pitch; that of the others varies among makers.
const PLATE_DIMENSIONS = {
  1: { pitch_um: 0, diameter_um: Infinity, pitchTolerance: 0 },
  6: { pitch_um: 39_120, diameter_um: 34_800, pitchTolerance: 0.08 },
  12: { pitch_um: 26_010, diameter_um: 22_100, pitchTolerance: 0.08 },
  24: { pitch_um: 19_300, diameter_um: 15_600, pitchTolerance: 0.08 },
  48: { pitch_um: 13_080, diameter_um: 11_000, pitchTolerance: 0.08 },
  96: { pitch_um: 9000, diameter_um: 6400, pitchTolerance: 0.01 },
  384: { pitch_um: 4500, diameter_um: 3300, pitchTolerance: 0.01 },
};
const AXES = ["x_um", "y_um", "z_um"];

const sum = (values) => values.reduce((total, value) => total + value, 0);
const mapAxes = (getValue) => Object.fromEntries(AXES.map((axis) => [axis, getValue(axis)]));
const computeSignedArea = (a, b, c) => (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);

/** Return the mean position of each marked well, with its `rowColumn`. */
const computeWellCentres = (marks) =>
  [...Map.groupBy(marks, ({ well }) => well)].map(([well, group]) => ({
    well,
    rowColumn: parseWellName(well),
    ...mapAxes((axis) =>
      group[0][axis] == null ? null : sum(group.map((mark) => mark[axis])) / group.length,
    ),
  }));

/** Return the three marked wells that span the largest triangle, or null if all are collinear. */
function selectAnchors(marks) {
  // Only the first and the last marked well of a row can be a corner.
  const centres = [...Map.groupBy(computeWellCentres(marks), ({ rowColumn }) => rowColumn[0]).values()]
    .map((row) => row.toSorted((a, b) => a.rowColumn[1] - b.rowColumn[1]))
    .flatMap((row) => [row[0], row.at(-1)]);
  let [maxArea, anchors] = [0, null];
  for (const a of centres)
    for (const b of centres)
      for (const c of centres) {
        const area = computeSignedArea(a.rowColumn, b.rowColumn, c.rowColumn);
        if (area > maxArea) [maxArea, anchors] = [area, [a, b, c]];
      }
  return anchors;
}

/**
 * Return a message if a distance between two of `points` differs from the plate's by more than `tolerance_um`.
 * Distances determine both pitch and angles, and do not depend on the orientation of the stage's axes.
 */
function findDistanceError(points, plate, tolerance_um) {
  const { pitch_um, pitchTolerance } = PLATE_DIMENSIONS[plate];
  const located = points
    .filter(({ x_um }) => x_um != null)
    .map((point) => ({ ...point, rowColumn: parseWellName(point.well) }));
  const pairs = located.flatMap((a, index) =>
    located.slice(index + 1).map((b) => ({
      wells: a.well === b.well ? `Two marks in ${a.well}` : `The marks in ${a.well} and ${b.well}`,
      measured_um: Math.hypot(a.x_um - b.x_um, a.y_um - b.y_um),
      nominal_um: pitch_um * Math.hypot(a.rowColumn[0] - b.rowColumn[0], a.rowColumn[1] - b.rowColumn[1]),
    })),
  );
  if (!pairs.length) return null;
  const fittedScale =
    sum(pairs.map((pair) => pair.measured_um * pair.nominal_um)) /
    sum(pairs.map((pair) => pair.nominal_um ** 2));
  const scale = Math.min(Math.max(fittedScale || 1, 1 - pitchTolerance), 1 + pitchTolerance);
  const getError = (pair, factor) => Math.abs(pair.measured_um - factor * pair.nominal_um);
  if (pairs.every((pair) => getError(pair, scale) <= tolerance_um)) return null;
  const { wells, measured_um, nominal_um } = pairs.reduce((a, b) =>
    getError(b, 1) > getError(a, 1) ? b : a,
  );
  const [measured, nominal] = [measured_um, nominal_um].map((distance_um) =>
    formatNumber(distance_um / 1000),
  );
  return `${wells} are ${measured} mm apart, and on a ${plate}-well plate about ${nominal} mm are expected.`;
}

/**
 * Return a message if `marks` do not fit a plate with `plate` wells, else null. A mark may be anywhere in its
 * well, unless `needsAnchors`: other wells are then extrapolated, so three wells must be marked at their centres.
 */
export function findMarkError(marks, plate, needsAnchors) {
  const { diameter_um } = PLATE_DIMENSIONS[plate];
  const anchors = needsAnchors && selectAnchors(marks);
  const anchorError = anchors && findDistanceError(anchors, plate, diameter_um / 4);
  if (anchorError) return `${anchorError} Mark them again, each at the centre of the right well.`;
  const error = findDistanceError(marks, plate, diameter_um);
  return error && `${error} Check the plate's size, or mark them again.`;
}

/**
 * Return a function from a well name to its stage position, or null if `marks` is insufficient. Three
 * non-collinear wells determine the plate's pitch, rotation and tilt for any orientation of the stage axes.
 */
export function createWellLocator(marks, microscope, plate) {
  const anchors = selectAnchors(marks);
  if (anchors) {
    const [a, b, c] = anchors.map(({ rowColumn }) => rowColumn);
    return (well) => {
      const point = parseWellName(well);
      const weights = [
        computeSignedArea(point, b, c),
        computeSignedArea(a, point, c),
        computeSignedArea(a, b, point),
      ];
      return mapAxes((axis) =>
        anchors[0][axis] == null
          ? null
          : sum(anchors.map((anchor, index) => weights[index] * anchor[axis])) / computeSignedArea(a, b, c),
      );
    };
  }
  if (!microscope.virtual) return null;
  const [origin = { rowColumn: [0, 0], x_um: 0, y_um: 0, z_um: null }] = computeWellCentres(marks);
  return (well) => {
    const [offsetY, offsetX] = parseWellName(well).map(
      (index, axis) => PLATE_DIMENSIONS[plate].pitch_um * (index - origin.rowColumn[axis]),
    );
    return { x_um: origin.x_um + offsetX, y_um: origin.y_um + offsetY, z_um: origin.z_um };
  };
}
