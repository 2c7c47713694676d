// Colours that are distinguishable with the common colour vision deficiencies. No information is conveyed by
// colour alone.

// The Okabe-Ito palette, brightened for contrast on a greyscale image. Exported movies use the same.
const CATEGORY_COLOURS = ["#56B4E9", "#E69F00", "#00C896", "#F08CC8", "#F0E442", "#FF6E28", "#A0A0FF"];

export const UNLABELLED_COLOUR = "#d5dbe3";
export const MOTION_TYPE_COLOURS = {
  confined: CATEGORY_COLOURS[0],
  random: CATEGORY_COLOURS[4],
  directed: CATEGORY_COLOURS[5],
};
/** From slow to fast: the plasma colour map without its darkest end. */
export const SPEED_COLOUR_SCALE = [
  "#7e03a8",
  "#a82296",
  "#cb4679",
  "#e56b5d",
  "#f89441",
  "#fdc328",
  "#f0f921",
];

const GOLDEN_ANGLE_DEGREES = 137.508;
const MIN_SERIES_LENGTH = 3;
const DOSE_PREFIX_FACTORS = { p: 1e-12, n: 1e-9, µ: 1e-6, u: 1e-6, m: 1e-3 };

const formatHexColour = (channels) =>
  `#${channels.map((value) => Math.round(value).toString(16).padStart(2, "0")).join("")}`;

/** Beyond the palette, hues are spaced by the golden angle, so that none repeats. */
function getCategoryColour(index) {
  const hue = index * GOLDEN_ANGLE_DEGREES;
  const getChannel = (offset) => 170 + 80 * Math.cos(((hue - offset) * Math.PI) / 180);
  return CATEGORY_COLOURS[index] ?? formatHexColour([0, 120, 240].map(getChannel));
}

/** Return a pale tint of `colour` for `fraction` 0, and a dark shade for 1. */
function shadeColour(colour, fraction) {
  const channels = colour.match(/\w\w/g).map((digits) => parseInt(digits, 16));
  const whiteness = 0.75 - fraction;
  return formatHexColour(channels.map((value) => value + whiteness * (whiteness > 0 ? 255 - value : value)));
}

const getComparableDose = ({ dose, dose_unit }) =>
  dose * (dose_unit?.length > 1 ? (DOSE_PREFIX_FACTORS[dose_unit[0]] ?? 1) : 1);

/**
 * Return a function from a name to its colour, so that a condition and its predicted label match. A compound
 * with several doses among `treatments` has one hue, which darkens with the dose.
 */
export function createPalette(names, treatments = []) {
  const dosed = new Map(
    treatments.filter((item) => item.compound && item.dose > 0).map((item) => [item.condition, item]),
  );
  const byCompound = Map.groupBy(dosed.values(), (item) => item.compound);
  const colours = new Map();
  let categoryCount = 0;
  for (const name of names) {
    if (name == null || colours.has(name)) continue;
    const colour = getCategoryColour(categoryCount++);
    const series = byCompound.get(dosed.get(name)?.compound) ?? [];
    if (series.length < MIN_SERIES_LENGTH) colours.set(name, colour);
    else
      series
        .toSorted((a, b) => getComparableDose(a) - getComparableDose(b))
        .forEach(({ condition }, rank) =>
          colours.set(condition, shadeColour(colour, rank / (series.length - 1))),
        );
  }
  return (name) => colours.get(name) ?? UNLABELLED_COLOUR;
}
