// Application shell and router.

import { render } from "../vendor/preact.js";
import { connection, createSession, getAllPages, getJson } from "./api.js";
import { TextField } from "./components/forms.js";
import { Button, Card, EmptyState, ErrorNotice, html, Icon, Notice } from "./components/ui.js";
import {
  buildRunLink,
  useAction,
  useAsyncData,
  useConnection,
  useEffect,
  useRoute,
  useState,
} from "./hooks.js";
import { RunPage } from "./run/page.js";
import { isRunActive } from "./run/run-state.js";

// These modules are imported on demand, so that they do not delay the first image.
const PAGES = {
  runs: { title: "Runs", icon: "list", load: () => import("./pages/runs.js") },
  new: { title: "New run", icon: "microscope", load: () => import("./setup/page.js") },
  files: { title: "Analyse files", icon: "folder-open", load: () => import("./pages/files.js") },
  models: { title: "Models", icon: "brain-circuit", load: () => import("./pages/models.js") },
};

function App() {
  const { segments, query } = useRoute();
  const [section, runId, tab] = segments;
  const connectionState = useConnection();
  const page = !section
    ? html`
        <${DefaultRunRedirect} />
      `
    : section === "runs" && runId
      ? html`
          <${RunPage} key=${runId} id=${runId} tab=${tab} query=${query} />
        `
      : html`
          <${LazyPage} key=${section} page=${Object.hasOwn(PAGES, section) ? PAGES[section] : PAGES.runs} />
        `;
  return html`
    <header class="app-header">
      <a class="brand" href="#/runs">
        <img src="/static/logo.svg" alt="" />
        <span>
          CellSense${" "}
          <b>Live</b>
        </span>
      </a>
      <nav aria-label="Sections">
        ${Object.entries(PAGES).map(
          ([name, { title, icon }]) => html`
            <a href="#/${name}" aria-label=${title} aria-current=${name === section ? "page" : null}>
              <${Icon} name=${icon} />
              <span>${title}</span>
            </a>
          `,
        )}
      </nav>
    </header>
    ${
      connectionState === "offline" &&
      html`
        <${OfflineBanner} />
      `
    }
    <main class=${connectionState}>
      ${
        connectionState === "locked"
          ? html`
              <${LoginForm} />
            `
          : page
      }
    </main>
  `;
}

/** Redirect to the only run or the only active run; otherwise, to the list of runs. */
function DefaultRunRedirect() {
  const { data: runs, error } = useAsyncData("/runs", 0, getAllPages);
  useEffect(() => {
    if (!runs) return;
    const activeRuns = runs.filter(isRunActive);
    const candidates = activeRuns.length ? activeRuns : runs;
    location.replace(candidates.length === 1 ? buildRunLink(candidates[0].id) : "#/runs");
  }, [runs]);
  return html`
    <${ErrorNotice} error=${error} />
  `;
}

function LazyPage({ page }) {
  const { data: pageModule, error } = useAsyncData(page.title, 0, page.load);
  useEffect(() => void (document.title = `${page.title} · CellSense Live`), []);
  if (error)
    return html`
      <${EmptyState} icon="unplug" title="This page did not load">Reload it once the service is back.<//>
    `;
  return (
    pageModule &&
    html`
      <${pageModule.Page} />
    `
  );
}

function OfflineBanner() {
  useEffect(() => {
    const timer = setInterval(() => getJson("/health").catch(() => {}), 2000);
    return () => clearInterval(timer);
  }, []);
  return html`
    <${Notice} tone="error" icon="unplug" banner>
      <b>No connection to the service since ${connection.lastResponseAt.toLocaleTimeString()}.</b>
      ${" "}What you see may be out of date. A recording goes on without the service. Trying again…
    <//>
  `;
}

function LoginForm() {
  const [token, setToken] = useState("");
  const { runAction, error } = useAction();
  function handleSubmit(event) {
    event.preventDefault();
    runAction(() => createSession(token.trim()));
  }
  return html`
    <form class="page narrow" onSubmit=${handleSubmit}>
      <${Card} title="This service needs its token">
        <${TextField}
          label="Token"
          type="password"
          value=${token}
          onChange=${setToken}
          hint="The value of CELLSENSE_TOKEN on the microscope's PC."
        />
        <${ErrorNotice} error=${error && new Error("That token was not accepted.")} />
        <${Button} primary type="submit">Connect<//>
      <//>
    </form>
  `;
}

render(
  html`
    <${App} />
  `,
  document.body,
);
