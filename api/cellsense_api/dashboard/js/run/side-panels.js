// The panels to the left and to the right of the viewer.

import { html } from "../components/ui.js";
import { AlertsPanel } from "./alerts-panel.js";
import { CellPanel } from "./cell-panel.js";
import { FrameMetricsPanel } from "./frame-metrics-panel.js";
import { PredictionPanel } from "./prediction-panel.js";
import { ResponsePanel } from "./response-curves.js";
import { WellsPanel } from "./wells-panel.js";

export const renderSidePanels = (props) => [
  html`
    <${WellsPanel} ...${props} />
    <${FrameMetricsPanel} ...${props} />
    <${AlertsPanel} ...${props} />
  `,
  props.trackId == null
    ? html`
        <${PredictionPanel} ...${props} />
        <${ResponsePanel} ...${props} />
      `
    : html`
        <${CellPanel} ...${props} />
      `,
];
