// The stage positions of a new run.

import { Button, Card, ErrorNotice, html, Table } from "../components/ui.js";
import { formatNumber, formatTreatment } from "../format.js";
import { findDraftMarkError, listImagedWells } from "./plan-builder.js";
import { createWellLocator } from "./plate-geometry.js";

const COORDINATE_COLUMNS = ["X (µm)", "Y (µm)", "Z (µm)"];

const formatCoordinates = ({ x_um, y_um, z_um }) => [x_um, y_um, z_um].map((value) => formatNumber(value, 7));

const GoToButton = ({ session: { busy, runAction, moveAndSnap }, position }) => html`
  <${Button}
    quiet
    icon="locate-fixed"
    label="Go there"
    disabled=${busy}
    onClick=${() => runAction(() => moveAndSnap(position))}
  />
`;

/** `well` is the selected well, or null unless exactly one is selected. */
export function MarkedPositions({ microscope, draft, setMarkedPositions, session, well, onMarked }) {
  const { runAction, busy, moveAndSnap, getDisplayedPosition } = session;
  const { marks } = draft;
  const markError = findDraftMarkError(draft);
  // Inconsistent marks could extrapolate to a position outside the plate.
  const locateWell = !markError && createWellLocator(marks, microscope, draft.plate);
  const imagedWells = listImagedWells(draft);
  const otherMarks = marks.filter((mark) => mark.well !== well);
  const isMarked = otherMarks.length < marks.length;
  const addMarkTo = (keptMarks) =>
    runAction(async () => {
      setMarkedPositions([...keptMarks, { well, ...(await getDisplayedPosition()) }]);
      onMarked();
    });
  const renderRow = (mark) => [
    html`
      <b>${mark.well}</b>
      ${
        !imagedWells.includes(mark.well) &&
        html`
          <small>no label: for alignment, not filmed</small>
        `
      }
    `,
    ...formatCoordinates(mark),
    html`
      <div class="row tight end">
        <${GoToButton} session=${session} position=${mark} />
        <${Button}
          quiet
          icon="x"
          label="Remove this position"
          onClick=${() => setMarkedPositions(marks.filter((other) => other !== mark))}
        />
      </div>
    `,
  ];
  return html`
    <hr />
    <div class="row">
      <${Button} icon="map-pin" disabled=${!well || busy} onClick=${() => addMarkTo(otherMarks)}>
        ${!well ? "Choose one well to mark" : isMarked ? `Mark ${well} again` : `Mark this position in ${well}`}
      <//>
      ${
        isMarked &&
        html`
          <${Button} icon="plus" disabled=${busy} onClick=${() => addMarkTo(marks)}>
            Add a position in ${well}
          <//>
        `
      }
      ${
        well &&
        locateWell &&
        html`
          <${Button}
            icon="locate-fixed"
            disabled=${busy}
            onClick=${() => runAction(() => moveAndSnap(locateWell(well)))}
          >
            Go to ${well}
          <//>
        `
      }
    </div>
    <${ErrorNotice} error=${markError && { message: markError }} />
    ${
      marks.length > 0 &&
      html`
        <${Table} columnNames=${["Well", ...COORDINATE_COLUMNS, ""]} rows=${marks.map(renderRow)} />
      `
    }
    <small>
      ${
        locateWell
          ? "Each labelled well with no mark gets one position, worked out from the plate's grid."
          : "Mark each well, or the centres of three that lie far apart and not in a line: the others follow from those."
      }
    </small>
  `;
}

/** The positions of a repeated run that fit no standard plate. They are used as they are. */
export function FixedPositions({ positions, session, onDiscard }) {
  const renderRow = ({ name, x: x_um, y: y_um, z: z_um, ...treatment }) => [
    html`
      <b>${name}</b>
      <small>${formatTreatment(treatment)}</small>
    `,
    ...formatCoordinates({ x_um, y_um, z_um }),
    html`
      <${GoToButton} session=${session} position=${{ x_um, y_um, z_um }} />
    `,
  ];
  return html`
    <${Card}
      step="2"
      title="Wells and positions"
      aside=${html`
        <${Button} onClick=${onDiscard}>Use a plate map instead<//>
      `}
    >
      <${Table} columnNames=${["Position", ...COORDINATE_COLUMNS, ""]} rows=${positions.map(renderRow)} />
    <//>
  `;
}
