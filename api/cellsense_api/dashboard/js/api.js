// REST client, and the state of the connection to the service.

import { translateMessage } from "./messages.js";

const REQUEST_TIMEOUT_MS = 15_000;

/** Dispatches "change" events. `state` is "online", "offline" or "locked" (a token is required). */
export const connection = Object.assign(new EventTarget(), { state: "online", lastResponseAt: new Date() });

function setConnectionState(state) {
  if (state === "online") connection.lastResponseAt = new Date();
  if (state === connection.state) return;
  connection.state = state;
  connection.dispatchEvent(new Event("change"));
}

/** Template tag that URL-encodes every interpolated value. */
export const encodePath = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export function appendQuery(url, query = {}) {
  const parameters = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  return parameters.size ? `${url}?${parameters}` : url;
}

export const buildApiUrl = (apiPath, query) => appendQuery(`/api/v1${apiPath}`, query);

async function sendRequest(apiPath, options) {
  let response;
  try {
    response = await fetch(`/api/v1${apiPath}`, options);
  } catch {
    setConnectionState("offline");
    throw createOfflineError();
  }
  setConnectionState(response.status === 401 ? "locked" : "online");
  const hasJsonBody = response.headers.get("content-type")?.includes("json") && response.status !== 204;
  const body = hasJsonBody ? await response.json() : null;
  if (response.ok) return body;
  throw createResponseError(response.status, body);
}

const createOfflineError = () =>
  Object.assign(new Error("The service cannot be reached."), { isOffline: true });

function createResponseError(status, body) {
  const message = body?.detail ?? `The service answered with error ${status}.`;
  return Object.assign(new Error(translateMessage(message)), { status });
}

/** Upload `file` as `name`, and resolve to the response. `fetch` cannot report an upload's progress. */
export function uploadFile(file, name, { onProgress = null, signal = null } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    const abortRequest = () => request.abort();
    request.open("PUT", buildApiUrl("/uploads", { name }));
    request.upload.onprogress = (event) => onProgress?.(event.loaded);
    request.onload = () =>
      request.status < 300
        ? resolve(request.response)
        : reject(createResponseError(request.status, request.response));
    request.onerror = () => reject(new Error(`The upload of ${name} was interrupted.`));
    request.onabort = () => reject(signal.reason);
    request.onloadend = () => signal?.removeEventListener("abort", abortRequest);
    signal?.addEventListener("abort", abortRequest);
    request.send(file);
  });
}

export const getJson = (apiPath) => sendRequest(apiPath, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });

export function sendJson(method, apiPath, body = {}) {
  const headers = { "content-type": "application/json" };
  return sendRequest(apiPath, { method, headers, body: JSON.stringify(body) });
}

/** Fetch every page of a paginated list, and return the concatenated items. */
export async function getAllPages(apiPath) {
  const items = [];
  for (let offset = 0; offset !== null;) {
    const page = await getJson(`${apiPath}${apiPath.includes("?") ? "&" : "?"}limit=10000&offset=${offset}`);
    items.push(...page.items);
    offset = page.next_offset;
  }
  return items;
}

export const createSession = (token) =>
  sendRequest("/session", { method: "POST", headers: { authorization: `Bearer ${token}` } });
