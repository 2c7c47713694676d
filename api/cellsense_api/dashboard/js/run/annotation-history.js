// The excluded tracks of a run, and the record of its annotations.

import { appendQuery } from "../api.js";
import { Button, Card, ErrorNotice, html } from "../components/ui.js";
import { formatDateTime, formatDuration, formatNames, formatTreatment } from "../format.js";
import { useAction, useResourceList } from "../hooks.js";

export function AnnotationHistory({ runState }) {
  const tracks = useResourceList(runState.buildPath("/excluded-tracks"), runState.run.marks).data ?? [];
  const entries = useResourceList(runState.buildPath("/history"), runState.run.marks).data ?? [];
  const { runAction, error } = useAction();
  const restoreTrack = ({ position, track_id }) =>
    runAction(async () => {
      await runState.sendChange("PUT", appendQuery(`/tracks/${track_id}/exclusion`, { position }), {
        excluded: false,
      });
      document.getElementById("annotation-history")?.focus(); // the button is about to be removed
    });
  return html`
    ${
      tracks.length > 0 &&
      html`
        <${Card} title="Excluded tracks">
          <ul class="list">
            ${tracks.map(
              (track) => html`
                <li class="row">
                  <span class="spacer">Cell ${track.track_id} in ${track.position}</span>
                  <${Button} icon="undo-2" onClick=${() => restoreTrack(track)}>Restore<//>
                </li>
              `,
            )}
          </ul>
          <${ErrorNotice} error=${error} />
        <//>
      `
    }
    <${Card} title="Record of changes" id="annotation-history" tabindex="-1">
      ${
        entries.length
          ? html`
              <ul class="list">
                ${entries.toReversed().map(
                  (entry) => html`
                    <li>
                      ${describeEntry(entry).map(
                        (line) => html`
                          <p>${line}</p>
                        `,
                      )}
                      <small>${formatDateTime(entry.annotation.made)}</small>
                    </li>
                  `,
                )}
              </ul>
            `
          : html`
              <p class="muted">
                Labels, exclusions and the dosing time are recorded here. Results follow each change.
              </p>
            `
      }
    <//>
  `;
}

/** Return one line for each distinct change in a history entry. */
function describeEntry({ annotation, previous_dosed_at_s, previous_positions }) {
  const verb = annotation.excluded ? "Excluded" : "Restored";
  if (annotation.kind === "well") return [`${verb} ${formatNames(annotation.positions, "position")}`];
  if (annotation.kind === "track") return [`${verb} a track in ${annotation.position}`];
  if (annotation.kind === "dosing") {
    const formatTime = (time_s) => (time_s == null ? "none" : formatDuration(time_s));
    return [`Dosing time: ${formatTime(previous_dosed_at_s)} → ${formatTime(annotation.time_s)}`];
  }
  const changes = Map.groupBy(annotation.positions, (position, index) => {
    const previous = previous_positions[index];
    const formatLabels = (labels) =>
      formatTreatment(labels) +
      (previous.well === position.well ? "" : labels.well ? " in a named well" : " in no well");
    return `${formatLabels(previous)} → ${formatLabels(position)}`;
  });
  return [...changes].map(
    ([change, positions]) =>
      `${formatNames(
        positions.map(({ name }) => name),
        "position",
      )}: ${change}`,
  );
}
