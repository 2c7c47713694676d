// Microscope step: snaps and stage control.

import { encodePath, sendJson } from "../api.js";
import { Checkbox, Dialog, Select, TextField } from "../components/forms.js";
import { Button, Card, EmptyState, ErrorNotice, html, Notice, SimulatedPill } from "../components/ui.js";
import { formatCount, formatNumber, formatPercent, parseNumber } from "../format.js";
import { useAction, useEffect, useResourceList, useState } from "../hooks.js";

const MAX_FOCUS_STEP_UM = 200;
const MAX_STAGE_JITTER_UM = 2;
const AXES = ["x_um", "y_um", "z_um"];

/** Return the last snap and the stage commands. The sample is illuminated only for a requested snap. */
export function useMicroscopeSession(microscope, { values }) {
  const [lastSnap, setLastSnap] = useState(null);
  const { runAction, busy, error } = useAction();
  const name = microscope?.name;
  const sendCommand = (command, body) => sendJson("POST", encodePath`/microscopes/${name}/${command}`, body);
  const snap = lastSnap?.name === name ? lastSnap?.snap : null;
  useEffect(() => () => name && void sendCommand("release").catch(() => {}), [name]);

  async function takeSnap() {
    const [pixelSize, diameter] = [
      parseNumber(values.pixel, "Pixel size"),
      parseNumber(values.diameter, "Cell diameter"),
    ];
    const snap = await sendCommand("snap", {
      exposure_ms: parseNumber(values.exposure, "Exposure"),
      settle_ms: parseNumber(values.settle, "Lamp warm-up") ?? undefined,
      cell_diameter_px: pixelSize && diameter ? diameter / pixelSize : null,
    });
    setLastSnap({ name, snap });
  }
  const getStagePosition = () => sendCommand("move", {});
  const moveAndSnap = (stagePosition) =>
    sendCommand("move", Object.fromEntries(AXES.map((axis) => [axis, stagePosition[axis]]))).then(takeSnap);
  // Relative to the current position: the stage may have been moved manually since the last snap.
  async function moveRelative(axis, step) {
    if (axis === "z_um" && Math.abs(step) > MAX_FOCUS_STEP_UM) {
      throw new Error(`A focus step is at most ${MAX_FOCUS_STEP_UM} µm, to protect the objective.`);
    }
    await moveAndSnap({ [axis]: (await getStagePosition())[axis] + step });
  }
  /** Return the stage's position, after checking that the displayed snap was taken there. */
  async function getDisplayedPosition() {
    const position = await getStagePosition();
    if (
      snap &&
      AXES.some((axis) => Math.abs(position[axis] - snap.microscope.place[axis]) > MAX_STAGE_JITTER_UM)
    ) {
      await takeSnap();
      throw new Error(
        "The stage had moved since the last snap, so nothing was marked. Check the new snap, then mark again.",
      );
    }
    return position;
  }
  return {
    snap,
    busy,
    error,
    runAction,
    takeSnap,
    getDisplayedPosition,
    getStagePosition,
    moveAndSnap,
    moveRelative,
  };
}

