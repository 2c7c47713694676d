// Translation of the service's messages, which name flags, plan keys and JSON paths, to the labels of fields.

const FIELD_LABELS = new Map(
  Object.entries({
    cell_diameter_px: "Cell diameter",
    cell_diameter_um: "Cell diameter",
    channel: "Channel",
    columns: "Columns",
    compound: "Compound",
    condition: "Condition",
    control_runs: "Earlier run as control",
    dose: "Dose",
    dose_unit: "Unit",
    dosed_at_s: "Dosing, after the start",
    duration: "Duration",
    experiment: "Experiment",
    exposure_ms: "Exposure",
    files: "Files",
    frames: "Time to add",
    interval: "Interval",
    interval_s: "Interval",
    manual: "The lamp is switched by hand",
    max_s: "Light limit for a frame",
    model: "Model",
    name: "Name",
    pixel_size_um: "Pixel size",
    plate: "Plate layout",
    replay: "Video",
    settle_ms: "Lamp warm-up",
    time_axis: "Time axis",
    time_plan: "Interval",
    time_s: "Time after the first frame",
    video: "Video",
    webhook: "Webhook for alerts",
    z: "Z plane",
    z_limits_um: "Lowest z",
  }),
);

const VALIDATION_PHRASES = [
  [/^(String should have at least 1 character|Field required)/, "Fill this in"],
  [/^String should match pattern.*/, "Remove the tab or line break."],
  [/^Input should be a valid integer.*/, "Give a whole number."],
  [/^(Input|String|List) should/, "It should"],
  [/^Value error, /, ""],
];

/** Return the label of the last key in a path such as `runs.0.experiment` or `light: {manual: true}`. */
const findLabel = (path) => FIELD_LABELS.get(path.split(/\W+/).findLast((key) => FIELD_LABELS.has(key)));

function translateLine(line) {
  const [, path, problem] =
    /^([a-z_]+(?:\.[\w[\]-]+)*): ((?:Input|String|List|Field|Value) .*)/.exec(line) ?? [];
  if (path && findLabel(path))
    return `${findLabel(path)}: ${VALIDATION_PHRASES.reduce((text, pair) => text.replace(...pair), problem)}`;
  return line
    .replace(/(\b[Pp]ass |(?<![\w-]))--([a-z][a-z-]*)/g, (text, verb, flag) => {
      const label = FIELD_LABELS.get(flag.replaceAll("-", "_"));
      return label ? `${verb && (verb[0] === "P" ? "Set " : "set ")}“${label}”` : text;
    })
    .replace(/`([a-z_.]+(?:: [^`]*)?)`/g, (text, key) => (findLabel(key) ? `“${findLabel(key)}”` : text));
}

/** Replace each flag, plan key and JSON path in `message` that has a field with that field's label. */
export const translateMessage = (message) => message.split("\n").map(translateLine).join("\n");

/** Return the lines of a translated `message` that are about the field `label`, or an empty string. */
export function selectFieldMessage(message, label) {
  const isAboutField = (line) =>
    line.startsWith(`${label}: `) ||
    line.includes(`“${label}”`) ||
    (label.startsWith("Name") && /^Name: |^The name .* in use|is not a valid file name/.test(line));
  return message
    .split("\n")
    .filter(isAboutField)
    .map((line) => line.replace(`${label}: `, ""))
    .join(" ");
}
