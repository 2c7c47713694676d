// Basic UI components. `html` inserts every value as text, never as markup.

import htm from "../../vendor/htm.js";
import { h } from "../../vendor/preact.js";

export const html = htm.bind(h);

export const Icon = ({ name }) => html`
  <svg class="icon ${name}" aria-hidden="true"><use href="/static/vendor/icons.svg#${name}" /></svg>
`;

export const Spinner = () => html`
  <${Icon} name="loader-circle" />
`;

/**
 * With a `label` and no children, only the icon is shown. With `href`, it renders as a link. A `busy` button
 * ignores clicks, but is not disabled, which would drop the keyboard focus.
 */
export function Button({
  icon,
  label,
  primary,
  danger,
  quiet,
  busy,
  disabled,
  onClick,
  children,
  ...restProps
}) {
  const modifiers = Object.entries({ primary, danger, quiet, square: !children }).filter(
    ([, enabled]) => enabled,
  );
  return html`
    <${restProps.href ? "a" : "button"}
      type=${restProps.href ? null : "button"}
      title=${label}
      aria-label=${label}
      class="button ${modifiers.map(([name]) => name).join(" ")}"
      disabled=${disabled}
      aria-disabled=${busy ? "true" : null}
      onClick=${busy ? (event) => event.preventDefault() : onClick}
      ...${restProps}
    >
      ${
        busy
          ? html`
              <${Spinner} />
            `
          : icon &&
            html`
              <${Icon} name=${icon} />
            `
      }${children}
    <//>
  `;
}

export const Card = ({ title, step, aside, children, class: className = "", ...restProps }) => html`
  <section class="card ${className}" aria-label=${title} ...${restProps}>
    <header>
      <h2>
        ${
          step &&
          html`
            <span class="step">${step}</span>
          `
        }${title}
      </h2>
      ${aside}
    </header>
    ${children}
  </section>
`;

export const Pill = ({ tone = "", title, children }) => html`
  <span class="pill ${tone}" title=${title}>${children}</span>
`;

export const SimulatedPill = ({ visible }) =>
  visible &&
  html`
    <${Pill} tone="simulated" title="These are not real cells.">Simulated<//>
  `;

const STATE_TONES = {
  running: "live",
  starting: "live",
  paused: "warning",
  interrupted: "error",
  failed: "error",
  unreadable: "error",
};

export function RunStatePill({ run }) {
  // The state of a run from files only says whether its frames have been imported.
  const isUnfinished =
    run.origin !== "microscope" && run.state === "completed" && run.frames_analysed < run.frames_planned;
  return html`
    <${Pill} tone="state ${isUnfinished ? "warning" : (STATE_TONES[run.state] ?? "")}">
      ${isUnfinished ? "imported" : run.state}
    <//>
  `;
}

export const Swatch = ({ colour, dashed }) => html`
  <i class="swatch ${dashed ? "dashed" : ""}" style=${{ "--colour": colour }} />
`;

export const Notice = ({ tone = "", icon = "info", banner, children }) => html`
  <div class="notice ${tone} ${banner ? "banner" : ""}" role=${tone === "error" ? "alert" : null}>
    <${Icon} name=${icon} />
    <p>${children}</p>
  </div>
`;

export const ErrorNotice = ({ error }) =>
  error &&
  html`
    <${Notice} tone="error" icon="circle-alert"><span class="multiline">${error.message}</span><//>
  `;

export const WarningNotices = ({ messages = [] }) =>
  messages.map(
    (message) => html`
      <${Notice} tone="warning" icon="triangle-alert">${message}<//>
    `,
  );

export const EmptyState = ({ icon = "info", loading, title, children }) => html`
  <div class="empty" role="status">
    ${
      loading
        ? html`
            <${Spinner} />
          `
        : html`
            <${Icon} name=${icon} />
          `
    }
    <b>${title}</b>
    ${
      children &&
      html`
        <div>${children}</div>
      `
    }
  </div>
`;

/** `items` holds `[name, value]` pairs; falsy items are skipped. */
export const DescriptionList = ({ items, large }) => html`
  <dl class="description-list ${large ? "large" : ""}">
    ${items.filter(Boolean).map(
      ([name, value]) => html`
        <div>
          <dt>${name}</dt>
          <dd>${value}</dd>
        </div>
      `,
    )}
  </dl>
`;

/** At a phone's width, a `stacked` table shows each row as a block of labelled values. */
export const Table = ({ columnNames, rows, stacked }) => html`
  <div class="scrollable" tabindex="0">
    <table class=${stacked ? "stacked" : null}>
      <thead>
        <tr>
          ${columnNames.map(
            (name) => html`
              <th scope="col">${name}</th>
            `,
          )}
        </tr>
      </thead>
      <tbody>
        ${rows.map(
          (row) => html`
            <tr>
              ${row.map(
                (cell, index) => html`
                  <td data-label=${columnNames[index]}>${cell}</td>
                `,
              )}
            </tr>
          `,
        )}
      </tbody>
    </table>
  </div>
`;

export const PageHeading = ({ title, children, aside }) => html`
  <header class="heading">
    <div>
      <h1>${title}</h1>
      <p>${children}</p>
    </div>
    ${aside}
  </header>
`;
