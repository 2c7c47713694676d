// Doubling times and growth rate inhibition.

import { Card, html, Notice, Table } from "../components/ui.js";
import { formatNumber } from "../format.js";
import { useResource } from "../hooks.js";

const formatInterval = ({ low_95_h, high_95_h }) =>
  low_95_h == null
    ? "–"
    : `${formatNumber(low_95_h)} to ${high_95_h == null ? "no growth" : formatNumber(high_95_h)}`;

function describeCompound({ compound, dose_unit, gr50, gr_max, reason }) {
  const sentences = [
    gr50 != null && `GR50 ${formatNumber(gr50, 2)} ${dose_unit ?? ""}.`,
    gr_max != null && `GRmax ${formatNumber(gr_max, 2)}.`,
    reason,
  ];
  return `${compound ?? "Dose series"}: ${sentences.filter(Boolean).join(" ")}`;
}

export function ProliferationCard({ runState }) {
  const { data } = useResource(runState.buildPath("/proliferation"), runState.run.snapshot_revision);
  if (!data?.conditions.length) return null;
  const notes = data.reason ? [data.reason] : data.compounds.map(describeCompound);
  return html`
    <${Card} title="Doubling time and GR">
      <${Table}
        columnNames=${["Condition", "Wells", "Doubling time (h)", "95% interval", "GR"]}
        rows=${data.conditions.map((row) => [
          row.condition,
          row.wells,
          formatNumber(row.doubling_time_h),
          formatInterval(row),
          formatNumber(row.gr, 2),
        ])}
      />
      ${notes.map(
        (text) => html`
          <${Notice}>${text}<//>
        `,
      )}
    <//>
  `;
}
