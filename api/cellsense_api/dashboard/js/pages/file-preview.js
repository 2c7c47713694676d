// How the selected files will be read.

import { sendJson } from "../api.js";
import { ErrorNotice, html, Spinner } from "../components/ui.js";
import { formatCount, formatNumber } from "../format.js";
import { useAsyncData, useThrottled } from "../hooks.js";

const MAX_PREVIEWS = 6;
const SELECTION_THROTTLE_MS = 800;

/** `selection` has the request's `channel`, `z` and `time_axis`. */
export function FilePreviews({ files, selection }) {
  const selectionJson = useThrottled(JSON.stringify(selection), SELECTION_THROTTLE_MS);
  return html`
    <ul class="list">
      ${files.slice(0, MAX_PREVIEWS).map(
        (file) => html`
          <${FilePreview} key=${file} file=${file} selectionJson=${selectionJson} />
        `,
      )}
      ${
        files.length > MAX_PREVIEWS &&
        html`
          <li class="muted">and ${files.length - MAX_PREVIEWS} more</li>
        `
      }
    </ul>
  `;
}

function FilePreview({ file, selectionJson }) {
  const { data, error } = useAsyncData(selectionJson, 0, () =>
    sendJson("POST", "/file-previews", { file, ...JSON.parse(selectionJson) }),
  );
  return html`
    <li class="file-preview">
      ${
        data?.thumbnail &&
        html`
          <img alt="The first frame of ${file}" src=${data.thumbnail} />
        `
      }
      <div class="spacer">
        <b>${file}</b>
        ${
          data
            ? describePreview(data).map(
                (line) => html`
                  <small>${line}</small>
                `,
              )
            : !error &&
              html`
                <${Spinner} />
              `
        }
        <${ErrorNotice} error=${error} />
      </div>
    </li>
  `;
}

function describePreview({ kind, positions, channel_names, z_count, pixel_size_um, interval_s }) {
  const sumField = (key) => positions.reduce((sum, position) => sum + position[key], 0);
  const frameCounts = positions.map(({ frame_count }) => frame_count);
  const [minCount, maxCount] = [Math.min(...frameCounts), Math.max(...frameCounts)];
  const axes = [
    formatCount(positions.length, "position"),
    `${minCount < maxCount ? `${minCount} to ` : ""}${formatCount(maxCount, "time point")}`,
    kind === "video" && formatCount(channel_names.length, "channel"),
    z_count > 1 && formatCount(z_count, "z plane"),
  ];
  return [
    axes.filter(Boolean).join(" × ") +
      (kind === "tracks" ? `, ${formatCount(sumField("track_count"), "track")}` : ""),
    positions.length > 1 &&
      `Positions: ${positions
        .slice(0, 6)
        .map(({ name }) => name)
        .join(", ")}${positions.length > 6 ? ", …" : ""}`,
    channel_names.length > 1 &&
      `Set “Channel” to one of: ${channel_names.map((name, index) => name || index + 1).join(", ")}`,
    sumField("missing_frame_count") > 0 && `${formatCount(sumField("missing_frame_count"), "image")} missing`,
    [
      pixel_size_um ? `${formatNumber(pixel_size_um)} µm a pixel` : "No pixel size stated",
      interval_s ? `every ${formatNumber(interval_s)} s` : "no interval stated",
    ].join(", "),
  ].filter(Boolean);
}
