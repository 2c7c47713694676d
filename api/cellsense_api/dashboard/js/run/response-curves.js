// Response curves of the conditions and the control.

import { Chart } from "../components/chart.js";
import { Select } from "../components/forms.js";
import { Card, EmptyState, html } from "../components/ui.js";
import { useResource, useState } from "../hooks.js";

export const MEASURE_LABELS = {
  speed: "Speed",
  persistence: "Persistence",
  confined: "Confined motion",
  directed: "Directed motion",
  growth: "Growth",
  death: "Death",
  area: "Area",
};

/** Return `Chart` props for the run's time axis, with markers for dosing and the displayed frame. */
export function getTimeAxisProps(run, times_s, cursor) {
  const end_s = (run.frames_planned - 1) * run.interval_s;
  const [unit, secondsPerUnit] = end_s < 7200 ? ["min", 60] : ["h", 3600];
  const markers = [[run.dosed_at_s, "dosed"], [cursor?.time_s]].filter(([time_s]) => time_s != null);
  return {
    x: times_s.map((time_s) => time_s / secondsPerUnit),
    xLabel: `Time (${unit})`,
    xEnd: end_s / secondsPerUnit,
    markers: markers.map(([time_s, label]) => ({ x: time_s / secondsPerUnit, label })),
    onPick: (x) => cursor?.seek(x * secondsPerUnit),
  };
}

export const getZeroBasedRange = (plot, low, high) => [0, 1.1 * high || 1];

export const useCurves = (runState, measure) =>
  useResource(runState.buildPath("/curves", { measure }), runState.run.snapshot_revision);

export function ResponsePanel({ runState, cursor }) {
  const [measure, setMeasure] = useState("speed");
  const measureSelect = html`
    <${Select}
      compact
      label="Measure"
      options=${Object.entries(MEASURE_LABELS)}
      value=${measure}
      onChange=${setMeasure}
    />
  `;
  return html`
    <${Card} title="Mean response" class="response grow" aside=${measureSelect}>
      <${ResponseChart} runState=${runState} curves=${useCurves(runState, measure).data} cursor=${cursor} />
    <//>
  `;
}

export function ResponseChart({ runState, curves, cursor }) {
  if (!curves)
    return html`
      <${EmptyState} loading />
    `;
  if (!curves.conditions.some(({ value }) => value.some((item) => item != null))) {
    return html`
      <${EmptyState} icon="hourglass" title="Nothing to plot yet">This measure needs longer tracks.<//>
    `;
  }
  const series = curves.conditions.map(({ condition, value }) => ({
    label: condition,
    values: value,
    colour: runState.getColour(condition),
  }));
  return html`
    <${Chart}
      key=${curves.measure}
      ...${getTimeAxisProps(runState.run, curves.time_s, cursor)}
      series=${series}
      yRange=${curves.measure === "speed" ? getZeroBasedRange : null}
      yLabel=${curves.unit}
    />
  `;
}
