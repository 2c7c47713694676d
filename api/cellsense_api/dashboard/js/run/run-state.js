// Client-side state of a run, kept current by polling for incremental changes.

import { appendQuery, encodePath, getJson, sendJson } from "../api.js";
import { createPalette } from "../colours.js";
import { useAsyncData, useMemo, useRef, useState, useTick } from "../hooks.js";

const POLL_INTERVAL_MS = 500;

export const isRunActive = (run) => ["starting", "running", "paused"].includes(run.state);

/** `runState` has `run`, `positions`, `alerts`, `wells`, `getColour`, `buildPath` and `sendChange`. */
export function useRunState(id) {
  const runPath = encodePath`/runs/${id}`;
  const lastState = useRef(null);
  const [changeCount, setChangeCount] = useState(0);
  const { data, error } = useAsyncData(runPath, useTick(POLL_INTERVAL_MS) + changeCount, async () => {
    const delta = await getJson(appendQuery(`${runPath}/changes`, { since: lastState.current?.cursor }));
    return (lastState.current = applyDelta(lastState.current, delta));
  });

  async function sendChange(method, apiPath, body) {
    await sendJson(method, runPath + apiPath, body);
    setChangeCount((count) => count + 1);
  }
  const runState = useMemo(
    () =>
      data && {
        ...data,
        wells: Map.groupBy(data.positions, (position) => position.replicate),
        getColour: createPalette(
          [...data.run.conditions, ...(data.run.model?.classes ?? [])],
          data.positions,
        ),
        buildPath: (subpath, query) => appendQuery(runPath + subpath, query),
        sendChange,
      },
    [data],
  );
  return { runState, error };
}

function applyDelta(previous, delta) {
  if (delta.reset) return delta;
  if (!delta.run) return previous;
  const changedPositions = new Map(delta.positions.map((position) => [position.name, position]));
  const positions = previous.positions.map((position) => changedPositions.get(position.name) ?? position);
  return { ...delta, positions, alerts: [...previous.alerts, ...delta.alerts] };
}
