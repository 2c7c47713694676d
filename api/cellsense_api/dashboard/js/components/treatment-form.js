// The form that assigns a treatment to wells.

import { sendJson } from "../api.js";
import { parseNumber } from "../format.js";
import { useAction, useForm, useLayoutEffect, useRef } from "../hooks.js";
import { Checkbox, FieldErrors, TextField } from "./forms.js";
import { Button, ErrorNotice, html } from "./ui.js";

const NO_TREATMENT = { condition: null, compound: null, dose: null, dose_unit: null, control: false };

export const getTreatment = (well) =>
  Object.fromEntries(Object.keys(NO_TREATMENT).map((key) => [key, well[key]]));

const normalizeName = (name) => name?.replace(/\s/g, "").toLowerCase();

/** Return the first of `treatments` whose condition is `name`, ignoring case and spaces. */
export const findTreatment = (treatments, name) =>
  name ? treatments.find(({ condition }) => normalizeName(condition) === normalizeName(name)) : undefined;

/** Whether a correction of the compound or the dose makes the condition's name wrong. */
const isNamedAfterDosing = ({ condition, compound, dose, control }) =>
  control ||
  (compound && normalizeName(condition).includes(normalizeName(compound))) ||
  (dose != null && /\d/.test(condition));

/**
 * Return the form's values: the user's `edits`, completed from `current`, the selection's treatment, only as
 * far as the edits leave that true. A name from `otherTreatments` brings its dose and its control flag.
 */
function resolveValues(edits, current, otherTreatments) {
  const base = current?.condition ? getTreatment(current) : NO_TREATMENT;
  const isDosingEdited = ["compound", "dose", "dose_unit"].some((key) => key in edits);
  if ("condition" in edits)
    return { ...getTreatment(findTreatment(otherTreatments, edits.condition) ?? NO_TREATMENT), ...edits };
  if (isDosingEdited && base.condition && isNamedAfterDosing(base))
    return { ...base, condition: null, control: false, ...edits };
  if (edits.control && !base.condition && !isDosingEdited)
    return getTreatment(otherTreatments.find(({ control }) => control) ?? { ...NO_TREATMENT, control: true });
  return { ...base, ...edits };
}

/** `currentTreatment` is that of the first of `selectedWells`; `otherTreatments` are those of all other wells. */
export function TreatmentForm({ selectedWells, currentTreatment, otherTreatments, onApply }) {
  const { values: edits, setValues: setEdits, updateValues } = useForm({});
  const { runAction, busy, error } = useAction();
  const previousWell = useRef();
  useLayoutEffect(() => {
    // Edits belong to one selection. What was typed before any well was selected is kept.
    if (previousWell.current) setEdits({});
    previousWell.current = selectedWells[0];
  }, [selectedWells[0]]);
  const values = resolveValues(edits, currentTreatment, otherTreatments);
  const bindField = (name) => ({ value: values[name], onChange: (value) => updateValues({ [name]: value }) });

  async function buildTreatment() {
    const getTrimmedValue = (name) => values[name]?.trim() || null;
    const [dose, compound] = [parseNumber(values.dose, "Dose"), getTrimmedValue("compound")];
    const treatment = await sendJson("POST", "/treatments", {
      condition: getTrimmedValue("condition") ?? (values.control && !compound ? "control" : null),
      compound,
      dose,
      dose_unit: dose == null ? null : getTrimmedValue("dose_unit"),
      control: values.control,
    });
    if (!treatment.condition) throw new Error("Condition: Name it, or give a compound and dose.");
    const existing = findTreatment(otherTreatments, treatment.condition);
    if (existing?.control && edits.control === false)
      throw new Error(`Condition: ${existing.condition} is the name of the control. Choose another.`);
    return existing
      ? { ...treatment, condition: existing.condition, control: treatment.control || existing.control }
      : treatment;
  }
  function handleSubmit(event) {
    event.preventDefault();
    runAction(async () => {
      await onApply(await buildTreatment());
      setEdits({});
    });
  }
  return html`
    <form class="stack" onSubmit=${handleSubmit}>
      <${FieldErrors} message=${error?.message}>
        <div class="fields">
          <${TextField}
            label="Condition"
            placeholder="taxol 5 nM"
            maxlength="200"
            ...${bindField("condition")}
          />
          <${TextField} label="Compound" maxlength="200" ...${bindField("compound")} />
          <${TextField} label="Dose" unit="" ...${bindField("dose")} />
          <${TextField} label="Unit" placeholder="such as µM" maxlength="200" ...${bindField("dose_unit")} />
        </div>
      <//>
      <div class="row">
        <${Checkbox} label="This is the control" ...${bindField("control")} />
        <span class="spacer" />
        <div class="row tight">
          <${Button}
            disabled=${!selectedWells.length}
            onClick=${() => runAction(() => onApply(NO_TREATMENT))}
          >
            Clear
          <//>
          <${Button} type="submit" primary busy=${busy} disabled=${!selectedWells.length}>Apply<//>
        </div>
      </div>
      <${ErrorNotice} error=${error} />
    </form>
  `;
}
