// Import of a plate layout from the clipboard, an uploaded sheet, or a sheet in the data directory.

import { appendQuery, getAllPages, sendJson, uploadFile } from "../api.js";
import { useAction, useEffect, useResourceList, useState } from "../hooks.js";
import { Dialog, Select } from "./forms.js";
import { formatWellName, parseWellName } from "./plate.js";
import { findTreatment } from "./treatment-form.js";
import { Button, ErrorNotice, html } from "./ui.js";
import { createBatchName, FileButton } from "./uploads.js";

function getTopLeftWell(wellNames) {
  const coordinates = wellNames.map(parseWellName).filter(Boolean);
  if (!coordinates.length) return "A1";
  return formatWellName(...[0, 1].map((axis) => Math.min(...coordinates.map((pair) => pair[axis]))));
}

/**
 * `onLoad(wells)` receives the imported wells. Cells with no headers start at the top left of `selectedWells`.
 * An import that names no control keeps the control among `treatments`, the plate's present labels.
 */
export function LayoutImport({ selectedWells, treatments, onLoad }) {
  const tables = useResourceList("/files").data?.filter((file) => file.kind === "table") ?? [];
  const { runAction, busy, error } = useAction();
  const [dialogText, setDialogText] = useState(null);
  const firstWell = getTopLeftWell(selectedWells);

  function applyWells(wells) {
    const controls = wells.some(({ control }) => control) ? [] : treatments.filter(({ control }) => control);
    return onLoad(
      wells.map((well) => {
        const control = findTreatment(controls, well.condition);
        return control ? { ...well, condition: control.condition, control: true } : well;
      }),
    );
  }
  const loadFile = async (file) => applyWells(await getAllPages(appendQuery("/plate", { file })));
  const loadText = async (text) =>
    applyWells((await sendJson("POST", "/plate?limit=10000", { text, first_well: firstWell })).items);
  const uploadSheet = ([file]) =>
    runAction(async () => loadFile((await uploadFile(file, `${createBatchName()}/${file.name}`)).name));

  useEffect(() => {
    function handlePaste(event) {
      if (event.target.closest?.("input, textarea, dialog")) return;
      event.preventDefault();
      const text = event.clipboardData.getData("text/plain");
      // With no selection, the paste may be accidental, so it is shown before it is applied.
      if (selectedWells.length) runAction(() => loadText(text));
      else setDialogText(text);
    }
    addEventListener("paste", handlePaste);
    return () => removeEventListener("paste", handlePaste);
  });
  return html`
    <div class="row">
      <${Button} icon="clipboard-paste" busy=${busy} onClick=${() => setDialogText("")}>Paste cells<//>
      <${FileButton} label="Upload a sheet" onFiles=${uploadSheet} />
    </div>
    ${
      tables.length > 0 &&
      html`
        <${Select}
          label="Or read the layout from a sheet"
          emptyLabel="Choose a file in the data folder…"
          options=${tables.map((file) => file.name)}
          value=""
          onChange=${(file) => file && runAction(() => loadFile(file))}
        />
      `
    }
    <${ErrorNotice} error=${error} />
    ${
      dialogText != null &&
      html`
        <${Dialog}
          title="Paste a layout"
          confirmLabel="Label the wells"
          onClose=${() => setDialogText(null)}
          onConfirm=${() => loadText(dialogText)}
        >
          <p>
            Copy the cells from your spreadsheet. Without row letters and column numbers, they start at${" "}
            ${firstWell}.
          </p>
          <textarea
            aria-label="Cells"
            rows="8"
            value=${dialogText}
            onInput=${(event) => setDialogText(event.target.value)}
          />
        <//>
      `
    }
  `;
}
