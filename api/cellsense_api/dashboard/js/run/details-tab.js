// Details tab: the run's calibration and plan, and the commands that rename, delete, repeat or correct it.

import { Dialog, TextField } from "../components/forms.js";
import { JobList, useJobs } from "../components/jobs.js";
import { ManagementButtons } from "../components/management.js";
import { Button, Card, DescriptionList, ErrorNotice, html, Table } from "../components/ui.js";
import { formatDateTime, formatDuration, formatNumber, formatTreatment, parseNumber } from "../format.js";
import { buildRunLink, useForm, useResource, useState } from "../hooks.js";
import { storeDraftOfRun } from "../setup/draft.js";

export function Tab({ runState }) {
  const { run } = runState;
  const { data: setup, error } = useResource(runState.buildPath("/setup"), run.has_model);
  const { jobs, removeJob } = useJobs((job) => job.kind === "analyze" && job.runs.includes(run.id));
  const [dialogName, setDialogName] = useState(null);
  const closeDialog = () => setDialogName(null);
  async function repeatRun() {
    await storeDraftOfRun(run.id);
    location.hash = "#/new";
  }
  return html`
    <div class="page">
      <div class="row">
        ${
          setup?.acquisition &&
          html`
            <${Button} primary icon="repeat" onClick=${() => setDialogName("repeat")}>Repeat<//>
          `
        }
        ${
          run.origin !== "tracks" &&
          !run.simulated &&
          html`
            <${Button} icon="scale" onClick=${() => setDialogName("calibration")}>Correct the calibration<//>
          `
        }
        <${ManagementButtons}
          name=${run.id}
          apiPath=${runState.buildPath("")}
          onRenamed=${(name) => location.replace(buildRunLink(name, "details"))}
          onTrashed=${() => location.replace("#/runs")}
        />
      </div>
      <${ErrorNotice} error=${error} />
      <${Card} title="Settings">
        <${DescriptionList}
          items=${[
            ["Pixel size", `${formatNumber(run.pixel_size_um, 6)} µm`],
            ["Interval", `${formatNumber(run.interval_s, 6)} s`],
            ["Made", formatDateTime(run.created)],
            [run.origin === "microscope" ? "Microscope" : "Files", run.source],
            ...(setup ? listSettings(run, setup) : []),
          ]}
        />
        ${
          run.origin === "tracks" &&
          html`
            <small>
              To correct the pixel size or the interval, analyse the table again under Analyse files.
            </small>
          `
        }
      <//>
      ${
        jobs.length > 0 &&
        html`
          <${Card} title="Analyses"><${JobList} jobs=${jobs} removeJob=${removeJob} /><//>
        `
      }
      ${
        setup?.acquisition &&
        html`
          <${PlanCard} positions=${runState.positions} ...${setup.acquisition} />
        `
      }
      ${
        dialogName === "repeat" &&
        html`
          <${Dialog}
            title="Repeat this run?"
            confirmLabel="Open as a new run"
            onClose=${closeDialog}
            onConfirm=${repeatRun}
          >
            <p>Its plan and its present labels replace the draft under New run. Nothing starts yet.</p>
          <//>
        `
      }
      ${
        dialogName === "calibration" &&
        html`
          <${CalibrationDialog} runState=${runState} onClose=${closeDialog} />
        `
      }
    </div>
  `;
}

function listSettings(run, { analysis, model_name, control_runs, acquisition }) {
  const plan = acquisition?.plan;
  return [
    ["Cell diameter", analysis.cell_diameter_um ? `${analysis.cell_diameter_um} µm` : "estimated"],
    ["Model", run.has_model ? (model_name ?? "the run's own copy") : "none"],
    control_runs.length > 0 && ["Earlier run as control", control_runs.join(", ")],
    plan && ["Planned duration", formatDuration((acquisition.frames - 1) * run.interval_s)],
    plan && ["Exposure", plan.exposure_ms ? `${plan.exposure_ms} ms` : "as set"],
    plan && ["Software autofocus", plan.autofocus ? `${plan.autofocus.z_limits_um.join(" to ")} µm` : "off"],
  ];
}

const PlanCard = ({ positions, plan, stage_positions }) => html`
  <${Card} title="Plan">
    <${Table}
      columnNames=${["Position", "Label", "X (µm)", "Y (µm)", "Z (µm)"]}
      rows=${stage_positions.map(({ x_um, y_um, z_um }, index) => [positions[index].name, formatTreatment(positions[index]), ...[x_um, y_um, z_um].map((value) => formatNumber(value, 7))])}
    />
    <details>
      <summary>Every key of the plan</summary>
      <pre class="scrollable" tabindex="0">
${JSON.stringify(plan, (key, value) => value ?? undefined, 2)}</pre>
    </details>
  <//>
`;

function CalibrationDialog({ runState: { run, sendChange }, onClose }) {
  const { values, bindField } = useForm({
    pixelSize: run.pixel_size_um,
    interval: run.interval_s,
    name: `${run.id}-corrected`,
  });
  const handleConfirm = () =>
    sendChange("POST", "/recalibrations", {
      name: values.name,
      pixel_size_um: parseNumber(values.pixelSize, "Pixel size"),
      interval_s: parseNumber(values.interval, "Interval"),
    });
  return html`
    <${Dialog}
      title="Correct the calibration"
      confirmLabel="Analyse again"
      onClose=${onClose}
      onConfirm=${handleConfirm}
    >
      <p>
        The images are analysed again as a new run, with this run's labels, excluded wells and dosing time.
        Its model, control runs and excluded tracks are not carried over.
      </p>
      <${TextField} label="Pixel size" unit="µm" ...${bindField("pixelSize")} />
      <${TextField}
        label="Interval"
        unit="s"
        disabled=${run.origin === "microscope"}
        ...${bindField("interval")}
      />
      <${TextField} label="Name of the new run" maxlength="80" ...${bindField("name")} />
    <//>
  `;
}
