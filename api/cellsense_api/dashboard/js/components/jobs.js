// Background jobs of the service.

import { buildApiUrl, encodePath, sendJson } from "../api.js";
import { formatDateTime } from "../format.js";
import { buildRunLink, useAction, useResourceList, useState, useTick } from "../hooks.js";
import { translateMessage } from "../messages.js";
import { Button, ErrorNotice, html, Icon, Spinner, WarningNotices } from "./ui.js";

/** Poll the jobs that match `predicate`. `startJob(apiPath, buildBody, onStarted)` submits a job. */
export function useJobs(predicate) {
  const [changeCount, setChangeCount] = useState(0);
  const { data = [] } = useResourceList("/jobs", useTick(1000) + changeCount);
  const { runAction, busy, error } = useAction();
  const runAndRefresh = (action) =>
    runAction(async () => (await action(), setChangeCount((count) => count + 1)));
  return {
    jobs: data.filter(predicate),
    busy,
    error,
    startJob: (apiPath, buildBody = () => ({}), onStarted = () => {}) =>
      runAndRefresh(async () => onStarted(await sendJson("POST", apiPath, buildBody()))),
    removeJob: (job) => runAndRefresh(() => sendJson("DELETE", encodePath`/jobs/${job.id}`)),
  };
}

const JOB_STATE_STYLES = {
  waiting: { icon: "clock", text: "Waiting for its turn, or for analysis to catch up" },
  running: { text: "Working" },
  done: { icon: "circle-check", text: "Done" },
  failed: { icon: "circle-alert", text: "Failed" },
  warning: { icon: "triangle-alert", text: "Done, with warnings" },
  stale: { icon: "triangle-alert", text: "Out of date" },
};

const getDisplayState = (job) =>
  job.stale ? "stale" : job.state === "done" && job.warnings.length ? "warning" : job.state;

export function JobList({ jobs, removeJob, emptyLabel, onShow }) {
  if (!jobs.length)
    return html`
      <p class="muted">${emptyLabel}</p>
    `;
  return html`
    <ul class="list">
      ${jobs.map((job) => {
        const { icon, text } = JOB_STATE_STYLES[getDisplayState(job)];
        const [isDone, hasEnded] = [
          job.state === "done" && !job.stale,
          ["done", "failed"].includes(job.state),
        ];
        return html`
          <li key=${job.id} class=${getDisplayState(job)}>
            <div class="row">
              ${
                icon
                  ? html`
                      <${Icon} name=${icon} />
                    `
                  : html`
                      <${Spinner} />
                    `
              }
              <div class="spacer">
                <b>${job.title}</b>
                <small>${text} · ${formatDateTime(job.created)}</small>
              </div>
              ${
                job.download &&
                html`
                  <${Button}
                    primary
                    icon="download"
                    href=${buildApiUrl(encodePath`/jobs/${job.id}/download`)}
                  >
                    Download
                  <//>
                `
              }
              ${
                isDone &&
                job.kind === "analyze" &&
                html`
                  <${Button} primary href=${buildRunLink(job.runs[0])}>Open<//>
                `
              }
              ${
                isDone &&
                job.kind === "evaluate" &&
                html`
                  <${Button} onClick=${() => onShow(job)}>Show<//>
                `
              }
              <${Button}
                quiet
                icon="x"
                label=${hasEnded ? "Remove from this list" : "Cancel"}
                onClick=${() => removeJob(job)}
              />
            </div>
            <${ErrorNotice} error=${job.error && { message: translateMessage(job.error) }} />
            <${WarningNotices} messages=${job.stale ? [] : job.warnings.map(translateMessage)} />
          </li>
        `;
      })}
    </ul>
  `;
}
