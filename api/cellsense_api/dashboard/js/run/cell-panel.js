// Panel for the selected track: film strip, probabilities, sub-tracks and lineage.

import { appendQuery, buildApiUrl, getJson } from "../api.js";
import { MOTION_TYPE_COLOURS, UNLABELLED_COLOUR } from "../colours.js";
import {
  Button,
  Card,
  DescriptionList,
  EmptyState,
  ErrorNotice,
  html,
  Notice,
  Swatch,
} from "../components/ui.js";
import { formatDuration, formatElapsed, formatNumber, formatPercent } from "../format.js";
import { useAction, useAsyncData, useEffect, useThrottled } from "../hooks.js";
import { ProbabilityBars } from "./prediction-panel.js";

const FILM_STRIP_CROP_COUNT = 8;
const CROP_SIZE_DIAMETERS = 3.5;

export function CellPanel({ runState, position, frame, trackId, onSelect, onFrameChange }) {
  const { run } = runState;
  const query = { position: position.name };
  const version = `${useThrottled(run.snapshot_revision, 3000)} ${run.marks} ${frame}`;
  // The frame is part of the version, not of the key, so that the panel is not emptied at each step.
  const { data: track, error } = useAsyncData(
    runState.buildPath(`/tracks/${trackId}`, query),
    version,
    async (apiPath) => ({
      ...(await getJson(frame == null ? apiPath : `${apiPath}&frame=${frame}`)),
      predictionFrame: frame,
    }),
  );
  // In the single-column layout, the panel is below the viewer.
  useEffect(() => {
    if (track && matchMedia("(max-width: 1120px)").matches)
      document.querySelector(".card.cell").scrollIntoView({ block: "nearest" });
  }, [track?.track_id]);
  const exclusionAction = useAction();
  const toggleExclusion = () =>
    exclusionAction.runAction(() =>
      runState.sendChange("PUT", appendQuery(`/tracks/${trackId}/exclusion`, query), {
        excluded: !track.excluded,
      }),
    );
  return html`
    <${Card}
      title="Cell ${trackId}"
      class="cell"
      aside=${html`
        <${Button} quiet icon="x" label="Close" onClick=${() => onSelect(null)} />
      `}
    >
      <${ErrorNotice} error=${error} />
      ${
        !track
          ? !error &&
            html`
              <${EmptyState} loading />
            `
          : html`
              ${
                run.origin !== "tracks" &&
                html`
                  <${FilmStrip} runState=${runState} track=${track} onFrameChange=${onFrameChange} />
                `
              }
              ${
                run.model &&
                html`
                  <h3>
                    ${track.predictionFrame == null ? "Latest prediction" : `Prediction as of frame ${track.predictionFrame}`}
                  </h3>
                `
              }
              ${
                track.prediction
                  ? html`
                      <${ProbabilityBars}
                        prediction=${track.prediction}
                        getColour=${runState.getColour}
                        isTrack
                      />
                    `
                  : html`
                      <${Notice}>${track.reason}<//>
                    `
              }
              <${DescriptionList}
                items=${[
                  ["Speed", `${formatNumber(track.speed_um_min, 2)} µm/min`],
                  ["Raw speed", `${formatNumber(track.raw_speed_um_min, 2)} µm/min`],
                  ["Motion", track.motion_kind ?? "too short"],
                  ["Followed for", formatDuration(track.duration_s)],
                  ["Straightness", formatNumber(track.straightness, 2)],
                  ["Cluster", track.cluster_id ?? "none"],
                  ["Track quality", formatPercent(track.quality)],
                ]}
              />
              <${SubTracks} track=${track} onFrameChange=${onFrameChange} />
              <${Lineage} track=${track} onSelect=${onSelect} onFrameChange=${onFrameChange} />
              <${ErrorNotice} error=${exclusionAction.error} />
              ${
                !position.excluded &&
                html`
                  <${Button}
                    icon=${track.excluded ? "undo-2" : "ban"}
                    busy=${exclusionAction.busy}
                    onClick=${toggleExclusion}
                  >
                    ${track.excluded ? "Restore this track" : "Exclude this track"}
                  <//>
                `
              }
            `
      }
    <//>
  `;
}

