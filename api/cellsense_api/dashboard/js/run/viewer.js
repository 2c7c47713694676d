// Viewer: the image with its track overlay, the display options and the playback controls.

import { MOTION_TYPE_COLOURS, SPEED_COLOUR_SCALE, UNLABELLED_COLOUR } from "../colours.js";
import { Checkbox, SegmentedControl, Select } from "../components/forms.js";
import { Button, EmptyState, html, SimulatedPill, Swatch } from "../components/ui.js";
import { formatCount, formatElapsed, formatNumber } from "../format.js";
import {
  useAsyncData,
  useEffect,
  useForm,
  useLayoutEffect,
  useRef,
  useResource,
  useState,
} from "../hooks.js";
import { loadFrameData } from "./frame-loader.js";
import { ImageViewport } from "./image-viewport.js";
import { computeSpeedScaleMax, drawOverlay, findTrackAt, getCellColours } from "./overlay-renderer.js";
import { PlaybackControls, useKeyboardShortcuts } from "./playback-controls.js";
import { isRunActive } from "./run-state.js";

const COLOUR_MODES = [
  ["prediction", "Prediction"],
  ["kind", "Motion"],
  ["speed", "Speed"],
];
const TAIL_LENGTHS = [
  [-1, "No tracks"],
  [0, "Cells only"],
  [15, "Last 15 frames"],
  [60, "Last 60 frames"],
  [1e6, "Whole tracks"],
];

export function Viewer({ runState, position, frame, onFrameChange, trackId, onSelect, onLoaded }) {
  const { run, getColour } = runState;
  const [containerRef, viewportRef, pickHandlerRef, speedScaleMax] = [
    useRef(),
    useRef(),
    useRef(),
    useRef(null),
  ];
  const { values: displayOptions, bindField } = useForm({
    mode: run.model ? "prediction" : "speed",
    tail: 60,
    clusters: true,
  });
  const [zoom, setZoom] = useState(null);

  const hasFrames = (position.stored_frame ?? position.analysed_frame) != null;
  const geometry = useResource(
    hasFrames ? runState.buildPath("/geometry", { position: position.name }) : null,
  );
  const [firstFrame, lastFrame] = [geometry.data?.first_frame ?? 0, position.last_frame ?? 0];
  // The latest analysed frame; the latest stored frame if analysis has stopped.
  const latestFrame =
    (run.analysing && !run.problem ? position.analysed_frame : null) ?? position.stored_frame ?? lastFrame;
  const requestedFrame = Math.min(Math.max(frame ?? latestFrame, firstFrame), lastFrame);

  const options = {
    tail: Math.max(displayOptions.tail, 0),
    kinds: displayOptions.mode === "kind",
    prefetchNext: frame != null,
  };
  const version = [
    requestedFrame,
    options.tail,
    options.kinds,
    run.snapshot_revision,
    run.marks,
    position.analysed_frame >= requestedFrame,
  ];
  const { data: frameData, error } = useAsyncData(geometry.data && position.name, String(version), () =>
    loadFrameData(runState, position, geometry.data, requestedFrame, {
      ...options,
      screenPx: containerRef.current.clientWidth * devicePixelRatio,
    }),
  );
  const cells = frameData?.overlay.cells;
  // The scale is constant across frames and wells, so that colours are comparable.
  if (displayOptions.mode !== "speed") speedScaleMax.current = null;
  else if (cells) speedScaleMax.current ??= computeSpeedScaleMax(cells);

  pickHandlerRef.current = (...point) => cells && onSelect(findTrackAt(cells, ...point));
  useLayoutEffect(() => {
    viewportRef.current = new ImageViewport(containerRef.current, {
      onPick: (...point) => pickHandlerRef.current(...point),
      onZoom: setZoom,
    });
    return () => viewportRef.current.destroy();
  }, []);
  useLayoutEffect(() => {
    if (!frameData) return;
    const colours = getCellColours(cells, displayOptions.mode, {
      getColour,
      speedScaleMax: speedScaleMax.current,
    });
    const drawOptions = {
      overlay: frameData.overlay,
      colours,
      getColour,
      fillClusters: displayOptions.mode === "prediction",
      showTracks: displayOptions.tail >= 0,
      showClusters: displayOptions.clusters,
      trackId,
    };
    viewportRef.current.showFrame({
      ...frameData,
      drawOverlay: (context, view) => drawOverlay(context, view, drawOptions),
    });
  }, [frameData, displayOptions, trackId]);

  const hasLoaded = Boolean(frameData || error || geometry.error || !hasFrames);
  useEffect(() => void (hasLoaded && onLoaded()), [hasLoaded]);

  function selectNextCell(step) {
    const trackIds = cells?.track_id ?? [];
    if (trackIds.length) onSelect(trackIds.at((trackIds.indexOf(trackId) + step) % trackIds.length));
  }
  useKeyboardShortcuts({
    n: () => selectNextCell(1),
    N: () => selectNextCell(-1),
    Escape: () => onSelect(null),
  });

  const displayedOverlay = frameData?.overlay;
  return html`
    <section
      class="viewer card"
      aria-label="Viewer"
      data-frame=${displayedOverlay?.frame}
      data-position=${displayedOverlay?.position}
    >
      <div class="toolbar">
        <${SegmentedControl} label="Colour tracks by" options=${COLOUR_MODES} ...${bindField("mode")} />
        <${Select} compact label="Length of tracks" options=${TAIL_LENGTHS} ...${bindField("tail")} />
        <${Checkbox} label="Clusters" ...${bindField("clusters")} />
        <span class="spacer" />
        <div class="row tight">
          <${Button}
            quiet
            icon="zoom-out"
            label="Zoom out"
            onClick=${() => viewportRef.current.zoomBy(1 / 1.6)}
          />
          <${Button} quiet icon="zoom-in" label="Zoom in" onClick=${() => viewportRef.current.zoomBy(1.6)} />
          <${Button}
            quiet
            icon="maximize"
            label="Show the whole field"
            onClick=${() => viewportRef.current.fitToView()}
          />
        </div>
      </div>
      <div class="surface ${frameData ? "" : "blank"}">
        <div class="layers" ref=${containerRef}>
          <canvas />
          <div />
          <canvas />
        </div>
        ${
          displayedOverlay
            ? html`
                <div class="hud top-left">
                  <b>${position.name}</b>
                  ${position.condition}
                  <${SimulatedPill} visible=${run.simulated} />
                </div>
                <div class="hud top-right">${describeFrameStatus(frameData, position)}</div>
                <${OverlayLegend}
                  mode=${displayOptions.mode}
                  runState=${runState}
                  speedScaleMax=${speedScaleMax.current}
                />
                ${
                  zoom &&
                  html`
                    <${ScaleBar} pixelsPerUm=${zoom / run.pixel_size_um} />
                  `
                }
              `
            : html`
                <${ViewerPlaceholder} run=${run} hasFrames=${hasFrames} error=${error ?? geometry.error} />
              `
        }
      </div>
      <${PlaybackControls}
        run=${run}
        firstFrame=${firstFrame}
        lastFrame=${lastFrame}
        requestedFrame=${requestedFrame}
        displayedFrame=${displayedOverlay?.frame}
        following=${frame == null}
        onFrameChange=${onFrameChange}
      >
        <b>${displayedOverlay?.time_s == null ? "–:––:––" : formatElapsed(displayedOverlay.time_s)}</b>
        <small>frame ${displayedOverlay?.frame ?? "–"}</small>
      <//>
    </section>
  `;
}

