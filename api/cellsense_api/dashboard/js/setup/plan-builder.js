// Conversion of the set-up form's draft to an acquisition plan.

import { parseWellName } from "../components/plate.js";
import { parseNumber } from "../format.js";
import { createWellLocator, findMarkError } from "./plate-geometry.js";

/**
 * `stagePosition` is where the stage is now, if known; it stands in for a mark if the draft has none. The keys
 * of `draft.basePlan` that the form does not edit are kept.
 */
export function buildPlan(draft, microscope, stagePosition) {
  const basePlan = draft.basePlan ?? {};
  const parseField = (key, label, factor) => parseNumber(draft[key], label, factor);
  const interval = parseField("interval", "Interval");
  const plan = {
    ...basePlan,
    microscope: microscope.name,
    pixel_size_um: parseField("pixel", "Pixel size"),
    cell_diameter_um: parseField("diameter", "Cell diameter"),
    dosed_at_s: parseField("dosing", "Dosing, after the start", 60),
    model: draft.model || null,
    control_runs:
      basePlan.control_runs?.[0] === draft.controlRun && draft.controlRun
        ? basePlan.control_runs
        : [draft.controlRun].filter(Boolean),
    alerts: { webhook: draft.webhook?.trim() || null },
    clock: microscope.virtual && draft.fast ? "fast" : "real",
  };
  if (microscope.name === "replay") {
    return {
      ...plan,
      replay: draft.video ? { ...basePlan.replay, video: draft.video } : null,
      sequence: { time_plan: { interval } },
    };
  }
  const duration = parseField("hours", "Duration", 3600);
  if (!(interval > 0)) throw new Error("Interval: Give a time above 0.");
  if (!(duration >= interval))
    throw new Error("Duration: Give at least one interval, or nothing can be tracked.");
  const zLimits = [parseField("zLow", "Lowest z"), parseField("zHigh", "Highest z")];
  if (draft.autofocus && zLimits.includes(null))
    throw new Error("Autofocus needs “Lowest z” and “Highest z”, the limits of its travel.");
  return {
    ...plan,
    exposure_ms: parseField("exposure", "Exposure"),
    light: {
      settle_ms: parseField("settle", "Lamp warm-up"),
      max_s: parseField("lightLimit", "Light limit for a frame"),
      manual: Boolean(draft.manual),
    },
    autofocus: draft.autofocus ? { ...basePlan.autofocus, z_limits_um: zLimits } : null,
    sequence: {
      ...basePlan.sequence,
      time_plan: { interval, duration },
      stage_positions: draft.fixedPositions ?? buildStagePositions(draft, microscope, stagePosition),
    },
  };
}

/** Return the wells to image: the labelled ones or, if there are none, the marked ones. */
export function listImagedWells({ plate, wells, marks }) {
  if (plate === 1) return ["A1"];
  return Object.keys(wells).length ? Object.keys(wells) : [...new Set(marks.map(({ well }) => well))];
}

/** Return a message if the draft's marks do not fit its plate, else null. */
export function findDraftMarkError(draft) {
  const hasUnmarkedWell = listImagedWells(draft).some(
    (name) => !draft.marks.some(({ well }) => well === name),
  );
  return findMarkError(draft.marks, draft.plate, hasUnmarkedWell);
}

/** Return the marked positions of each imaged well, or one interpolated position for a well with none. */
function buildStagePositions(draft, microscope, stagePosition) {
  const { wells, plate } = draft;
  const wellNames = listImagedWells(draft);
  if (!wellNames.length)
    throw new Error("No well is labelled. Label the wells to film, or choose “One dish”.");
  const markError = findDraftMarkError(draft);
  if (markError) throw new Error(markError);
  const markedPositions =
    draft.marks.length || !stagePosition ? draft.marks : [{ well: wellNames[0], ...stagePosition }];
  const locateWell = createWellLocator(markedPositions, microscope, plate);
  // Serpentine row order minimizes stage travel.
  const getVisitOrder = (well) =>
    (([row, column]) => 100 * row + (row % 2 ? 99 - column : column))(parseWellName(well));
  return wellNames
    .sort((a, b) => getVisitOrder(a) - getVisitOrder(b))
    .flatMap((well) => {
      const wellPositions = markedPositions.filter((position) => position.well === well);
      if (!wellPositions.length && !locateWell && (wellNames.length > 1 || markedPositions.length)) {
        throw new Error(
          `${well} has no position. Mark one there, or mark three wells that are not in a line, and the others follow.`,
        );
      }
      const stagePositions = wellPositions.length ? wellPositions : [locateWell?.(well) ?? {}];
      const treatment = Object.entries(wells[well] ?? {}).filter(([, value]) => value != null);
      return stagePositions.map(({ x_um: x, y_um: y, z_um: z }, index) => ({
        name: stagePositions.length > 1 ? `${well}_${index + 1}` : well,
        well,
        x,
        y,
        z,
        ...Object.fromEntries(treatment),
      }));
    });
}
