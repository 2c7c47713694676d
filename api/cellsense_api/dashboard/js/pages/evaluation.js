// Evaluation results of a method on held-out wells.

import { Chart } from "../components/chart.js";
import {
  Card,
  DescriptionList,
  EmptyState,
  ErrorNotice,
  html,
  Notice,
  SimulatedPill,
  Table,
} from "../components/ui.js";
import { formatCount, formatNumber, formatPercent } from "../format.js";
import { useEffect, useRef, useResource } from "../hooks.js";

const LEVEL_STYLES = {
  well: ["Wells", "#56B4E9"],
  cluster: ["Clusters", "#E69F00"],
  track: ["Tracks", "#00C896"],
};

export function Evaluation({ title, apiPath }) {
  const { data: evaluation, error } = useResource(apiPath);
  const containerRef = useRef();
  useEffect(
    () => void containerRef.current.scrollIntoView({ behavior: "smooth", block: "nearest" }),
    [evaluation],
  );
  return html`
    <div ref=${containerRef}>
      <${Card}
        title=${title}
        aside=${html`
          <${SimulatedPill} visible=${evaluation?.simulated} />
        `}
      >
        ${
          evaluation
            ? html`
                <${EvaluationResults} evaluation=${evaluation} />
              `
            : error
              ? html`
                  <${ErrorNotice} error=${error} />
                `
              : html`
                  <${EmptyState} loading />
                `
        }
      <//>
    </div>
  `;
}

function EvaluationResults({ evaluation }) {
  const renderScore = ({ balanced_accuracy, interval }) => html`
    ${formatPercent(balanced_accuracy)}${" "}
    <small>${interval.map(formatPercent).join(" to ")}</small>
  `;
  const sampleSizeText = `${formatCount(evaluation.wells, "well")}, ${formatCount(evaluation.experiments, "experiment")}`;
  const levels = Object.entries(LEVEL_STYLES).filter(([level]) => evaluation[level]);
  const holdoutText = evaluation.held_out
    ? `Balanced accuracy with whole ${evaluation.held_out}s held out, and its 95% interval.`
    : "Nothing could be held out.";
  return html`
    <${DescriptionList}
      large
      items=${[
        ...levels.map(([level, [name]]) => [`${name} right`, renderScore(evaluation[level])]),
        ["Chance", formatPercent(evaluation.chance)],
        ["p, by permutation", formatNumber(evaluation.p_value, 2)],
      ]}
    />
    <small>${holdoutText} Method ${evaluation.method}, ${sampleSizeText}.</small>
    ${[evaluation.p_value_reason, ...evaluation.notes].filter(Boolean).map(
      (note) => html`
        <${Notice}>${note}<//>
      `,
    )}
    <div class="columns three">
      ${
        evaluation.well &&
        html`
          <div class="stack">
            <h3>Wells: true condition by prediction</h3>
            <${ConfusionMatrix} ...${evaluation.well} classes=${evaluation.classes} />
          </div>
        `
      }
      ${
        evaluation.over_time.length > 1 &&
        html`
          <div class="stack tall">
            <h3>How soon it can tell</h3>
            <${Chart}
              x=${evaluation.over_time.map((point) => point.elapsed_s / 3600)}
              xLabel="Time after dosing (h)"
              yLabel="Balanced accuracy"
              yRange=${[0, 1]}
              series=${[
                ...levels.map(([level, [label, colour]]) => ({
                  label,
                  colour,
                  values: evaluation.over_time.map((point) => point[level]),
                })),
                {
                  label: "Chance",
                  colour: "#97a4b6",
                  dashed: true,
                  values: evaluation.over_time.map(() => evaluation.chance),
                },
              ]}
            />
          </div>
        `
      }
      ${
        evaluation.features.length > 0 &&
        html`
          <div class="stack">
            <h3>What matters most</h3>
            <${Table}
              columnNames=${["Feature", "Probability lost without it"]}
              rows=${evaluation.features.slice(0, 6).map(({ feature, loss }) => [feature, formatNumber(loss, 2)])}
            />
          </div>
        `
      }
    </div>
  `;
}

function ConfusionMatrix({ confusion, classes }) {
  const renderCell = (count, row) => html`
    <span class="heat" style=${{ "--fraction": count / (row.reduce((sum, item) => sum + item) || 1) }}>
      ${count}
    </span>
  `;
  return html`
    <${Table}
      columnNames=${["", ...classes]}
      rows=${confusion.map((row, index) => [classes[index], ...row.map((count) => renderCell(count, row))])}
    />
  `;
}
