// Page that trains and evaluates models on labelled runs.

import { buildApiUrl, encodePath } from "../api.js";
import { Checkbox, FieldErrors, Select, TextField } from "../components/forms.js";
import { JobList, useJobs } from "../components/jobs.js";
import { ManagementButtons, TrashCard } from "../components/management.js";
import {
  Button,
  Card,
  EmptyState,
  ErrorNotice,
  html,
  PageHeading,
  SimulatedPill,
  Table,
} from "../components/ui.js";
import { formatCount, formatDuration, formatIsoDate } from "../format.js";
import { buildRunLink, useForm, useResource, useResourceList, useState } from "../hooks.js";
import { ValidationSummary } from "../run/prediction-panel.js";
import { Evaluation } from "./evaluation.js";
import { describeMethod } from "./methods.js";

const FORM_STORAGE_KEY = "cellsense-study-1";

const isStudyJob = (job) => ["train", "evaluate"].includes(job.kind) || job.title.startsWith("Study report");

export function Page() {
  const jobState = useJobs(isStudyJob);
  const [changeCount, setChangeCount] = useState(0);
  const refreshLists = () => setChangeCount((count) => count + 1);
  const version = `${jobState.jobs.filter((job) => job.state === "done").length} ${changeCount}`;
  const models = useResourceList("/models", version).data;
  const [openEvaluation, setOpenEvaluation] = useState(null);
  return html`
    <div class="page">
      <${PageHeading} title="Models">
        A model learns to tell your conditions apart, and is tested on wells that it has not seen.
      <//>
      <div class="columns">
        <${TrainingForm} ...${jobState} />
        <div class="stack">
          <${Card} title="Your models">
            ${
              models?.length
                ? html`
                    <ul class="list">
                      ${models.map(
                        (model) => html`
                          <${ModelListItem}
                            key=${model.name}
                            ...${model}
                            onShow=${setOpenEvaluation}
                            onChanged=${refreshLists}
                          />
                        `,
                      )}
                    </ul>
                  `
                : html`
                    <${EmptyState}
                      icon="brain-circuit"
                      loading=${!models}
                      title=${models && "No models yet"}
                    />
                  `
            }
          <//>
          <${TrashCard} kind="model" version=${version} onChanged=${refreshLists} />
          ${
            jobState.jobs.length > 0 &&
            html`
              <${Card} title="Work">
                <${JobList}
                  ...${jobState}
                  onShow=${(job) => setOpenEvaluation({ title: job.title, apiPath: encodePath`/jobs/${job.id}/evaluation` })}
                />
              <//>
            `
          }
        </div>
      </div>
      ${
        openEvaluation &&
        html`
          <${Evaluation} key=${openEvaluation.apiPath} ...${openEvaluation} />
        `
      }
    </div>
  `;
}

function ModelListItem({ name, card, sources, problem, onShow, onChanged }) {
  const managementButtons = html`
    <${ManagementButtons}
      compact
      name=${name}
      apiPath=${encodePath`/models/${name}`}
      onRenamed=${onChanged}
      onTrashed=${onChanged}
    />
  `;
  if (!card)
    return html`
      <li>
        <div class="row">
          <b class="spacer">${name}</b>
          ${managementButtons}
        </div>
        <${ErrorNotice} error=${{ message: problem }} />
      </li>
    `;
  const intervalText = `a frame every ${formatDuration(card.interval_s)}`;
  return html`
    <li class="stack compact">
      <div class="row">
        <b>${name}</b>
        <${SimulatedPill} visible=${card.simulated} />
        <span class="spacer" />
        <${Button}
          label="Details of ${name}"
          onClick=${() => onShow({ title: name, apiPath: encodePath`/models/${name}/evaluation` })}
        >
          Details
        <//>
        <${Button}
          quiet
          icon="download"
          label="Download ${name}"
          href=${buildApiUrl(encodePath`/models/${name}/download`)}
        />
        ${managementButtons}
      </div>
      <small>
        ${[card.classes.join(", "), card.method, formatCount(card.wells, "well"), intervalText].join(" · ")}
      </small>
      <small>
        ${`Learned from ${sources.map(({ name, experiment }) => `${name} (${experiment})`).join(", ") || formatCount(card.experiments, "experiment")}.`}
      </small>
      <${ValidationSummary} validation=${card.validation} />
    </li>
  `;
}

