// The sentences that say what each treatment did.

import { html, Notice } from "../components/ui.js";
import { useResource } from "../hooks.js";

const MAX_SENTENCE_COUNT = 2;

export function ResponseSummary({ runState }) {
  const { snapshot_revision } = runState.run;
  const url = snapshot_revision ? runState.buildPath("/summary") : null;
  const sentences = useResource(url, snapshot_revision).data?.sentences ?? [];
  if (!sentences.length) return null;
  const omittedCount = sentences.length - MAX_SENTENCE_COUNT;
  return html`
    <${Notice} banner>
      ${sentences.slice(0, MAX_SENTENCE_COUNT).join(" ")}
      ${omittedCount > 0 && ` See Compare for ${omittedCount} more.`}
    <//>
  `;
}
