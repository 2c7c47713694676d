// New-run page: microscope, wells, timing, check and start.

import { sendJson } from "../api.js";
import { Checkbox, Dialog, FieldErrors, Select, TextField } from "../components/forms.js";
import {
  Button,
  Card,
  DescriptionList,
  EmptyState,
  ErrorNotice,
  html,
  Notice,
  PageHeading,
  SimulatedPill,
  WarningNotices,
} from "../components/ui.js";
import { formatBytes, formatClockTime, formatCount, formatDuration, formatIsoDate } from "../format.js";
import {
  buildRunLink,
  storeValues,
  useAction,
  useEffect,
  useForm,
  useResourceList,
  useState,
} from "../hooks.js";
import { translateMessage } from "../messages.js";
import { DEFAULT_DRAFT, DRAFT_STORAGE_KEY } from "./draft.js";
import { MicroscopeStep, useMicroscopeSession } from "./microscope-step.js";
import { buildPlan } from "./plan-builder.js";
import { WellsStep } from "./wells-step.js";

export function Page() {
  const microscopes = useResourceList("/microscopes").data;
  const form = useForm(DEFAULT_DRAFT, DRAFT_STORAGE_KEY);
  const [checkMessage, setCheckMessage] = useState("");
  const [isResetting, setResetting] = useState(false);
  const findMicroscope = (name) => microscopes?.find((item) => item.name === name);
  const microscope =
    findMicroscope(form.values.microscope) ??
    microscopes?.find((item) => !item.virtual) ??
    findMicroscope("simulator");
  const session = useMicroscopeSession(microscope, form);
  if (!microscope)
    return html`
      <${EmptyState} loading />
    `;
  return html`
    <div class="page wide">
      <${PageHeading}
        title="New run"
        aside=${html`
          <${Button} quiet icon="x" onClick=${() => setResetting(true)}>Clear the draft<//>
        `}
      >
        Look, mark and label, then check the plan and start.
      <//>
      ${
        form.values.previousRun &&
        html`
          <${Notice} tone="warning" icon="repeat">
            This draft has the settings and positions of ${form.values.previousRun}. With a new plate, go to a
            position and check the focus before you start.
          <//>
        `
      }
      ${
        isResetting &&
        html`
          <${Dialog}
            danger
            title="Clear the draft?"
            confirmLabel="Clear the draft"
            onClose=${() => setResetting(false)}
            onConfirm=${() => form.setValues({ ...DEFAULT_DRAFT })}
          >
            <p>Its settings, labels and marks are erased.</p>
          <//>
        `
      }
      <${FieldErrors} message=${[checkMessage, session.error?.message].join("\n")}>
        <div class="columns">
          <div class="stack">
            <${MicroscopeStep}
              microscopes=${microscopes}
              microscope=${microscope}
              form=${form}
              session=${session}
            />
          </div>
          <div class="stack">
            ${
              microscope.name !== "replay" &&
              html`
                <${WellsStep} microscope=${microscope} form=${form} session=${session} />
              `
            }
          </div>
          <${TimingStep} microscope=${microscope} form=${form} />
          <${StartStep}
            microscope=${microscope}
            form=${form}
            session=${session}
            onMessage=${setCheckMessage}
          />
        </div>
      <//>
    </div>
  `;
}

function TimingStep({ microscope, form: { values, bindField } }) {
  const models = useResourceList("/models").data?.filter((model) => model.card) ?? [];
  const runs = useResourceList("/runs").data?.filter((run) => run.frames_analysed > 0) ?? [];
  return html`
    <${Card} step="3" title="Timing and analysis">
      <div class="fields">
        <${TextField} label="Interval" unit="s" ...${bindField("interval")} />
        ${
          microscope.name !== "replay" &&
          html`
            <${TextField} label="Duration" unit="h" ...${bindField("hours")} />
          `
        }
        <${TextField}
          label="Dosing, after the start"
          unit="min"
          placeholder="mark it later"
          ...${bindField("dosing")}
        />
        <${Select}
          label="Model"
          emptyLabel="None"
          options=${models.map((model) => model.name)}
          ...${bindField("model")}
        />
      </div>
      ${
        microscope.virtual &&
        html`
          <${Checkbox} label="Fast clock: do not wait between frames" ...${bindField("fast")} />
        `
      }
      <details>
        <summary>Autofocus, light, an earlier control and alerts</summary>
        <div class="stack">
          <div class="row">
            <${Checkbox} label="Software autofocus" ...${bindField("autofocus")} />
            <${Checkbox} label="The lamp is switched by hand" ...${bindField("manual")} />
          </div>
          <div class="fields">
            ${
              values.autofocus &&
              html`
                <${TextField} label="Lowest z" unit="µm" ...${bindField("zLow")} />
                <${TextField} label="Highest z" unit="µm" ...${bindField("zHigh")} />
              `
            }
            <${TextField}
              label="Light limit for a frame"
              unit="s"
              placeholder="10"
              ...${bindField("lightLimit")}
            />
            <${Select}
              label="Earlier run as control"
              emptyLabel="None"
              options=${runs.map((run) => run.id)}
              ...${bindField("controlRun")}
            />
            <${TextField} label="Webhook for alerts" placeholder="https://…" ...${bindField("webhook")} />
          </div>
        </div>
      </details>
    <//>
  `;
}

