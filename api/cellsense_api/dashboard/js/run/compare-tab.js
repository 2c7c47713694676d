// Compare tab: each condition's effect against the control, with confidence intervals and tests.

import { Chart } from "../components/chart.js";
import { SegmentedControl } from "../components/forms.js";
import {
  Button,
  Card,
  EmptyState,
  html,
  Notice,
  Pill,
  Swatch,
  Table,
  WarningNotices,
} from "../components/ui.js";
import { formatCount, formatDuration, formatNumber } from "../format.js";
import { buildRunLink, useResource, useState } from "../hooks.js";
import { ProliferationCard } from "./proliferation-card.js";
import { getTimeAxisProps, MEASURE_LABELS, ResponseChart, useCurves } from "./response-curves.js";

export function Tab({ runState }) {
  const [measure, setMeasure] = useState("speed");
  if (runState.run.results_outdated)
    return html`
      <${EmptyState} loading=${!runState.run.problem} title="The results are being redone">
        Labels, exclusions, the dosing time or a control run have changed, so the earlier comparison no longer
        holds.
      <//>
    `;
  return html`
    <${Comparison} runState=${runState} measure=${measure} setMeasure=${setMeasure} />
  `;
}

/** States which wells are the control, which are excluded, and what the baseline is. */
function ComparisonDesign({ runState, comparison }) {
  const { run, positions } = runState;
  const excludedWells = new Set(
    positions.filter(({ excluded }) => excluded).map(({ replicate }) => replicate),
  );
  const controlWells = comparison.wells.filter(({ control }) => control).map(({ well }) => well);
  const trackCount = useResource(runState.buildPath("/excluded-tracks", { limit: 1 }), run.marks).data?.total;
  const exclusions = [...excludedWells, ...(trackCount ? [formatCount(trackCount, "track")] : [])];
  const sentences = [
    comparison.control != null && `The control is ${comparison.control}, in ${controlWells.join(", ")}.`,
    exclusions.length > 0 && `Excluded, and in no result: ${exclusions.join(", ")}.`,
    comparison.from_baseline
      ? `Each well's baseline is measured before dosing, at ${formatDuration(comparison.dosed_at_s)}.`
      : "No baseline is used.",
  ];
  return html`
    <${Notice}>${sentences.filter(Boolean).join(" ")}<//>
    <${WarningNotices} messages=${comparison.control == null ? [] : run.layout_warnings} />
  `;
}

function Comparison({ runState, measure, setMeasure }) {
  const curves = useCurves(runState, measure).data;
  const { data: comparison, error } = useResource(
    runState.buildPath("/comparison"),
    runState.run.snapshot_revision,
  );
  if (!comparison)
    return html`
      <${EmptyState} icon="hourglass" loading=${!error} title=${error?.message} />
    `;
  const measureLabel = MEASURE_LABELS[measure];
  const periodText = comparison.dosed_at_s == null ? "mean since the start" : "mean since dosing";
  return html`
    <div class="page wide">
      <div class="row">
        <${SegmentedControl}
          label="Measure"
          options=${Object.entries(MEASURE_LABELS)}
          value=${measure}
          onChange=${setMeasure}
        />
      </div>
      <${ComparisonDesign} runState=${runState} comparison=${comparison} />
      <div class="columns">
        <${Card}
          title=${measureLabel}
          class="tall"
          aside=${html`
            <small>${periodText}</small>
          `}
        >
          <${ResponseChart} runState=${runState} curves=${curves} />
        <//>
        <${Card}
          title="${measureLabel} against the control"
          class="tall"
          aside=${
            comparison.effects.some((effect) => effect.interval) &&
            html`
              <small>bands are 95% intervals over replicates</small>
            `
          }
        >
          ${
            comparison.control == null
              ? html`
                  <${EmptyState} icon="scale" title="No comparison">
                    <p>
                      ${[comparison.reason, ...comparison.notes.filter((note) => !comparison.reason.includes(note))].join(" ")}
                    </p>
                    <${Button} href=${buildRunLink(runState.run.id, "plate")}>Label the plate<//>
                  <//>
                `
              : curves &&
                html`
                  <${EffectChart} runState=${runState} curves=${curves} />
                `
          }
        <//>
      </div>
      ${
        comparison.control != null &&
        html`
          <${EffectTable}
            runState=${runState}
            comparison=${comparison}
            measure=${measure}
            unit=${curves?.unit}
          />
        `
      }
      ${
        measure === "growth" &&
        html`
          <${ProliferationCard} runState=${runState} />
        `
      }
      <div class="columns">
        ${comparison.dose_responses
          .filter((fit) => fit.measure === measure)
          .map(
            (fit) => html`
              <${DoseResponseChart} fit=${fit} unit=${curves?.effect_unit} />
            `,
          )}
        <${WellTable} runState=${runState} comparison=${comparison} measure=${measure} unit=${curves?.unit} />
      </div>
    </div>
  `;
}