export function MicroscopeStep({ microscopes, microscope, form, session }) {
  const { updateValues, bindField } = form;
  const videos =
    useResourceList(microscope.name === "replay" ? "/files" : null).data?.filter(
      (file) => file.kind === "video",
    ) ?? [];
  const [showDetections, setShowDetections] = useState(true);
  const { snap, busy, error, runAction, takeSnap } = session;
  const isReplay = microscope.name === "replay";
  const [pendingName, setPendingName] = useState(null);
  const markCount = (form.values.fixedPositions ?? form.values.marks).length;
  const changeMicroscope = (name) =>
    updateValues({
      microscope: name,
      marks: [],
      pixel: "",
      exposure: "",
      fixedPositions: null,
      basePlan: null,
      previousRun: null,
    });
  return html`
    <${Card}
      step="1"
      title="Microscope"
      aside=${html`
        <${SimulatedPill} visible=${microscope.simulated} />
      `}
    >
      ${
        pendingName &&
        html`
          <${Dialog}
            danger
            title="Change the microscope?"
            confirmLabel="Change and erase"
            onClose=${() => setPendingName(null)}
            onConfirm=${() => changeMicroscope(pendingName)}
          >
            <p>
              This erases ${formatCount(markCount, "marked position")}, the pixel size and the exposure, which
              belong to ${microscope.name}.
            </p>
          <//>
        `
      }
      <div class="fields">
        <${Select}
          label="Microscope"
          options=${microscopes.map(({ name }) => name)}
          value=${microscope.name}
          onChange=${markCount ? setPendingName : changeMicroscope}
        />
        ${
          isReplay
            ? html`
                <${Select}
                  label="Video"
                  emptyLabel="Choose…"
                  options=${videos.map(({ name }) => name)}
                  ...${bindField("video")}
                />
              `
            : html`
                <${TextField}
                  label="Exposure"
                  unit="ms"
                  placeholder=${snap?.microscope.exposure_ms ?? "as set"}
                  ...${bindField("exposure")}
                />
                <${TextField} label="Lamp warm-up" unit="ms" placeholder="100" ...${bindField("settle")} />
              `
        }
        <${TextField}
          label="Pixel size"
          unit="µm"
          placeholder=${snap?.microscope.pixel_size_um}
          ...${bindField("pixel")}
        />
        <${TextField} label="Cell diameter" unit="µm" placeholder="estimated" ...${bindField("diameter")} />
      </div>
      ${
        !microscopes.some(({ virtual }) => !virtual) &&
        html`
          <small>
            To add your own rig, put its Micro-Manager .cfg file in the data folder, under microscopes.
          </small>
        `
      }
      ${
        !isReplay &&
        html`
          <div class="surface snap">
            ${
              snap
                ? html`
                    <${SnapImage}
                      snap=${snap}
                      showDetections=${showDetections}
                      pixel_size_um=${Number(form.values.pixel?.replace(",", ".")) || snap.microscope.pixel_size_um}
                    />
                  `
                : html`
                    <${EmptyState}
                      icon="camera"
                      loading=${busy}
                      title=${busy ? "Opening the microscope" : "Take a snap to see your cells"}
                    >
                      The light is on only for the picture.
                    <//>
                  `
            }
          </div>
          <div class="row">
            <${Button} primary icon="camera" busy=${busy} onClick=${() => runAction(takeSnap)}>Snap<//>
            <${Checkbox} label="Show detections" value=${showDetections} onChange=${setShowDetections} />
          </div>
          <${ErrorNotice} error=${error} />
          ${
            snap?.saturated_share > 0.01 &&
            html`
              <${Notice} tone="warning" icon="triangle-alert">
                ${formatPercent(snap.saturated_share)} of the picture is saturated. Shorten the exposure.
              <//>
            `
          }
          ${
            snap &&
            html`
              <${StageControls} form=${form} session=${session} />
            `
          }
        `
      }
    <//>
  `;
}

function SnapImage({
  snap: { image, cells_px, cell_diameter_px, microscope },
  showDetections,
  pixel_size_um,
}) {
  const [height, width] = microscope.shape_px;
  const diameterText =
    cell_diameter_px &&
    (pixel_size_um
      ? `${formatNumber(cell_diameter_px * pixel_size_um, 2)} µm`
      : `${Math.round(cell_diameter_px)} px`);
  const scale_bar_um = Number(((width * pixel_size_um) / 6).toPrecision(1));
  const [right, bottom, unit] = [0.97 * width, height - 0.03 * width, width / 100];
  return html`
    <svg viewBox="0 0 ${width} ${height}" role="img" aria-label="The last snap">
      <image href=${image} width=${width} height=${height} />
      ${
        showDetections &&
        cells_px.map(
          ([x, y, diameter]) => html`
            <circle cx=${x + 0.5} cy=${y + 0.5} r=${diameter / 2} />
          `,
        )
      }
      ${
        scale_bar_um > 0 &&
        html`
          <rect
            x=${right - scale_bar_um / pixel_size_um}
            y=${bottom}
            width=${scale_bar_um / pixel_size_um}
            height=${0.6 * unit}
          />
          <text x=${right} y=${bottom - unit} font-size=${2.4 * unit}>${scale_bar_um} µm</text>
        `
      }
    </svg>
    <div class="hud top-right">
      ${formatCount(cells_px.length, "cell")}${diameterText && `, about ${diameterText} across`}
    </div>
  `;
}

function StageControls({ form: { values, bindField }, session: { snap, busy, runAction, moveRelative } }) {
  const { has_xy, has_z, place: stagePosition } = snap.microscope;
  const renderAxisControl = (axis, stepKey) => {
    const axisLetter = axis[0].toUpperCase();
    const renderJogButton = (icon, sign, verb) => html`
      <${Button}
        icon=${icon}
        label="${verb} ${axisLetter}"
        disabled=${busy}
        onClick=${() => runAction(() => moveRelative(axis, parseNumber(values[stepKey], "Step", sign) ?? 0))}
      />
    `;
    return html`
      <div class="field">
        <span>${axisLetter === "Z" ? "Focus (Z)" : axisLetter}</span>
        <div class="jog">
          ${renderJogButton("minus", -1, "Lower")}
          <output>${formatNumber(stagePosition[axis], 7)} µm</output>
          ${renderJogButton("plus", 1, "Raise")}
        </div>
      </div>
    `;
  };
  return html`
    <div class="fields jogs">
      ${
        has_xy &&
        html`
          ${renderAxisControl("x_um", "step")}${renderAxisControl("y_um", "step")}
          <${TextField} label="Stage step" unit="µm" ...${bindField("step")} />
        `
      }
      ${
        has_z &&
        html`
          ${renderAxisControl("z_um", "zStep")}
          <${TextField} label="Focus step" unit="µm" ...${bindField("zStep")} />
        `
      }
    </div>
  `;
}
