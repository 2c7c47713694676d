// Time series of one position's per-frame metrics.

import { Chart } from "../components/chart.js";
import { Select } from "../components/forms.js";
import { Card, EmptyState, html } from "../components/ui.js";
import { useResourceList, useState, useThrottled } from "../hooks.js";
import { getTimeAxisProps, getZeroBasedRange } from "./response-curves.js";

const toPercent = (fraction) => (fraction == null ? null : 100 * fraction);

const FRAME_METRICS = {
  Cells: { axisLabel: "Cells in view", getValue: (frame) => frame.cells },
  Live: { axisLabel: "Live cells in view", path: "/census", getValue: (frame) => frame.live_count },
  Dead: { axisLabel: "Dead cells in view", path: "/census", getValue: (frame) => frame.dead_count },
  Survival: { axisLabel: "Survival (%)", path: "/survival", getValue: (step) => toPercent(step.survival) },
  Area: { axisLabel: "Mean cell area (µm²)", path: "/census", getValue: (frame) => frame.area_um2 },
  Wound: { axisLabel: "Wound width (µm)", path: "/census", getValue: (frame) => frame.wound_width_um },
  Confluence: { axisLabel: "Area covered (%)", getValue: (frame) => toPercent(frame.confluence) },
  Rounded: { axisLabel: "Rounded cells (%)", getValue: (frame) => toPercent(frame.rounded_share) },
  Drift: {
    axisLabel: "Drift (µm)",
    getValue: (frame) => (frame.drift_x_um == null ? null : Math.hypot(frame.drift_x_um, frame.drift_y_um)),
  },
  Sharpness: { axisLabel: "Sharpness (ratio)", getValue: (frame) => frame.sharpness },
  Brightness: { axisLabel: "Median grey value", getValue: (frame) => frame.brightness },
};

export function FrameMetricsPanel({ runState, position, cursor }) {
  const [metricName, setMetricName] = useState("Cells");
  const version = useThrottled(`${runState.run.analysis} ${position.analysed_frame}`, 3000);
  const path = FRAME_METRICS[metricName].path ?? "/frames";
  const frames = useResourceList(runState.buildPath(path, { position: position.name }), version).data;
  const values = frames?.map(FRAME_METRICS[metricName].getValue) ?? [];
  const metricSelect = html`
    <${Select}
      compact
      label="Reading"
      options=${Object.keys(FRAME_METRICS)}
      value=${metricName}
      onChange=${setMetricName}
    />
  `;
  return html`
    <${Card} title="Culture" class="frame-metrics" aside=${metricSelect}>
      ${
        values.some((value) => value != null)
          ? html`
              <${Chart}
                ...${getTimeAxisProps(
                  runState.run,
                  frames.map((frame) => frame.time_s),
                  cursor,
                )}
                yLabel=${FRAME_METRICS[metricName].axisLabel}
                yRange=${getZeroBasedRange}
                series=${[{ values, colour: "#c3cddb" }]}
              />
            `
          : html`
              <${EmptyState} loading=${!frames} icon="hourglass">
                ${frames && (position.withheld ?? (runState.run.analysing ? "Not measured yet." : "Not measured."))}
              <//>
            `
      }
    <//>
  `;
}
