// Run header: progress and run commands.

import { Checkbox, Dialog, TextField } from "../components/forms.js";
import { Button, html, Notice, RunStatePill, SimulatedPill, Spinner } from "../components/ui.js";
import {
  formatClockTime,
  formatCount,
  formatDuration,
  formatElapsed,
  formatMissingImages,
  formatNumber,
  parseNumber,
} from "../format.js";
import { useAction, useState, useTick } from "../hooks.js";
import { isRunActive } from "./run-state.js";

export function RunHeader({ runState, children }) {
  const { run, sendChange } = runState;
  const [dialogName, setDialogName] = useState(null);
  const { runAction, busy, error } = useAction();
  const ActiveDialog = DIALOGS[dialogName];
  const isControllable = run.origin === "microscope";
  const isResumable = isControllable
    ? !["starting", "running", "completed"].includes(run.state)
    : run.state === "interrupted";
  const createCommandHandler = (command) => () => runAction(() => sendChange("POST", `/${command}`));
  return html`
    <header class="run-header">
      <div class="run-title">
        <h1 title=${run.id}>${run.id}</h1>
        <${RunStatePill} run=${run} />
        <${SimulatedPill} visible=${run.simulated} />
      </div>
      ${children}
      <${RunProgress} run=${run} />
      <div class="row commands">
        <${Button} icon="pipette" onClick=${() => setDialogName("dosing")}>${describeDosing(run)}<//>
        ${
          isControllable &&
          run.source !== "replay" &&
          html`
            <${Button} icon="clock-plus" onClick=${() => setDialogName("extend")}>Extend<//>
          `
        }
        ${
          isControllable &&
          run.state === "running" &&
          html`
            <${Button} icon="pause" busy=${busy} onClick=${createCommandHandler("pause")}>Pause<//>
          `
        }
        ${
          isResumable &&
          html`
            <${Button}
              primary
              icon="play"
              busy=${busy}
              onClick=${(event) => (hasPlannedEndPassed(run) ? setDialogName("extend") : createCommandHandler("resume")(event))}
            >
              Resume
            <//>
          `
        }
        ${
          isControllable &&
          (isRunActive(run) || run.state === "interrupted") &&
          html`
            <${Button} danger icon="square" onClick=${() => setDialogName("stop")}>Stop<//>
          `
        }
      </div>
    </header>
    ${
      error &&
      html`
        <${Notice} banner tone="error" icon="circle-alert">${error.message}<//>
      `
    }
    ${
      ActiveDialog &&
      html`
        <${ActiveDialog} run=${run} sendChange=${sendChange} onClose=${() => setDialogName(null)} />
      `
    }
  `;
}

const hasPlannedEndPassed = (run) =>
  ["stopped", "failed"].includes(run.state) &&
  run.ends != null &&
  Date.now() > Date.parse(run.ends) + 500 * run.interval_s;

function describeDosing({ dosed_at_s, dosing_confirmed, time_s, interval_s }) {
  if (dosed_at_s == null) return "Mark dosing";
  const hasHappened = dosing_confirmed && dosed_at_s <= time_s + interval_s;
  return `${hasHappened ? "Dosed at" : "Dosing planned at"} ${formatDuration(dosed_at_s)}`;
}

function RunProgress({ run }) {
  useTick(1000);
  const plannedFrameCount = Math.max(run.frames_planned, run.frames_taken, 1);
  const gaps = Object.entries(run.images).filter(([status]) => status !== "stored");
  const getBarStyle = (frameCount) => ({ width: `${(100 * frameCount) / plannedFrameCount}%` });
  return html`
    <div class="progress">
      <div class="row">
        <span>
          <b>${run.frames_taken}</b>
          ${` of ${formatCount(plannedFrameCount, "time point")}`}
        </span>
        ${
          run.images_missing > 0 &&
          html`
            <span
              class="gaps"
              title=${gaps.map(([status, imageCount]) => `${imageCount} ${status}`).join(", ")}
            >
              ${formatMissingImages(run)}
            </span>
          `
        }
        <span class="spacer" />
        ${
          isRunActive(run) &&
          run.ends &&
          html`
            <span>ends ${formatClockTime(run.ends)} ·</span>
          `
        }
        <span role="timer">${renderStatusText(run)}</span>
      </div>
      <div
        class="progress-bar"
        role="progressbar"
        aria-label="Frames"
        aria-valuenow=${run.frames_taken}
        aria-valuemax=${plannedFrameCount}
        title="${run.frames_taken} taken, ${run.frames_analysed} analysed"
      >
        <i style=${getBarStyle(run.frames_taken)} />
        <i class="analysed" style=${getBarStyle(run.frames_analysed)} />
      </div>
    </div>
  `;
}

