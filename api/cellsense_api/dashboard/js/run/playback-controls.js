// Playback controls: step, play and seek.

import { Select } from "../components/forms.js";
import { Button, html } from "../components/ui.js";
import { useEffect, useRateLimiter, useRef, useState } from "../hooks.js";
import { isRunActive } from "./run-state.js";

const TEXT_INPUT_SELECTOR = "dialog, select, input:not([type=range], [type=checkbox])";

// Playback rate in frames per second -> frames advanced per step.
const FRAME_STEP_BY_FPS = new Map([
  [5, 1],
  [15, 1],
  [60, 4],
]);

/** Register page-wide keyboard shortcuts, except for keys that the focused control handles. */
export function useKeyboardShortcuts(actions) {
  const latestActions = useRef();
  latestActions.current = actions;
  useEffect(() => {
    function handleKeyDown(event) {
      const ignoredSelector =
        event.key === " " ? `${TEXT_INPUT_SELECTOR}, button, [type=checkbox]` : TEXT_INPUT_SELECTOR;
      const action = latestActions.current[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.closest(ignoredSelector))
        return;
      event.preventDefault();
      action(event);
    }
    addEventListener("keydown", handleKeyDown, true);
    return () => removeEventListener("keydown", handleKeyDown, true);
  }, []);
}

export function PlaybackControls({
  run,
  firstFrame,
  lastFrame,
  requestedFrame,
  displayedFrame,
  following,
  onFrameChange,
  children,
}) {
  const [playing, setPlaying] = useState(false);
  const [fps, setFps] = useState(15);
  const schedule = useRateLimiter();

  // The next frame is requested once the current one is displayed, so a slow PC drops no frame.
  useEffect(() => {
    if (!playing || displayedFrame !== requestedFrame) return;
    if (requestedFrame >= lastFrame) return seekTo(null);
    const step = FRAME_STEP_BY_FPS.get(fps);
    return schedule(() => onFrameChange(requestedFrame + step), (1000 * step) / fps);
  }, [playing, displayedFrame, requestedFrame]);

  function seekTo(frame) {
    setPlaying(false);
    onFrameChange(frame == null ? null : Math.min(Math.max(frame, firstFrame), lastFrame));
  }
  function togglePlayback() {
    if (!playing) onFrameChange(following || requestedFrame >= lastFrame ? firstFrame : requestedFrame);
    setPlaying(!playing);
  }
  const createStepHandler = (step) => (event) => seekTo(requestedFrame + step * (event.shiftKey ? 10 : 1));
  useKeyboardShortcuts({
    ArrowLeft: createStepHandler(-1),
    ArrowRight: createStepHandler(1),
    " ": togglePlayback,
    Home: () => seekTo(firstFrame),
    End: () => seekTo(null),
  });

  const getSliderFraction = (frame) => (frame - firstFrame) / Math.max(lastFrame - firstFrame, 1);
  const dosingFraction =
    run.dosed_at_s == null ? Infinity : getSliderFraction(run.dosed_at_s / run.interval_s);
  return html`
    <div class="playback-controls">
      <div class="row tight">
        <${Button} quiet icon="step-back" label="Previous frame" onClick=${createStepHandler(-1)} />
        <${Button}
          primary
          icon=${playing ? "pause" : "play"}
          label=${playing ? "Stop playing" : "Play"}
          onClick=${togglePlayback}
        />
        <${Button} quiet icon="step-forward" label="Next frame" onClick=${createStepHandler(1)} />
      </div>
      <div class="clock">${children}</div>
      <div
        class="slider"
        style=${{ "--fraction": getSliderFraction(requestedFrame), "--dosing-fraction": dosingFraction }}
      >
        <input
          type="range"
          aria-label="Frame"
          min=${firstFrame}
          max=${lastFrame}
          value=${requestedFrame}
          onInput=${(event) => seekTo(event.target.valueAsNumber)}
        />
        ${
          dosingFraction <= 1 &&
          html`
            <i title="Dosing" />
          `
        }
      </div>
      <${Select}
        compact
        label="Frames a second"
        options=${[...FRAME_STEP_BY_FPS.keys()].map((rate) => [rate, `${rate} fps`])}
        value=${fps}
        onChange=${setFps}
      />
      ${
        isRunActive(run) &&
        html`
          <button
            type="button"
            class="button follow-latest"
            aria-pressed=${following}
            onClick=${() => seekTo(null)}
          >
            Live
          </button>
        `
      }
    </div>
  `;
}
