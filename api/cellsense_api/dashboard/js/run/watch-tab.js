// Watch tab: the viewer and its side panels.

import { html } from "../components/ui.js";
import { useAsyncData, useEffect, useMemo, useState, useThrottled } from "../hooks.js";
import { Viewer } from "./viewer.js";

const CURSOR_THROTTLE_MS = 400;

export function WatchTab({ runState, position }) {
  const [frame, setFrame] = useState(history.state?.frame ?? null); // null follows the latest frame
  const [selection, setSelection] = useState(null);
  // Track IDs are unique only within one position of one analysis.
  const trackScope = `${runState.run.analysis} ${position.name}`;
  const trackId = selection?.trackScope === trackScope ? selection.trackId : null;
  const selectTrack = (trackId) => setSelection({ trackScope, trackId });
  useEffect(() => setSelection(null), [trackScope]);

  const seek = (time_s) => setFrame(Math.max(0, Math.round(time_s / runState.run.interval_s)));
  const cursorFrame = useThrottled(frame, CURSOR_THROTTLE_MS);
  // Back and reload restore the frame. Browsers limit the rate of `replaceState`, hence the throttled value.
  useEffect(() => history.replaceState({ frame: cursorFrame }, ""), [cursorFrame, position.name]);
  // The panels are imported after the first image is displayed, and are memoized across frames.
  const [hasViewerLoaded, setViewerLoaded] = useState(false);
  const renderSidePanels = useAsyncData(hasViewerLoaded || null, 0, () => import("./side-panels.js")).data
    ?.renderSidePanels;
  const [leftPanels, rightPanels] = useMemo(() => {
    const cursor = { time_s: cursorFrame == null ? null : cursorFrame * runState.run.interval_s, seek };
    return (
      renderSidePanels?.({
        runState,
        position,
        cursor,
        frame: cursorFrame,
        trackId,
        onSelect: selectTrack,
        onFrameChange: setFrame,
      }) ?? []
    );
  }, [runState, position, cursorFrame, trackId, renderSidePanels]);
  return html`
    <div class="watch">
      <aside class="left">${leftPanels}</aside>
      <${Viewer}
        runState=${runState}
        position=${position}
        frame=${frame}
        onFrameChange=${setFrame}
        trackId=${trackId}
        onSelect=${selectTrack}
        onLoaded=${() => setViewerLoaded(true)}
      />
      <aside class="right">${rightPanels}</aside>
    </div>
  `;
}