function renderStatusText(run) {
  const backlogFrameCount = run.frames_taken - run.frames_analysed;
  const backlogText = backlogFrameCount > 5 ? `analysis ${backlogFrameCount} behind` : null;
  if (run.state === "running" && run.next_slot) {
    const remaining_s = Math.ceil((new Date(run.next_slot) - Date.now()) / 1000);
    return [
      remaining_s > 0 ? `next in ${formatElapsed(remaining_s).replace(/^0:0?/, "")}` : "imaging now",
      backlogText,
    ]
      .filter(Boolean)
      .join(" · ");
  }
  if (isRunActive(run) || !run.analysing) return backlogText ?? formatDuration(run.time_s);
  return html`
    <${Spinner} />
    ${` ${backlogText ?? "updating results"}`}
  `;
}

function StopDialog({ sendChange, onClose }) {
  return html`
    <${Dialog}
      title="Stop recording?"
      confirmLabel="Stop recording"
      danger
      onClose=${onClose}
      onConfirm=${() => sendChange("POST", "/stop")}
    >
      <p>Every frame so far is kept, and you can resume. The time in between will be a gap.</p>
    <//>
  `;
}

function ExtendDialog({ run, sendChange, onClose }) {
  const resume = hasPlannedEndPassed(run);
  const [hours, setHours] = useState("1");
  const restartHint =
    run.state === "completed" || resume
      ? "Recording starts again at once."
      : isRunActive(run)
        ? ""
        : "The run stays as it is until you resume it.";
  function handleConfirm() {
    const frames = Math.ceil(parseNumber(hours, "Time to add", 3600) / run.interval_s);
    if (!(frames > 0)) throw new Error("Time to add: Give a time above 0.");
    return sendChange("POST", "/extend", { frames, resume });
  }
  return html`
    <${Dialog}
      title="Extend the run"
      confirmLabel=${resume ? "Extend and resume" : "Extend"}
      onClose=${onClose}
      onConfirm=${handleConfirm}
    >
      ${
        resume &&
        html`
          <p>The planned end, ${formatClockTime(run.ends)}, has passed. Add time to take more images.</p>
        `
      }
      <${TextField}
        label="Time to add"
        unit="h"
        value=${hours}
        onChange=${setHours}
        hint="A frame every ${formatDuration(run.interval_s)}, as before. ${restartHint}"
      />
    <//>
  `;
}

function DosingDialog({ run, sendChange, onClose }) {
  const isRecording = run.origin === "microscope" && ["running", "paused"].includes(run.state);
  const [useCurrentTime, setUseCurrentTime] = useState(isRecording && run.dosed_at_s == null);
  const [minutes, setMinutes] = useState(run.dosed_at_s == null ? "" : formatNumber(run.dosed_at_s / 60, 5));
  const handleConfirm = () =>
    sendChange("PUT", "/dosing", {
      time_s: useCurrentTime ? "now" : parseNumber(minutes, "Time after the first frame", 60),
    });
  return html`
    <${Dialog}
      title="When was the treatment added?"
      confirmLabel="Save"
      onClose=${onClose}
      onConfirm=${handleConfirm}
    >
      <p>Responses and predictions count from then, and what came before is each well's baseline.</p>
      ${
        isRecording &&
        html`
          <${Checkbox} label="Just now" value=${useCurrentTime} onChange=${setUseCurrentTime} />
        `
      }
      <${TextField}
        label="Time after the first frame"
        unit="min"
        value=${minutes}
        onChange=${setMinutes}
        disabled=${useCurrentTime}
        hint="Leave it empty if the cells were treated before the run began."
      />
    <//>
  `;
}

const DIALOGS = { stop: StopDialog, extend: ExtendDialog, dosing: DosingDialog };
