// The run's alerts, newest first, grouped by message.

import { buildApiUrl } from "../api.js";
import { Card, html, Icon, Pill } from "../components/ui.js";
import { formatDateTime, formatDuration } from "../format.js";

const CRITICAL_ALERT_KINDS = ["light_not_off", "run_failed", "device_fault", "low_disk", "analysis_failed"];

const getAlertTone = ({ kind }) =>
  kind === "differs_from_control" ? "finding" : CRITICAL_ALERT_KINDS.includes(kind) ? "error" : "warning";

const hasImage = ({ kind }) => kind === "unexplained_texture";

// An alert with an image is listed once for each position.
const getGroupKey = (alert) => (hasImage(alert) ? `${alert.position} ${alert.message}` : alert.message);

export function AlertsPanel({ runState }) {
  const { run, alerts } = runState;
  const tones = alerts.map(getAlertTone);
  const mostSevereTone = ["error", "warning"].find((tone) => tones.includes(tone));
  const groups = [...Map.groupBy(alerts.toReversed(), getGroupKey).values()];
  return html`
    <${Card}
      title="Alerts"
      class="alerts"
      aside=${
        run.alerts > 0 &&
        html`
          <${Pill} tone=${mostSevereTone}>${run.alerts}<//>
        `
      }
    >
      <ul role="log" aria-label="Alerts" tabindex="0">
        ${groups.map(
          (group) => html`
            <${AlertListItem}
              key=${getGroupKey(group[0])}
              runState=${runState}
              alert=${group[0]}
              repeatCount=${group.length}
            />
          `,
        )}
        ${
          !alerts.length &&
          html`
            <li class="muted">
              <${Icon} name="circle-check" />
              None so far.
            </li>
          `
        }
        ${
          run.alerts > alerts.length &&
          html`
            <li class="muted">The export holds ${run.alerts - alerts.length} earlier ones.</li>
          `
        }
      </ul>
    <//>
  `;
}

function AlertImage({ runState, alert: { position, frame } }) {
  const buildUrl = (size_px) =>
    buildApiUrl(runState.buildPath(`/frames/${frame}/image`, { position, size_px, v: runState.run.created }));
  return html`
    <a href=${buildUrl(4096)} target="_blank" rel="noopener">
      <img class="alert-image" loading="lazy" alt=${`Frame ${frame} of ${position}`} src=${buildUrl(512)} />
    </a>
  `;
}

function AlertListItem({ runState, alert, repeatCount }) {
  const tone = getAlertTone(alert);
  const timeText = alert.time_s == null ? formatDateTime(alert.raised) : `at ${formatDuration(alert.time_s)}`;
  return html`
    <li class=${tone}>
      <${Icon} name=${tone === "finding" ? "flask-conical" : "triangle-alert"} />
      <div>
        ${alert.message}
        <small>
          ${[alert.position, timeText, repeatCount > 1 && `${repeatCount} times`].filter(Boolean).join(" · ")}
        </small>
        ${
          hasImage(alert) &&
          html`
            <${AlertImage} runState=${runState} alert=${alert} />
          `
        }
      </div>
    </li>
  `;
}
