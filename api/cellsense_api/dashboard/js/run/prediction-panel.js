// The model's predictions and their validation status.

import { Chart } from "../components/chart.js";
import { Checkbox, Dialog, Select } from "../components/forms.js";
import { Button, Card, EmptyState, html, Icon, Swatch } from "../components/ui.js";
import { formatCount, formatDuration, formatPercent, formatProbability } from "../format.js";
import { useResource, useResourceList, useState } from "../hooks.js";
import { getTimeAxisProps } from "./response-curves.js";
import { isRunActive } from "./run-state.js";

export function PredictionPanel({ runState, position, cursor }) {
  const { run, getColour } = runState;
  const { prediction, reason } = position;
  const [isDialogOpen, setDialogOpen] = useState(false);
  const apiPath = run.model && runState.buildPath("/predictions", { position: position.name });
  const history = useResource(apiPath, run.snapshot_revision).data;
  const modelName = useResource(run.model && runState.buildPath("/setup"), JSON.stringify(run.model)).data
    ?.model_name;
  const modelButton =
    !isRunActive(run) &&
    html`
      <${Button} quiet=${Boolean(run.model)} onClick=${() => setDialogOpen(true)}>
        ${run.model ? "Change model" : "Apply a model"}
      <//>
    `;
  const timeText = prediction ? ` at ${formatDuration(run.snapshot_frame * run.interval_s)}` : "";
  return html`
    <${Card}
      title="Prediction for ${position.replicate}${timeText}"
      class="prediction ${prediction ? "grow" : ""}"
      aside=${run.model && modelButton}
    >
      ${
        run.model &&
        html`
          <small>
            Model: ${modelName ?? "the run's own copy"} (${run.model.method},${" "}
            ${formatCount(run.model.wells, "well")})
          </small>
        `
      }
      ${
        prediction
          ? html`
              <${ProbabilityBars} prediction=${prediction} getColour=${getColour} />
            `
          : html`
              <${EmptyState}
                icon=${run.model ? "hourglass" : "brain-circuit"}
                title=${run.model ? "No prediction" : "No model"}
              >
                <p>${reason}</p>
                ${!run.model && modelButton}
              <//>
            `
      }
      ${
        prediction &&
        history &&
        html`
          <${Chart}
            ...${getTimeAxisProps(run, history.time_s, cursor)}
            yLabel="Probability"
            yRange=${[0, 1]}
            legend=${false}
            series=${[
              ...Object.entries(history.probabilities).map(([label, values]) => ({
                label,
                values,
                colour: getColour(label),
              })),
              {
                label: "accuracy on held-out wells at that time",
                values: history.well_accuracy,
                colour: "#97a4b6",
                dashed: true,
              },
            ]}
          />
        `
      }
      ${
        isDialogOpen &&
        html`
          <${ModelDialog} runState=${runState} onClose=${() => setDialogOpen(false)} />
        `
      }
    <//>
  `;
}

export function ProbabilityBars({ prediction: { label, probabilities, validation }, getColour, isTrack }) {
  const trackAccuracyText =
    isTrack &&
    validation?.track_accuracy != null &&
    `A single track is right ${formatPercent(validation.track_accuracy)} of the time. `;
  return html`
    <div class="scores">
      ${Object.entries(probabilities).map(
        ([name, probability]) => html`
          <div class=${name === label ? "predicted" : ""} style=${{ "--colour": getColour(name) }}>
            <span title=${name}>
              <${Swatch} colour=${getColour(name)} />
              ${name}
            </span>
            <span class="progress-bar"><i style=${{ width: `${100 * probability}%` }} /></span>
            <span>${formatProbability(probability)}</span>
          </div>
        `,
      )}
    </div>
    <${ValidationSummary} validation=${validation}>${trackAccuracyText}<//>
  `;
}

export function ValidationSummary({ validation, children }) {
  const isValidated = validation?.status === "validated";
  return (
    validation &&
    html`
      <p class="validation ${isValidated ? "success" : "warning"}">
        <${Icon} name=${isValidated ? "shield-check" : "shield-alert"} />
        <span>${children}${validation.summary.replaceAll("p = ", "p\u00a0=\u00a0")}</span>
      </p>
    `
  );
}

function ModelDialog({ runState, onClose }) {
  const models = useResourceList("/models").data?.filter((model) => model.card);
  const [name, setName] = useState("");
  const [shouldRemove, setShouldRemove] = useState(false);
  const model = models?.find((item) => item.name === name) ?? models?.[0];
  function handleConfirm() {
    if (shouldRemove) return runState.sendChange("DELETE", "/model");
    if (!model) throw new Error("Train a model first, under Models.");
    return runState.sendChange("PUT", "/model", { model: model.name });
  }
  return html`
    <${Dialog}
      title="Predict with a model"
      confirmLabel="Apply"
      onClose=${onClose}
      onConfirm=${handleConfirm}
    >
      ${
        model
          ? html`
              <${Select}
                label="Model"
                options=${models.map((item) => item.name)}
                value=${model.name}
                onChange=${setName}
                hint="It tells apart: ${model.card.classes.join(", ")}."
              />
              <${ValidationSummary} validation=${model.card.validation} />
            `
          : models &&
            html`
              <p>
                The data folder has no model yet.${" "}
                <a href="#/models">Train one from labelled runs.</a>
              </p>
            `
      }
      ${
        runState.run.model &&
        html`
          <p>It replaces this run's model and predictions. Frames, tracks and marks stay.</p>
          <${Checkbox} label="Use no model for this run" value=${shouldRemove} onChange=${setShouldRemove} />
        `
      }
    <//>
  `;
}
