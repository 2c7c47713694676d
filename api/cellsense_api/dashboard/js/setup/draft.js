// The draft of a new run, and its reconstruction from an earlier run.

import { encodePath, getAllPages, getJson } from "../api.js";
import { formatWellName, listWellNames, parseWellName, PLATE_SHAPES } from "../components/plate.js";
import { getTreatment } from "../components/treatment-form.js";
import { storeValues } from "../hooks.js";
import { findMarkError } from "./plate-geometry.js";

export const DRAFT_STORAGE_KEY = "cellsense-draft-2";
export const DEFAULT_DRAFT = {
  interval: "60",
  hours: "6",
  plate: 24,
  wells: {},
  marks: [],
  step: "100",
  zStep: "5",
};

const formatValue = (value, divisor = 1) => (value == null ? "" : String(value / divisor));

/** Return the plate, labels and marks of `positions`; or `fixedPositions` if they fit no standard plate. */
function buildLayout(positions, stagePositions) {
  const coordinates = positions.map(({ well, name }) => parseWellName(well ?? name));
  const wellNames = coordinates.map((pair) => pair && formatWellName(...pair));
  const marks = stagePositions.map((position, index) => ({ ...position, well: wellNames[index] }));
  const isMappable = positions.every(({ condition }) => condition) && marks.every(({ x_um }) => x_um != null);
  const plate = Object.keys(PLATE_SHAPES)
    .map(Number)
    .find(
      (size) =>
        isMappable &&
        wellNames.every((name) => listWellNames(PLATE_SHAPES[size]).includes(name)) &&
        !findMarkError(marks, size, false),
    );
  if (plate)
    return {
      plate,
      marks,
      wells: Object.fromEntries(
        positions.map((position, index) => [wellNames[index], getTreatment(position)]),
      ),
    };
  const fixedPositions = positions.map((position, index) => {
    const { x_um: x, y_um: y, z_um: z } = stagePositions[index];
    const entries = Object.entries({
      name: position.name,
      well: position.well,
      x,
      y,
      z,
      ...getTreatment(position),
    });
    return Object.fromEntries(entries.filter(([, value]) => value != null));
  });
  return { fixedPositions };
}

/** Replace the stored draft with the plan of the run `runId` and its present labels. */
export async function storeDraftOfRun(runId) {
  const runPath = encodePath`/runs/${runId}`;
  const [run, setup, positions] = await Promise.all([
    getJson(runPath),
    getJson(`${runPath}/setup`),
    getAllPages(`${runPath}/positions`),
  ]);
  if (!setup.acquisition) throw new Error(`${runId} has no plan to repeat.`);
  const { plan, frames, stage_positions } = setup.acquisition;
  // The grid and the labels are already resolved into the positions.
  const sequence = Object.fromEntries(Object.entries(plan.sequence).filter(([key]) => key !== "grid_plan"));
  storeValues(DRAFT_STORAGE_KEY, {
    ...DEFAULT_DRAFT,
    ...buildLayout(positions, stage_positions),
    basePlan: { ...plan, sequence, wells: {}, plate_map: null, control: null },
    previousRun: runId,
    microscope: plan.microscope,
    video: plan.replay?.video,
    pixel: formatValue(run.pixel_size_um),
    diameter: formatValue(plan.cell_diameter_um),
    exposure: formatValue(plan.exposure_ms),
    settle: formatValue(plan.light.settle_ms),
    lightLimit: formatValue(plan.light.max_s),
    manual: plan.light.manual,
    interval: formatValue(run.interval_s),
    // Rounded up, so that the last frame is not lost to rounding.
    hours: formatValue(Math.ceil(((frames - 1) * run.interval_s) / 0.36 - 1e-6), 10_000),
    dosing: formatValue(plan.dosed_at_s, 60),
    model: setup.model_name,
    controlRun: plan.control_runs[0],
    webhook: plan.alerts.webhook,
    fast: plan.clock === "fast",
    autofocus: Boolean(plan.autofocus),
    zLow: formatValue(plan.autofocus?.z_limits_um[0]),
    zHigh: formatValue(plan.autofocus?.z_limits_um[1]),
  });
}
