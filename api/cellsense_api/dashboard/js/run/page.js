// Run page: the header and the active tab.

import { Button, EmptyState, html, Notice } from "../components/ui.js";
import { formatCount } from "../format.js";
import { buildRunLink, useAsyncData, useEffect, useMemo } from "../hooks.js";
import { RunHeader } from "./header.js";
import { ResponseSummary } from "./response-summary.js";
import { useRunState } from "./run-state.js";
import { WatchTab } from "./watch-tab.js";

const TABS = {
  watch: { title: "Watch" },
  plate: { title: "Plate", load: () => import("./plate-tab.js") },
  compare: { title: "Compare", load: () => import("./compare-tab.js") },
  downloads: { title: "Downloads", load: () => import("./downloads-tab.js") },
  details: { title: "Details", load: () => import("./details-tab.js") },
};

export function RunPage({ id, tab, query }) {
  const { runState, error } = useRunState(id);
  if (!Object.hasOwn(TABS, tab)) tab = "watch";
  const tabModule = useAsyncData(TABS[tab].load && tab, 0, TABS[tab].load).data;
  const requestedPosition = query.get("position");
  useEffect(() => void (document.title = `${id} · CellSense Live`), []);

  // Most polls change nothing, and Preact skips rendering an identical virtual node.
  const tabContent = useMemo(() => {
    if (!runState) return null;
    const position =
      runState.positions.find(({ name }) => name === requestedPosition) ?? runState.positions[0];
    const Tab = tab === "watch" ? WatchTab : tabModule?.Tab;
    return (
      Tab &&
      html`
        <${Tab} runState=${runState} position=${position} />
      `
    );
  }, [runState, tab, tabModule, requestedPosition]);

  if (!runState) {
    if (!error?.status)
      return html`
        <${EmptyState} loading title="Opening the run" />
      `;
    return html`
      <${EmptyState} icon="circle-alert" title="This run cannot be opened">
        <p>${error.message}</p>
        <${Button} href="#/runs">All runs<//>
      <//>
    `;
  }
  const { run } = runState;
  const hasFailed = ["failed", "interrupted"].includes(run.state);
  return html`
    <${RunHeader} runState=${runState}>
      <nav class="tabs" aria-label="Views of this run">
        ${Object.entries(TABS).map(
          ([name, { title }]) => html`
            <a
              href=${buildRunLink(id, name, { position: requestedPosition })}
              aria-current=${name === tab ? "page" : null}
            >
              ${title}
            </a>
          `,
        )}
      </nav>
    <//>
    ${
      run.problem &&
      html`
        <${Notice} banner tone="error" icon="circle-alert">${run.problem}<//>
      `
    }
    ${
      run.reason &&
      html`
        <${Notice} banner tone=${hasFailed ? "error" : "warning"} icon="triangle-alert">${run.reason}<//>
      `
    }
    <${ResponseSummary} runState=${runState} />
    ${
      tab === "watch" &&
      run.alerts > 0 &&
      html`
        <button
          type="button"
          class="alerts-link"
          onClick=${() => document.querySelector(".card.alerts")?.scrollIntoView()}
        >
          <${Notice} banner icon="triangle-alert">
            ${formatCount(run.alerts, "alert")}: ${runState.alerts.at(-1)?.message}
          <//>
        </button>
      `
    }
    ${tabContent}
  `;
}