function describeFrameStatus({ overlay: { status, cells }, image, geometry }, position) {
  if (status === "waiting") return image ? "Not analysed yet" : "No image in this slot";
  if (status !== "tracked") return image ? "No cells found" : `Gap: ${status}`;
  if (position.withheld) return "Count withheld";
  const caveat = position.excluded
    ? "well excluded"
    : !geometry.levels.length
      ? "from a table, with no images"
      : !image && "image unreadable";
  return [formatCount(cells.track_id.length, "cell"), caveat].filter(Boolean).join(" · ");
}

function ViewerPlaceholder({ run, hasFrames, error }) {
  if (error?.status)
    return html`
      <${EmptyState} icon="circle-alert" title="No picture">${error.message}<//>
    `;
  if (hasFrames)
    return html`
      <${EmptyState} loading />
    `;
  return isRunActive(run) || run.analysing
    ? html`
        <${EmptyState} loading title="Waiting for the first frame" />
      `
    : html`
        <${EmptyState} icon="image" title="This position has no frames" />
      `;
}

function OverlayLegend({ mode, runState, speedScaleMax }) {
  if (mode === "speed") {
    const background = `linear-gradient(90deg, ${SPEED_COLOUR_SCALE})`;
    return (
      speedScaleMax &&
      html`
        <div class="hud bottom-left legend">
          <span>
            0
            <i class="ramp" style=${{ background }} />
            ≥ ${formatNumber(speedScaleMax)} µm/min
          </span>
        </div>
      `
    );
  }
  const entries =
    mode === "kind"
      ? Object.entries(MOTION_TYPE_COLOURS)
      : (runState.run.model?.classes ?? []).map((name) => [name, runState.getColour(name)]);
  return html`
    <div class="hud bottom-left legend">
      ${[...entries, [mode === "kind" ? "too short" : "no label", UNLABELLED_COLOUR]].map(
        ([name, colour]) => html`
          <span>
            <${Swatch} colour=${colour} />
            ${name}
          </span>
        `,
      )}
    </div>
  `;
}

function ScaleBar({ pixelsPerUm }) {
  const decade = 10 ** Math.floor(Math.log10(130 / pixelsPerUm));
  const length_um = decade * [5, 2, 1].find((step) => step * decade * pixelsPerUm <= 130);
  return html`
    <div class="hud bottom-right scale">
      ${formatNumber(length_um)} µm
      <i style=${{ width: `${length_um * pixelsPerUm}px` }} />
    </div>
  `;
}
