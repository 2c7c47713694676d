// Plate tab: thumbnails, treatment labels and exclusions.

import { Select } from "../components/forms.js";
import { LayoutImport } from "../components/layout-import.js";
import { isSameWell, PlateGrid } from "../components/plate.js";
import { getTreatment, TreatmentForm } from "../components/treatment-form.js";
import { Button, Card, ErrorNotice, html, Swatch, WarningNotices } from "../components/ui.js";
import { formatNames, formatNumber, formatProbability } from "../format.js";
import { buildRunLink, useAction, useResource, useState } from "../hooks.js";
import { AnnotationHistory } from "./annotation-history.js";
import { MEASURE_LABELS } from "./response-curves.js";
import { ColourLegend, describeWell, Thumbnail, WellLabel } from "./wells-panel.js";

export function Tab({ runState }) {
  const { run, positions, getColour } = runState;
  const [selectedWells, setSelectedWells] = useState([]);
  const [measure, setMeasure] = useState("");
  const heatMap = useHeatMap(runState, measure);
  const { runAction, busy, error } = useAction();
  // A position with no well name is labelled individually.
  const positionsByWell = Map.groupBy(positions, (position) => position.well ?? position.name);
  const selectedPositions = selectedWells.flatMap((name) => positionsByWell.get(name) ?? []);

  // The buttons are disabled with no selection, so the focus moves to the well that was changed.
  function clearSelection() {
    document.querySelector(`[data-well="${CSS.escape(selectedWells[0])}"]`)?.focus({ preventScroll: true });
    setSelectedWells([]);
  }
  async function saveLayout(assignments) {
    await runState.sendChange("PUT", "/layout", {
      positions: assignments.map(([{ name, well }, treatment]) => ({
        name,
        well,
        ...getTreatment(treatment),
      })),
    });
    clearSelection();
  }
  function applyLayoutSheet(sheet) {
    const assignments = positions.map((position) => [
      position,
      sheet.find(({ name }) => isSameWell(name, position.well ?? position.name)),
    ]);
    const matches = assignments
      .filter(([, treatment]) => treatment)
      .map(([position, treatment]) => [{ ...position, well: treatment.well }, treatment]);
    if (!matches.length) throw new Error("That sheet names none of this run's wells.");
    return saveLayout(matches);
  }
  const assignSeparateWells = () =>
    saveLayout(selectedPositions.map((position) => [{ ...position, well: position.name }, position]));
  async function setExcluded(excluded) {
    for (const well of new Set(selectedPositions.map((position) => position.replicate)))
      await runState.sendChange("PUT", "/well-exclusion", { well, excluded });
    clearSelection();
  }
  const allExcluded =
    selectedPositions.length > 0 && selectedPositions.every((position) => position.excluded);
  const pooledPosition = selectedPositions.find(
    (position) => position.well == null && runState.wells.get(position.replicate).length > 1,
  );

  function getWellAppearance(name) {
    const [firstPosition] = positionsByWell.get(name);
    const { condition, prediction, excluded } = firstPosition;
    const content = html`
      ${
        measure
          ? heatMap.renderTile(firstPosition)
          : html`
              <${Thumbnail}
                runState=${runState}
                position=${firstPosition}
                size_px=${positionsByWell.size > 24 ? 128 : 384}
              />
            `
      }
      <span class="caption">
        <b>${name}</b>
        <span>${condition}${firstPosition.control && condition !== "control" && " (control)"}</span>
      </span>
      ${
        condition &&
        !measure &&
        html`
          <${WellLabel} treatment=${firstPosition} />
        `
      }
      ${
        excluded &&
        html`
          <span class="well-prediction">excluded</span>
        `
      }
      ${
        !excluded &&
        prediction &&
        html`
          <span class="well-prediction">
            <${Swatch} colour=${getColour(prediction.label)} />
            <span>${prediction.label} ${formatProbability(prediction.probabilities[prediction.label])}</span>
          </span>
        `
      }
    `;
    return {
      label: describeWell({ ...firstPosition, replicate: name }),
      colour: condition && getColour(condition),
      className: excluded ? "excluded" : "",
      content,
    };
  }
  return html`
    <div class="page wide with-sidebar">
      <${Card}
        title="Plate"
        aside=${html`
          <${Select}
            compact
            label="Show"
            emptyLabel="Pictures"
            options=${Object.entries(MEASURE_LABELS)}
            value=${measure}
            onChange=${setMeasure}
          />
        `}
      >
        <${WarningNotices} messages=${run.layout_warnings} />
        <div class="scrollable">
          <${PlateGrid}
            multiple
            class="thumbnails"
            names=${[...positionsByWell.keys()]}
            getWellAppearance=${getWellAppearance}
            selectedWells=${selectedWells}
            onSelect=${setSelectedWells}
          />
        </div>
        <${ColourLegend}
          names=${[...new Set([...run.conditions, ...(run.model?.classes ?? [])])]}
          getColour=${getColour}
        />
        <small>
          Borders show the condition${run.model ? ", and dots the prediction" : ""}.
          ${measure && ` ${heatMap.caption}`}
        </small>
      <//>
      <div class="stack">
        <${Card} title=${formatNames(selectedWells, "well") || "Choose wells to label"}>
          <${TreatmentForm}
            selectedWells=${selectedWells}
            currentTreatment=${selectedPositions[0]}
            otherTreatments=${positions.filter((position) => !selectedPositions.includes(position))}
            onApply=${(treatment) => saveLayout(selectedPositions.map((position) => [position, treatment]))}
          />
          <div class="row">
            <${Button}
              icon=${allExcluded ? "undo-2" : "ban"}
              disabled=${!selectedPositions.length}
              busy=${busy}
              onClick=${() => runAction(() => setExcluded(!allExcluded))}
            >
              ${allExcluded ? "Restore" : "Exclude"}
            <//>
            ${
              selectedWells.length === 1 &&
              html`
                <${Button}
                  icon="eye"
                  href=${buildRunLink(run.id, "watch", { position: selectedPositions[0]?.name })}
                >
                  Watch
                <//>
              `
            }
          </div>
          ${
            pooledPosition &&
            html`
              <small>
                No wells are named, so positions of one condition count as fields of one dish, and are
                excluded together.
              </small>
              <${Button} onClick=${() => runAction(assignSeparateWells)}>
                Each chosen position is a well of its own
              <//>
            `
          }
          <${ErrorNotice} error=${error} />
          <${LayoutImport}
            selectedWells=${selectedWells}
            treatments=${positions}
            onLoad=${applyLayoutSheet}
          />
        <//>
        <${AnnotationHistory} runState=${runState} />
      </div>
    </div>
  `;
}

/** Shade wells by `measure`, scaled from the plate's minimum to its maximum. */
function useHeatMap(runState, measure) {
  const wells =
    useResource(measure ? runState.buildPath("/comparison") : null, runState.run.snapshot_revision).data
      ?.wells ?? [];
  const unit = useResource(measure ? runState.buildPath("/curves", { measure }) : null).data?.unit ?? "";
  const values = new Map(wells.map((well) => [well.well, well.response[measure] ?? well.baseline[measure]]));
  const knownValues = [...values.values()].filter((value) => value != null);
  const [low, high] = [Math.min(...knownValues), Math.max(...knownValues)];
  function renderTile({ replicate }) {
    const value = values.get(replicate);
    return html`
      <span class="thumbnail heat" style=${{ "--fraction": (value - low) / (high - low) || 0 }}>
        ${formatNumber(value, 2)}
      </span>
    `;
  }
  return { renderTile, caption: `Numbers are each well's mean so far (${unit}).` };
}
