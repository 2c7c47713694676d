// Page that lists the runs in the data directory.

import { encodePath } from "../api.js";
import { ManagementButtons, TrashCard } from "../components/management.js";
import {
  Button,
  EmptyState,
  ErrorNotice,
  html,
  PageHeading,
  RunStatePill,
  SimulatedPill,
  Table,
} from "../components/ui.js";
import {
  formatClockTime,
  formatCount,
  formatDateTime,
  formatDuration,
  formatMissingImages,
} from "../format.js";
import { buildRunLink, useResource, useResourceList, useState, useTick } from "../hooks.js";
import { isRunActive } from "../run/run-state.js";

export function Page() {
  const [changeCount, setChangeCount] = useState(0);
  const refreshLists = () => setChangeCount((count) => count + 1);
  const version = useTick(3000) + changeCount;
  const { data: runs, error } = useResourceList("/runs", version);
  const renderButtons = ({ id }) => html`
    <div class="row tight end" key=${id}>
      <${ManagementButtons}
        compact
        name=${id}
        apiPath=${encodePath`/runs/${id}`}
        onRenamed=${refreshLists}
        onTrashed=${refreshLists}
      />
    </div>
  `;
  const dataDirectory = useResource("/about").data?.data;
  const [searchText, setSearchText] = useState("");
  const matchingRuns = runs?.filter((run) =>
    [run.id, ...run.conditions].join(" ").toLowerCase().includes(searchText.trim().toLowerCase()),
  );
  const newRunButton = html`
    <${Button} primary icon="plus" href="#/new">New run<//>
  `;
  return html`
    <div class="page">
      <${PageHeading}
        title="Runs"
        aside=${
          runs?.length > 0 &&
          html`
            <div class="row">
              <input
                type="search"
                aria-label="Search runs"
                placeholder="Name or condition"
                onInput=${(event) => setSearchText(event.target.value)}
              />
              ${newRunButton}
            </div>
          `
        }
      >
        ${dataDirectory}
      <//>
      <${ErrorNotice} error=${error?.status && error} />
      <div class="card">
        ${
          !runs
            ? html`
                <${EmptyState} loading />
              `
            : !runs.length
              ? html`
                  <${EmptyState} icon="microscope" title="No runs yet">
                    <p>Record one, or analyse a video or track table that you already have.</p>
                    <div class="row">
                      ${newRunButton}
                      <${Button} icon="folder-open" href="#/files">Analyse files<//>
                    </div>
                  <//>
                `
              : matchingRuns.length
                ? html`
                    <${Table}
                      columnNames=${["Run", "State", "Made", "Progress", "Conditions", ""]}
                      stacked
                      rows=${matchingRuns.map((run) => [...renderRunRow(run), renderButtons(run)])}
                    />
                  `
                : html`
                    <${EmptyState} icon="search" title="No run matches" />
                  `
        }
      </div>
      <${TrashCard} kind="run" version=${version} onChanged=${refreshLists} />
    </div>
  `;
}

function renderRunRow(run) {
  const statePills = html`
    <div class="row tight">
      <${RunStatePill} run=${run} />
      <${SimulatedPill} visible=${run.simulated} />
    </div>
  `;
  if (run.state === "unreadable")
    return [
      html`
        <b>${run.id}</b>
        <small>${run.reason}</small>
      `,
      statePills,
      "–",
      "–",
      "–",
    ];
  const hiddenConditionCount = run.conditions.length - 4;
  return [
    html`
      <a class="name" href=${buildRunLink(run.id)}>${run.id}</a>
      <small class=${run.problem ? "error" : ""}>${run.problem ?? run.source}</small>
    `,
    statePills,
    formatDateTime(run.created),
    html`
      ${
        run.images_missing > 0
          ? html`
              <b class="gaps">${formatMissingImages(run)}</b>
            `
          : `${run.frames_analysed} of ${formatCount(run.frames_planned, "time point")} analysed`
      }
      ${
        isRunActive(run) &&
        run.ends &&
        html`
          <small>Ends ${formatClockTime(run.ends)}</small>
        `
      }
      <small>${formatCount(run.positions, "position")}, every ${formatDuration(run.interval_s)}</small>
    `,
    html`
      ${run.conditions.slice(0, 4).join(", ") || "–"}${
        hiddenConditionCount > 0 &&
        html`
          <small>and ${hiddenConditionCount} more</small>
        `
      }
    `,
  ];
}
