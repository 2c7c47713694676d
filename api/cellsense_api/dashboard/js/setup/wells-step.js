// Wells step: each well's treatment and stage positions.

import { createPalette } from "../colours.js";
import { Dialog, Select } from "../components/forms.js";
import { LayoutImport } from "../components/layout-import.js";
import {
  formatWellName,
  listWellNames,
  parseWellName,
  PLATE_SHAPES,
  PlateGrid,
} from "../components/plate.js";
import { getTreatment, TreatmentForm } from "../components/treatment-form.js";
import { Card, html } from "../components/ui.js";
import { formatCount, formatNames } from "../format.js";
import { useState } from "../hooks.js";
import { ColourLegend, WellLabel } from "../run/wells-panel.js";
import { FixedPositions, MarkedPositions } from "./marked-positions.js";

const PLATE_FORMAT_OPTIONS = Object.keys(PLATE_SHAPES).map((size) => [
  Number(size),
  size === "1" ? "One dish" : `${size} wells`,
]);

export function WellsStep({ microscope, form: { values, updateValues }, session }) {
  const { plate, wells, marks: markedPositions } = values;
  const names = listWellNames(PLATE_SHAPES[plate]);
  const [selection, setSelection] = useState([]);
  const selectedWells = names.length === 1 ? names : selection.filter((name) => names.includes(name));
  const conditions = [...new Set(Object.values(wells).map((well) => well.condition))];
  const getColour = createPalette(conditions, Object.values(wells));
  const [pendingPlate, setPendingPlate] = useState(null);

  // A mark is valid for one pitch only, so none survives a change of the plate.
  const listWellsOutside = (plate) =>
    Object.keys(wells).filter((name) => !listWellNames(PLATE_SHAPES[plate]).includes(name));
  const describeLoss = (plate) =>
    [
      listWellsOutside(plate).length && `the labels of ${formatNames(listWellsOutside(plate), "well")}`,
      markedPositions.length && formatCount(markedPositions.length, "marked position"),
    ]
      .filter(Boolean)
      .join(" and ");
  function changePlateFormat(plate) {
    const removedNames = listWellsOutside(plate);
    const remainingWells = Object.entries(wells).filter(([name]) => !removedNames.includes(name));
    updateValues({ plate, wells: Object.fromEntries(remainingWells), marks: [] });
  }
  function applyTreatment(treatment) {
    const entries = Object.entries({
      ...wells,
      ...Object.fromEntries(selectedWells.map((name) => [name, treatment])),
    });
    updateValues({ wells: Object.fromEntries(entries.filter(([, well]) => well.condition)) });
    setSelection([]);
  }
  function applyLayoutSheet(sheet) {
    const invalidWell = sheet.find(({ name }) => !parseWellName(name));
    if (invalidWell)
      throw new Error(`The sheet has a well “${invalidWell.name}”. The plate map needs names such as B2.`);
    const entries = sheet.map((well) => [formatWellName(...parseWellName(well.name)), getTreatment(well)]);
    const [plateFormat] = PLATE_FORMAT_OPTIONS.find(
      ([size]) =>
        size >= plate && entries.every(([name]) => listWellNames(PLATE_SHAPES[size]).includes(name)),
    );
    if (plateFormat !== plate && markedPositions.length)
      throw new Error(
        `The layout needs ${plateFormat} wells, and the marks are for ${plate}. Change the plate first.`,
      );
    updateValues({ plate: plateFormat, wells: { ...wells, ...Object.fromEntries(entries) } });
    setSelection([]);
  }
  function getWellAppearance(name) {
    const { condition, control } = wells[name] ?? {};
    const markedCount = markedPositions.filter((position) => position.well === name).length;
    return {
      label: [
        name,
        condition,
        control && "the control",
        markedCount && formatCount(markedCount, "marked position"),
      ]
        .filter(Boolean)
        .join(", "),
      colour: condition && getColour(condition),
      className: `${condition ? "filled" : ""} ${control ? "control" : ""}`,
      content: html`
        ${
          condition &&
          html`
            <${WellLabel} treatment=${wells[name]} />
          `
        }
        ${
          markedCount > 0 &&
          html`
            <span class="badge">${markedCount}</span>
          `
        }
      `,
    };
  }
  if (values.fixedPositions)
    return html`
      <${FixedPositions}
        positions=${values.fixedPositions}
        session=${session}
        onDiscard=${() => updateValues({ fixedPositions: null })}
      />
    `;
  return html`
    <${Card}
      step="2"
      title="Wells and positions"
      aside=${html`
        <${Select}
          compact
          label="Plate"
          options=${PLATE_FORMAT_OPTIONS}
          value=${plate}
          onChange=${(size) => (describeLoss(size) ? setPendingPlate(size) : changePlateFormat(size))}
        />
      `}
    >
      <div class="scrollable">
        <${PlateGrid}
          multiple
          class="map"
          names=${names}
          getWellAppearance=${getWellAppearance}
          selectedWells=${selectedWells}
          onSelect=${setSelection}
        />
      </div>
      ${
        pendingPlate &&
        html`
          <${Dialog}
            danger
            title="Change the plate?"
            confirmLabel="Change and erase"
            onClose=${() => setPendingPlate(null)}
            onConfirm=${() => changePlateFormat(pendingPlate)}
          >
            <p>This erases ${describeLoss(pendingPlate)}.</p>
          <//>
        `
      }
      <${ColourLegend} names=${conditions} getColour=${getColour} />
      <h3>
        ${selectedWells.length ? `What is in ${formatNames(selectedWells, "well")}?` : "Click or drag over wells to choose them."}
      </h3>
      <${TreatmentForm}
        selectedWells=${selectedWells}
        currentTreatment=${wells[selectedWells[0]]}
        otherTreatments=${Object.entries(wells).flatMap(([name, well]) => (selectedWells.includes(name) ? [] : [well]))}
        onApply=${applyTreatment}
      />
      <${LayoutImport}
        selectedWells=${selectedWells}
        treatments=${Object.values(wells)}
        onLoad=${applyLayoutSheet}
      />
      <${MarkedPositions}
        microscope=${microscope}
        draft=${values}
        setMarkedPositions=${(markedPositions) => updateValues({ marks: markedPositions })}
        session=${session}
        well=${selectedWells.length === 1 ? selectedWells[0] : null}
        onMarked=${() => setSelection([])}
      />
    <//>
  `;
}
