// Downloads tab: the report and the export formats.

import { JobList, useJobs } from "../components/jobs.js";
import { Button, Card, ErrorNotice, html } from "../components/ui.js";
import { useResource } from "../hooks.js";
import { isRunActive } from "./run-state.js";

export function Tab({ runState }) {
  const { run } = runState;
  const formats =
    useResource("/about").data?.formats.filter((format) => !format.needs_images || run.origin !== "tracks") ??
    [];
  const { jobs, startJob, removeJob, error } = useJobs(
    (job) => ["export", "report"].includes(job.kind) && String(job.runs) === run.id,
  );
  const renderExportOption = (title, detail, apiPath, body) => html`
    <li class="row">
      <div class="spacer">
        <b>${title}</b>
        <small>${detail}</small>
      </div>
      <${Button} label="Prepare ${title}" onClick=${() => startJob(runState.buildPath(apiPath), () => body)}>
        Prepare
      <//>
    </li>
  `;
  return html`
    <div class="page">
      <div class="columns">
        <${Card}
          title="Take it with you"
          aside=${html`
            <small>${isRunActive(run) ? "the results so far" : "without what you excluded"}</small>
          `}
        >
          <ul class="list">
            ${renderExportOption("Report", "One page with figures, which save as SVG, and a methods paragraph", "/reports", {})}
            ${formats.map(({ name, description }) =>
              renderExportOption(description, `${name}, in a zip file`, "/exports", { format: name }),
            )}
          </ul>
        <//>
        <${Card} title="Prepared files">
          <${ErrorNotice} error=${error} />
          <${JobList}
            jobs=${jobs}
            removeJob=${removeJob}
            emptyLabel="What you prepare appears here, ready to download."
          />
        <//>
      </div>
    </div>
  `;
}