function TrainingForm({ startJob, busy, error }) {
  const runs = useResourceList("/runs").data?.filter((run) => run.state !== "unreadable");
  const methods = useResource("/about").data?.methods ?? ["auto"];
  // `experiments` holds [run ID, name] pairs, also for runs that are no longer selected.
  const { values, updateValues, bindField } = useForm(
    { method: "auto", name: "", selectedIds: [], experiments: [] },
    FORM_STORAGE_KEY,
  );
  const sheets =
    useResourceList("/files")
      .data?.filter(({ kind }) => kind === "table")
      .map(({ name }) => name) ?? [];
  const sheet = sheets.includes(values.sheet) ? values.sheet : "";
  if (!runs || !(runs.length || sheets.length)) {
    return html`
      <${Card} title="Train a model">
        <${EmptyState} icon="microscope" loading=${!runs} title=${runs && "No runs to learn from yet"} />
      <//>
    `;
  }
  const selectedRuns = runs.filter((run) => values.selectedIds.includes(run.id));
  // The day of an import says nothing about the day of the experiment.
  const getExperiment = (run) =>
    new Map(values.experiments).get(run.id) ??
    (run.origin === "microscope" ? formatIsoDate(run.created) : "");
  const setExperiment = (run, name) =>
    updateValues({ experiments: [...new Map(values.experiments).set(run.id, name)] });
  const setSelected = (run, isSelected) =>
    updateValues({
      selectedIds: [...values.selectedIds.filter((id) => id !== run.id), ...(isSelected ? [run.id] : [])],
    });
  function buildStudy() {
    if (sheet) return { method: values.method, sheet };
    const unnamedRun = selectedRuns.find((run) => !getExperiment(run).trim());
    if (unnamedRun) throw new Error(`Name the experiment of ${unnamedRun.id}: its day, seeding or donor.`);
    return {
      method: values.method,
      runs: selectedRuns.map((run) => ({ run: run.id, experiment: getExperiment(run).trim() })),
    };
  }
  const renderRunRow = (run) => [
    html`
      <${Checkbox}
        label=${run.id}
        value=${selectedRuns.includes(run)}
        disabled=${!run.conditions.length}
        onChange=${(checked) => setSelected(run, checked)}
      />
    `,
    run.conditions.length
      ? html`
          ${formatCount(run.conditions.length, "condition")}${" "}
          <${SimulatedPill} visible=${run.simulated} />
        `
      : html`
          <a href=${buildRunLink(run.id, "plate")}>Label its wells</a>
        `,
    selectedRuns.includes(run) &&
      html`
        <input
          aria-label="Experiment of ${run.id}"
          value=${getExperiment(run)}
          maxlength="200"
          aria-invalid=${error && !getExperiment(run).trim() ? "true" : null}
          onInput=${(event) => setExperiment(run, event.target.value)}
        />
      `,
  ];
  const buttonProps = { disabled: busy || !(sheet || selectedRuns.length) };
  return html`
    <${Card} title="Train a model">
      ${
        sheets.length > 0 &&
        html`
          <${Select}
            label="Study sheet"
            emptyLabel="None: choose runs below"
            options=${sheets}
            value=${sheet}
            onChange=${(sheet) => updateValues({ sheet })}
            hint="A table with the columns path, condition and experiment. Upload it with its files under Analyse files."
          />
        `
      }
      ${
        !sheet &&
        html`
          <${Table} columnNames=${["Run", "Labels", "Experiment"]} rows=${runs.map(renderRunRow)} />
        `
      }
      <small>
        Give runs of one day, seeding or donor the same experiment. Whole experiments are held out for the
        test.
      </small>
      <${FieldErrors} message=${error?.message}>
        <div class="fields">
          <${Select}
            label="Method"
            options=${methods.map((name) => [name, describeMethod(name).title])}
            ...${bindField("method")}
          />
          <${TextField}
            label="Name of the model"
            placeholder="model-${formatIsoDate(Date.now())}"
            maxlength="80"
            ...${bindField("name")}
          />
        </div>
      <//>
      <small>${describeMethod(values.method).explanation}</small>
      <div class="row end">
        <${Button} ...${buttonProps} onClick=${() => startJob("/study-reports", buildStudy)}>Study report<//>
        <${Button} ...${buttonProps} onClick=${() => startJob("/evaluations", buildStudy)}>Evaluate only<//>
        <${Button}
          ...${buttonProps}
          primary
          onClick=${() => startJob("/trainings", () => ({ ...buildStudy(), name: values.name || `model-${formatIsoDate(Date.now())}` }))}
        >
          Train
        <//>
      </div>
      <${ErrorNotice} error=${error} />
    <//>
  `;
}