function FilmStrip({ runState, track: { points, position, cell_diameter_um }, onFrameChange }) {
  const side_um = CROP_SIZE_DIAMETERS * cell_diameter_um;
  const side_px = Math.min(Math.max(Math.round(side_um / runState.run.pixel_size_um), 16), 2048);
  const pointIndices = new Set(
    Array.from({ length: FILM_STRIP_CROP_COUNT }, (_, cropIndex) =>
      Math.round((cropIndex * (points.frame.length - 1)) / (FILM_STRIP_CROP_COUNT - 1)),
    ),
  );
  const buildCropUrl = (index) =>
    buildApiUrl(
      runState.buildPath(`/frames/${points.frame[index]}/crop`, {
        position,
        side_px,
        x_px: points.x_px[index],
        y_px: points.y_px[index],
        v: runState.run.created,
      }),
    );
  return html`
    <figure>
      <div class="film-strip">
        ${[...pointIndices].map(
          (index) => html`
            <button type="button" onClick=${() => onFrameChange(points.frame[index])}>
              <img alt="The cell in frame ${points.frame[index]}" src=${buildCropUrl(index)} />
              <span>${formatElapsed(points.time_s[index]).replace(/:00$/, "")}</span>
            </button>
          `,
        )}
      </div>
      <figcaption>
        <small>Each picture is ${formatNumber(side_px * runState.run.pixel_size_um, 2)} µm wide.</small>
      </figcaption>
    </figure>
  `;
}

function SubTracks({ track, onFrameChange }) {
  const frameCount = track.last_frame - track.first_frame + 1;
  const motionTypes = new Set(track.sub_tracks.map((subTrack) => subTrack.motion_kind));
  return html`
    <div class="stack compact">
      <h3>Sub-tracks</h3>
      <div class="sub-tracks">
        ${track.sub_tracks.map(({ first_frame, last_frame, motion_kind, speed_um_min }) => {
          const motionText = `${motion_kind ?? "too short"}, ${formatNumber(speed_um_min, 2)} µm/min`;
          const label = `Frames ${first_frame} to ${last_frame}: ${motionText}`;
          const [left, width] = [first_frame - track.first_frame, last_frame - first_frame + 1].map(
            (frames) => `${(100 * frames) / frameCount}%`,
          );
          return html`
            <button
              type="button"
              title=${label}
              aria-label=${label}
              onClick=${() => onFrameChange(first_frame)}
              style=${{ left, width, background: MOTION_TYPE_COLOURS[motion_kind] ?? UNLABELLED_COLOUR }}
            />
          `;
        })}
      </div>
      <div class="legend">
        ${[...motionTypes].map(
          (motionType) => html`
            <span>
              <${Swatch} colour=${MOTION_TYPE_COLOURS[motionType] ?? UNLABELLED_COLOUR} />
              ${motionType ?? "too short"}
            </span>
          `,
        )}
        ${!motionTypes.size && (track.excluded ? "An excluded track is not cut into pieces." : "The track is too short to be cut into pieces.")}
      </div>
    </div>
  `;
}

function Lineage({ track, onSelect, onFrameChange }) {
  const renderRelativeButton = (id, frame) => html`
    <${Button} onClick=${() => (onSelect(id), onFrameChange(frame))}>Cell ${id}<//>
  `;
  const hasNoRelatives = track.parent_id == null && !track.daughter_ids.length;
  return html`
    <div class="stack compact">
      <h3>Lineage</h3>
      ${
        hasNoRelatives &&
        html`
          <small>No division was seen.</small>
        `
      }
      ${
        track.parent_id != null &&
        html`
          <div class="row">
            <small>Born of</small>
            ${renderRelativeButton(track.parent_id, track.first_frame - 1)}
          </div>
        `
      }
      ${
        track.daughter_ids.length > 0 &&
        html`
          <div class="row">
            <small>Divided into</small>
            ${track.daughter_ids.map((id) => renderRelativeButton(id, track.last_frame + 1))}
          </div>
        `
      }
    </div>
  `;
}