function EffectChart({ runState, curves }) {
  const series = curves.conditions.map(({ condition, control, effect, low, high }) => ({
    label: condition,
    colour: runState.getColour(condition),
    ...(control ? { values: effect.map(() => 0), dashed: true } : { values: effect, low, high }),
  }));
  return html`
    <${Chart}
      ...${getTimeAxisProps(runState.run, curves.time_s)}
      series=${series}
      yLabel="Difference (${curves.effect_unit ?? curves.unit})"
    />
  `;
}

function EffectTable({ runState, comparison, measure, unit = "" }) {
  const effects = comparison.effects.filter((effect) => effect.measure === measure);
  const renderOutcome = ({ differs, found_at_s, text }) =>
    differs
      ? html`
          <${Pill} tone="success">${text.outcome}, since ${formatDuration(found_at_s)}<//>
        `
      : text.outcome;
  const formatChange = (before, after) => (before ? `${before} → ${after}` : after);
  const caveats = new Set([...effects.map((effect) => effect.reason), ...comparison.caveats].filter(Boolean));
  return html`
    <${Card}
      title="After ${formatDuration(Math.max(comparison.elapsed_s, 0))}"
      aside=${
        comparison.from_baseline &&
        html`
          <small>as change from each well's own baseline</small>
        `
      }
    >
      <${Table}
        columnNames=${["Condition", "Replicates", `Mean (${unit})`, "Control", "Difference", "95% interval", "Test", "Outcome"]}
        rows=${effects.map((effect) => [
          html`
            <${Swatch} colour=${runState.getColour(effect.condition)} />
            ${effect.condition}
          `,
          effect.text.replicates,
          formatChange(effect.text.baseline, effect.text.value),
          formatChange(effect.text.control_baseline, effect.text.control_value),
          html`
            <b>${effect.text.effect}</b>
          `,
          effect.text.interval || "–",
          effect.text.test || "–",
          renderOutcome(effect),
        ])}
        stacked
      />
      ${[...caveats].map(
        (text) => html`
          <${Notice}>${text}<//>
        `,
      )}
    <//>
  `;
}

function DoseResponseChart({ fit, unit }) {
  const measuredRows = fit.points.filter(([dose]) => dose > 0).map(([dose, effect]) => [dose, effect, null]);
  const rows = [
    ...measuredRows,
    ...fit.curve.filter(([dose]) => dose > 0).map(([dose, effect]) => [dose, null, effect]),
  ].sort((a, b) => a[0] - b[0]);
  const getColumn = (index) => rows.map((row) => row[index]);
  const intervalText = fit.interval
    ? ` (${fit.interval.map((bound) => formatNumber(bound)).join(" to ")})`
    : "";
  const series = [{ label: "wells", values: getColumn(1), colour: "#E69F00", dots: true }];
  if (fit.curve.length) series.push({ label: "Hill curve", values: getColumn(2), colour: "#97a4b6" });
  return html`
    <${Card}
      title="Dose response${fit.compound ? `: ${fit.compound}` : ""}"
      class="tall"
      aside=${
        fit.ec50 != null &&
        html`
          <b>EC50 ${formatNumber(fit.ec50)} ${fit.dose_unit}${intervalText}</b>
        `
      }
    >
      ${
        rows.length > 0 &&
        html`
          <${Chart}
            logX
            x=${getColumn(0)}
            series=${series}
            xLabel="Dose (${fit.dose_unit ?? "no unit given"})"
            yLabel="Difference (${unit ?? ""})"
          />
        `
      }
      ${
        fit.reason &&
        html`
          <${Notice}>${fit.reason}<//>
        `
      }
    <//>
  `;
}

function WellTable({ runState, comparison, measure, unit = "" }) {
  return html`
    <${Card}
      title="Well by well"
      class="tall"
      aside=${html`
        <small>${formatCount(comparison.wells.length, "well")}</small>
      `}
    >
      <${Table}
        columnNames=${["Well", "Condition", "Cells in view", "Before dosing", `Mean (${unit})`]}
        rows=${comparison.wells.map((well) => [
          well.omission ? `${well.well} (left out)` : well.well,
          html`
            <${Swatch} colour=${runState.getColour(well.condition)} />
            ${well.condition}${well.control && " (the control)"}
          `,
          Math.round(well.cells),
          formatNumber(well.baseline[measure]),
          formatNumber(well.response[measure]),
        ])}
      />
    <//>
  `;
}
