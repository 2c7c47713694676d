// Plate overview that selects the displayed position.

import { buildApiUrl } from "../api.js";
import { Select } from "../components/forms.js";
import { PlateGrid } from "../components/plate.js";
import { Card, html, Icon, Swatch } from "../components/ui.js";
import { formatCount, formatDose, formatProbability } from "../format.js";
import { buildRunLink, useThrottled } from "../hooks.js";

const MAX_LISTED_POSITIONS = 6;
const THUMBNAIL_THROTTLE_MS = 5000;

export function WellsPanel({ runState, position }) {
  const { run, wells, getColour } = runState;
  const openPosition = (name) => (location.hash = buildRunLink(run.id, "watch", { position: name }));
  if (runState.positions.length <= MAX_LISTED_POSITIONS) {
    return html`
      <${Card}
        title="Wells"
        class="wells"
        aside=${
          run.model &&
          html`
            <small>with prediction</small>
          `
        }
      >
        <div class="well-list">
          ${runState.positions.map(
            (item) => html`
              <${PositionListItem}
                key=${item.name}
                runState=${runState}
                position=${item}
                selected=${item === position}
                onClick=${() => openPosition(item.name)}
              />
            `,
          )}
        </div>
      <//>
    `;
  }
  function getWellAppearance(name) {
    const [firstPosition] = wells.get(name);
    const category = run.model ? firstPosition.prediction?.label : firstPosition.condition;
    const className = firstPosition.excluded ? "excluded" : category == null ? "" : "filled";
    return {
      label: describeWell(firstPosition),
      colour: getColour(category),
      className,
      content: html`
        <b>${name}</b>
      `,
    };
  }
  const positionNames = wells.get(position.replicate).map(({ name }) => name);
  return html`
    <${Card}
      title="Wells"
      class="wells"
      aside=${html`
        <small>by ${run.model ? "prediction" : "condition"}</small>
      `}
    >
      <${PlateGrid}
        class="small"
        names=${[...wells.keys()]}
        getWellAppearance=${getWellAppearance}
        selectedWells=${[position.replicate]}
        onSelect=${([name]) => openPosition(wells.get(name)[0].name)}
      />
      ${
        positionNames.length > 1 &&
        html`
          <${Select}
            label="Position"
            options=${positionNames}
            value=${position.name}
            onChange=${openPosition}
          />
        `
      }
      <${ColourLegend} names=${run.model?.classes ?? run.conditions} getColour=${getColour} />
    <//>
  `;
}

export const ColourLegend = ({ names, getColour }) => html`
  <div class="legend">
    ${names.map(
      (name) => html`
        <span>
          <${Swatch} colour=${getColour(name)} />
          ${name}
        </span>
      `,
    )}
  </div>
`;

/** The text inside a well. The dose has its own line, so that a long name never hides it. */
export const WellLabel = ({ treatment }) => html`
  <span class="well-label">
    <span>${treatment.dose == null ? treatment.condition : (treatment.compound ?? treatment.condition)}</span>
    <b>${formatDose(treatment)}</b>
  </span>
`;

export function describeWell({ replicate, condition, excluded, prediction }) {
  const outcome = excluded ? "excluded" : prediction && `predicted ${prediction.label}`;
  return [replicate, condition, outcome].filter(Boolean).join(", ");
}

function PositionListItem({ runState, position, selected, onClick }) {
  const { name, condition, prediction, excluded, withheld, cells } = position;
  const countText = withheld ? "withheld" : cells == null ? "waiting" : formatCount(cells, "cell");
  return html`
    <button type="button" class=${excluded ? "excluded" : ""} aria-pressed=${selected} onClick=${onClick}>
      <${Thumbnail} runState=${runState} position=${position} />
      <span class="well-summary">
        <span>
          <b>${name}</b>
          ${` ${condition ?? ""}`}
        </span>
        ${
          prediction && !excluded && !withheld
            ? html`
                <small class="well-prediction">
                  <${Swatch} colour=${runState.getColour(prediction.label)} />
                  <span>${prediction.label}</span>
                  <em>${formatProbability(prediction.probabilities[prediction.label])}</em>
                </small>
              `
            : html`
                <small title=${withheld}>${excluded ? "excluded" : countText}</small>
              `
        }
      </span>
    </button>
  `;
}

export function Thumbnail({ runState, position, size_px = 128 }) {
  const frame = useThrottled(position.stored_frame, THUMBNAIL_THROTTLE_MS);
  if (frame == null)
    return html`
      <span class="thumbnail"><${Icon} name=${runState.run.origin === "tracks" ? "spline" : "image"} /></span>
    `;
  const apiPath = runState.buildPath(`/frames/${frame}/image`, {
    position: position.name,
    size_px,
    v: runState.run.created,
  });
  return html`
    <img class="thumbnail" alt="" loading="lazy" draggable=${false} src=${buildApiUrl(apiPath)} />
  `;
}
