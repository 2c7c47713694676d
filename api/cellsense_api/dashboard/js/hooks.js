// Preact hooks for service data, the route, timers and forms.

import { useEffect, useLayoutEffect, useRef, useState } from "../vendor/preact-hooks.js";
import { appendQuery, connection, encodePath, getAllPages, getJson } from "./api.js";

export { useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from "../vendor/preact-hooks.js";

/** Return `getValue()`, evaluated again whenever `target` dispatches `eventName`. */
function useEventValue(target, eventName, getValue) {
  const [value, setValue] = useState(getValue);
  useEffect(() => {
    const update = () => setValue(getValue());
    target.addEventListener(eventName, update);
    update();
    return () => target.removeEventListener(eventName, update);
  }, []);
  return value;
}

export const useConnection = () => useEventValue(connection, "change", () => connection.state);

export function useRoute() {
  const [pathname, query] = useEventValue(window, "hashchange", () => location.hash)
    .slice(1)
    .split("?");
  const segments = pathname.split("/").filter(Boolean).map(decodeURIComponent);
  return { segments, query: new URLSearchParams(query) };
}

export const buildRunLink = (id, tab = "watch", query = {}) =>
  appendQuery(encodePath`#/runs/${id}/${tab}`, query);

/**
 * Return `{ data, error }` from `load(key)`, reloaded when `version` changes. A null `key` loads nothing. At
 * most one request is in flight, so a slow service is not overloaded. `data` is retained while a new version
 * loads, and discarded when `key` changes.
 */
export function useAsyncData(key, version, load) {
  const [result, setResult] = useState({});
  const loader = useRef({}).current;
  const isOnline = useConnection() === "online";
  async function loadPending() {
    loader.pending = key == null ? null : { key, load };
    if (loader.busy) return;
    loader.busy = true;
    while (loader.pending) {
      const { key, load } = loader.pending;
      loader.pending = null;
      try {
        setResult({ key, data: await load(key) });
      } catch (error) {
        setResult((previous) => ({
          key,
          error,
          data: previous.key === key && !error.status ? previous.data : undefined,
        }));
      }
    }
    loader.busy = false;
  }
  useEffect(() => void loadPending(), [key, version, isOnline]);
  return result.key === key ? result : {};
}

export const useResource = (apiPath, version) => useAsyncData(apiPath, version, getJson);
export const useResourceList = (apiPath, version) => useAsyncData(apiPath, version, getAllPages);

/** Return a counter that increments every `intervalMs` while the page is visible. */
export function useTick(intervalMs) {
  const [tick, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => document.hidden || setTick((count) => count + 1), intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return tick;
}

/**
 * Return a function `schedule(callback, intervalMs)` that calls `callback` as soon as `intervalMs` has passed
 * since the previous such call. `schedule` returns a function that cancels the call.
 */
export function useRateLimiter() {
  const lastCallMs = useRef(-Infinity);
  return (callback, intervalMs) => {
    // setTimeout converts its delay to a 32-bit integer, so a large negative delay can become positive.
    const delayMs = Math.max(lastCallMs.current + intervalMs - performance.now(), 0);
    const timer = setTimeout(() => {
      lastCallMs.current = performance.now();
      callback();
    }, delayMs);
    return () => clearTimeout(timer);
  };
}

/** Return `value`, updated at most once every `intervalMs`. */
export function useThrottled(value, intervalMs) {
  const [throttledValue, setThrottledValue] = useState(value);
  const schedule = useRateLimiter();
  useEffect(() => {
    if (value !== throttledValue) return schedule(() => setThrottledValue(value), intervalMs);
  }, [value]);
  return throttledValue;
}

/** `runAction(action)` awaits a user-initiated action, and exposes its `busy` and `error` state. */
export function useAction() {
  const [state, setState] = useState({ busy: false });
  const isOnline = useConnection() === "online";
  useEffect(() => {
    if (isOnline && connection.state === "online" && state.error?.isOffline) setState({ busy: false });
  }, [isOnline, state]);
  async function runAction(action) {
    setState({ busy: true });
    try {
      await action();
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, error });
    }
  }
  return { ...state, runAction };
}

function readStoredValues(storageKey) {
  try {
    return storageKey && JSON.parse(localStorage.getItem(storageKey));
  } catch {
    return null; // storage is disabled, or the entry is damaged
  }
}

/** Persist `values` under `storageKey`, so that `useForm` starts with them in any tab. */
export function storeValues(storageKey, values) {
  try {
    localStorage.setItem(storageKey, JSON.stringify(values));
  } catch (error) {
    console.warn("The form's values were not saved.", error);
  }
}

/**
 * Form state. `bindField(name)` returns the props for the control that edits `values[name]`. With a
 * `storageKey`, the values outlive the tab, and all tabs of the browser share them.
 */
export function useForm(initialValues, storageKey) {
  const loadValues = () => ({ ...initialValues, ...readStoredValues(storageKey) });
  const [values, setValues] = useState(loadValues);
  const loadedValues = useRef(values);
  useLayoutEffect(() => {
    if (storageKey && values !== loadedValues.current) storeValues(storageKey, values);
  }, [values]);
  useEffect(() => {
    const handleStorage = ({ key }) =>
      storageKey && key === storageKey && setValues((loadedValues.current = loadValues()));
    addEventListener("storage", handleStorage);
    return () => removeEventListener("storage", handleStorage);
  }, []);
  const updateValues = (changes) => setValues((previous) => ({ ...previous, ...changes }));
  const bindField = (name) => ({ value: values[name], onChange: (value) => updateValues({ [name]: value }) });
  return { values, setValues, updateValues, bindField };
}
