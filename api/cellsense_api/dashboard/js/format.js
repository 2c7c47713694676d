// Formatting and parsing of numbers and times.

export const formatNumber = (value, digits = 3) =>
  value == null ? "–" : String(Number(value.toPrecision(digits))).replace("-", "−");

/** Format a probability as a percentage that is never 0% or 100%. */
export const formatProbability = (probability) =>
  probability > 0.99 ? ">99%" : probability < 0.01 ? "<1%" : formatPercent(probability);

export const formatPercent = (fraction) => (fraction == null ? "–" : `${Math.round(100 * fraction)}%`);

export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const formatNames = (names, noun) =>
  names.length > 4 ? formatCount(names.length, noun) : names.join(", ");

export function formatDuration(seconds) {
  if (seconds < 120) return `${formatNumber(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 60) return `${minutes} min`;
  return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
}

/** Format a time since the start as H:MM:SS. */
export function formatElapsed(seconds) {
  const totalSeconds = Math.round(seconds);
  const formatTwoDigits = (value) => String(Math.floor(value) % 60).padStart(2, "0");
  return `${Math.floor(totalSeconds / 3600)}:${formatTwoDigits(totalSeconds / 60)}:${formatTwoDigits(totalSeconds)}`;
}

export const formatBytes = (byteCount) =>
  byteCount >= 1e9 ? `${formatNumber(byteCount / 1e9, 2)} GB` : `${formatNumber(byteCount / 1e6, 2)} MB`;

export const formatDateTime = (timestamp) =>
  timestamp ? new Date(timestamp).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : "–";

/** Format a date as YYYY-MM-DD in local time. */
export const formatIsoDate = (date) => new Date(date).toLocaleDateString("sv");

/**
 * Parse user input and multiply it by `factor`; return null if `text` is empty. A decimal comma is accepted.
 * Throws an Error that names `label` if the input is invalid or ambiguous.
 */
export function parseNumber(text, label, factor = 1) {
  const normalized = String(text ?? "")
    .trim()
    .replace("−", "-");
  if (!normalized) return null;
  if (/^-?[1-9]\d{0,2},\d{3}$/.test(normalized)) {
    throw new Error(`${label}: ${normalized} can be read in two ways. Leave out the comma, or use a point.`);
  }
  const value = Number(normalized.replace(",", "."));
  if (!Number.isFinite(value)) throw new Error(`${label}: expected a plain number, not “${normalized}”.`);
  return value * factor;
}

/** Format a time of day, with its weekday and date unless it is today. */
export function formatClockTime(timestamp) {
  const isToday = formatIsoDate(timestamp) === formatIsoDate(Date.now());
  const dateOptions = isToday ? {} : { weekday: "short", day: "numeric", month: "short" };
  return new Date(timestamp).toLocaleString([], { ...dateOptions, hour: "2-digit", minute: "2-digit" });
}

/** Format a dose with its unit, or return an empty string if there is none. */
export const formatDose = ({ dose, dose_unit }) =>
  dose == null ? "" : `${formatNumber(dose, 6)} ${dose_unit ?? ""}`.trim();

/** Format all labels of a well, omitting a compound and dose that its condition already states. */
export function formatTreatment(treatment) {
  const dosing = [treatment.compound, formatDose(treatment)].filter(Boolean).join(" ");
  const details = [dosing !== treatment.condition && dosing, treatment.control && "the control"].filter(
    Boolean,
  );
  return `${treatment.condition ?? "no label"}${details.length ? ` (${details.join(", ")})` : ""}`;
}

export const formatMissingImages = ({ images_stored, images_missing }) =>
  `${images_missing.toLocaleString("en")} of ${formatCount(images_stored + images_missing, "image")} missing`;