function StartStep({ microscope, form: { values, bindField }, session, onMessage }) {
  const [lastCheck, setLastCheck] = useState(null);
  const [defaultName] = useState(
    () => `run-${formatIsoDate(Date.now())}-${new Date().toTimeString().slice(0, 5).replace(":", "")}`,
  );
  const [checkAction, startAction] = [useAction(), useAction()];
  async function buildRequestBody() {
    const needsStagePosition = session.snap && !values.marks.length && !values.fixedPositions;
    const stagePosition = needsStagePosition ? await session.getStagePosition() : null;
    return { name: values.name || defaultName, plan: buildPlan(values, microscope, stagePosition) };
  }
  const checkPlan = () =>
    checkAction.runAction(async () => {
      setLastCheck(null);
      setLastCheck({ values, report: await sendJson("POST", "/checks", await buildRequestBody()) });
    });
  const startRun = () =>
    startAction.runAction(async () => {
      const run = await sendJson("POST", "/runs", await buildRequestBody());
      storeValues(DRAFT_STORAGE_KEY, { ...values, name: "", previousRun: run.id });
      location.hash = buildRunLink(run.id);
    });
  const report = lastCheck?.values === values ? lastCheck.report : null;
  const [problems, layoutWarnings] = [
    report?.problems.map(translateMessage) ?? [],
    report?.layout_warnings ?? [],
  ];
  const hasNoProblems = report && !problems.length;
  const canStart = hasNoProblems && (!layoutWarnings.length || lastCheck.isAccepted);
  const message = [checkAction.error?.message, ...problems].join("\n");
  useEffect(() => onMessage(message), [message]);
  return html`
    <${Card}
      step="4"
      title="Check and start"
      aside=${html`
        <${SimulatedPill} visible=${microscope.simulated} />
      `}
    >
      <div class="row bottom">
        <${TextField}
          label="Name of the run"
          placeholder=${defaultName}
          maxlength="80"
          ...${bindField("name")}
        />
        <${Button} primary=${!canStart} icon="list-checks" busy=${checkAction.busy} onClick=${checkPlan}>
          Check the plan
        <//>
        <${Button}
          primary=${canStart}
          icon="play"
          busy=${startAction.busy}
          disabled=${!canStart}
          onClick=${startRun}
        >
          Start
        <//>
      </div>
      <${ErrorNotice} error=${checkAction.error ?? (report && startAction.error)} />
      <${DescriptionList}
        large
        items=${[
          ["Duration", report ? formatDuration(report.duration_s) : "–"],
          !(microscope.virtual && values.fast) && [
            "Ends",
            report ? formatClockTime(Date.now() + 1000 * report.duration_s) : "–",
          ],
          [
            "Images",
            report
              ? html`
                  ${report.frames}${" "}
                  <small>× ${formatCount(report.positions.length, "position")}</small>
                `
              : "–",
          ],
          ["Light a position", report ? formatDuration(report.light_s) : "–"],
          ["Disk", report ? formatBytes(report.disk_bytes) : "–"],
        ]}
      />
      ${problems.map(
        (message) => html`
          <${ErrorNotice} error=${{ message }} />
        `,
      )}
      <${WarningNotices} messages=${[...(report?.notes.map(translateMessage) ?? []), ...layoutWarnings]} />
      ${
        hasNoProblems &&
        layoutWarnings.length > 0 &&
        html`
          <${Checkbox}
            label="Start with these labels anyway"
            value=${lastCheck.isAccepted}
            onChange=${(isAccepted) => setLastCheck({ ...lastCheck, isAccepted })}
          />
        `
      }
      ${
        hasNoProblems &&
        !layoutWarnings.length &&
        html`
          <${Notice} tone="success" icon="circle-check">
            The labels, the devices, the timing and the disk are in order.
          <//>
        `
      }
    <//>
  `;
}
