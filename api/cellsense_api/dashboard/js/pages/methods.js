// Titles and explanations of the learning methods, by their names on the command line.

const CLASSIFIER_TITLES = {
  forest: "random forest",
  lda: "linear discriminant",
  knn: "nearest neighbours",
  svm: "linear SVM",
};

const VARIANT_TITLES = {
  ...CLASSIFIER_TITLES,
  "no-teachers": "trained on all tracks",
  "whole-track": "uncut tracks",
  confined: "confined motion only",
  random: "random motion only",
  directed: "directed motion only",
  shape: "outline and texture",
  ...Object.fromEntries(
    Object.entries(CLASSIFIER_TITLES).map(([key, title]) => [
      `shape-${key}`,
      `outline and texture, ${title}`,
    ]),
  ),
  "single-time": "one picture of each cell",
  "no-suppression": "background not removed",
};

const FAMILIES = {
  auto: {
    title: "Automatic",
    explanation:
      "Uses how cells move, their neighbours and, with images, how they look. Choose this unless you are reproducing a paper.",
  },
  cms: {
    title: "Motion",
    explanation:
      "The cell motion sensors paper: cuts each track where a cell meets its neighbours, and classifies how the pieces move. Needs 2 h of tracks.",
  },
  phenomics: {
    title: "Appearance",
    explanation:
      "The phenomics paper: classifies how each cell's picture changes along its track. Needs images.",
  },
};

/** Return the `title` and the `explanation` of the method `name`. */
export function describeMethod(name) {
  const [familyName, ...variantWords] = name.split("-");
  const [family, variant] = [FAMILIES[familyName], variantWords.join("-")];
  if (!family) return { title: name };
  if (!variant) return { ...family, title: `${family.title} (${name})` };
  return {
    title: `${family.title}, ${VARIANT_TITLES[variant] ?? variant} (${name})`,
    explanation: `${family.explanation} This variant is a baseline for comparison.`,
  };
}
