// Form controls. Each takes `value`, and calls `onChange` with the new value.

import { createContext } from "../../vendor/preact.js";
import { useAction, useContext, useLayoutEffect, useRef } from "../hooks.js";
import { selectFieldMessage } from "../messages.js";
import { Button, ErrorNotice, html } from "./ui.js";

const ErrorMessageContext = createContext("");

/** Each field among `children` shows the lines of `message` that name its label. */
export const FieldErrors = ({ message, children }) => html`
  <${ErrorMessageContext.Provider} value=${message ?? ""}>${children}<//>
`;

function Field({ label, hint, children }) {
  const message = selectFieldMessage(useContext(ErrorMessageContext), label);
  const fieldRef = useRef();
  useLayoutEffect(() => {
    const details = fieldRef.current.closest("details");
    if (message && details) details.open = true;
    fieldRef.current.querySelector("input, select").ariaInvalid = message ? "true" : null;
  }, [message]);
  return html`
    <label class="field ${message ? "invalid" : ""}" ref=${fieldRef}>
      <span>${label}</span>
      ${children}
      ${
        (message || hint) &&
        html`
          <small class=${message ? "error" : null}>${message || hint}</small>
        `
      }
    </label>
  `;
}

/** A `unit` makes the field numeric; its value stays a string until `parseNumber` parses it. */
export const TextField = ({ label, unit, hint, value, onChange, ...restProps }) => html`
  <${Field} label=${label} hint=${hint}>
    <span class="input-wrapper">
      <input
        value=${value ?? ""}
        inputmode=${unit == null ? null : "decimal"}
        autocomplete="off"
        aria-label=${label}
        onInput=${(event) => onChange(event.target.value)}
        ...${restProps}
      />
      ${
        unit &&
        html`
          <em>${unit}</em>
        `
      }
    </span>
  <//>
`;

/** Each of `options` is a value or a `[value, text]` pair. `emptyLabel` adds an empty option. */
export function Select({ label, options, emptyLabel, hint, compact, value, onChange }) {
  const entries = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  if (emptyLabel) entries.unshift(["", emptyLabel]);
  const select = html`
    <select
      aria-label=${label}
      value=${String(value ?? "")}
      onChange=${(event) => onChange(entries[event.target.selectedIndex][0])}
    >
      ${entries.map(
        ([key, text]) => html`
          <option value=${String(key)}>${text}</option>
        `,
      )}
    </select>
  `;
  return compact
    ? select
    : html`
        <${Field} label=${label} hint=${hint}>${select}<//>
      `;
}

export const Checkbox = ({ label, value, onChange, ...restProps }) => html`
  <label class="checkbox">
    <input
      type="checkbox"
      checked=${Boolean(value)}
      onChange=${(event) => onChange(event.target.checked)}
      ...${restProps}
    />
    <span>${label}</span>
  </label>
`;

export const SegmentedControl = ({ label, options, value, onChange }) => html`
  <div class="segmented-control" role="group" aria-label=${label}>
    ${options.map(
      ([key, text]) => html`
        <button type="button" aria-pressed=${key === value} onClick=${() => onChange(key)}>${text}</button>
      `,
    )}
  </div>
`;

/** Modal dialog. It closes when `onConfirm` resolves, and shows the error when it rejects. */
export function Dialog({ title, confirmLabel, danger, onConfirm, onClose, children }) {
  const dialogRef = useRef();
  const { runAction, busy, error } = useAction();
  useLayoutEffect(() => dialogRef.current.showModal(), []);
  function handleSubmit(event) {
    event.preventDefault();
    runAction(async () => {
      await onConfirm();
      dialogRef.current.close();
    });
  }
  return html`
    <dialog ref=${dialogRef} onClose=${onClose} aria-label=${title}>
      <form onSubmit=${handleSubmit}>
        <h2>${title}</h2>
        <${FieldErrors} message=${error?.message}>${children}<//>
        <${ErrorNotice} error=${error} />
        <div class="row end">
          <${Button} onClick=${() => dialogRef.current.close()}>Cancel<//>
          <${Button} type="submit" primary=${!danger} danger=${danger} busy=${busy}>${confirmLabel}<//>
        </div>
      </form>
    </dialog>
  `;
}
