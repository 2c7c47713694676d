// Line charts, rendered with uPlot.

import { formatNumber } from "../format.js";
import { useLayoutEffect, useRef, useState } from "../hooks.js";
import { html, Swatch } from "./ui.js";

const FONT = "11px Inter, system-ui, sans-serif";
const [AXIS_COLOUR, GRID_COLOUR] = ["#97a4b6", "#ffffff12"];
const MAX_LEGEND_ENTRIES = 12;

/**
 * Each of `series` has `label`, `colour` and `values`, and optionally a band (`low`, `high`), `dashed` or
 * `dots`. `markers` are vertical lines, each with `x` and an optional `label`.
 */
export function Chart({
  x,
  series,
  xLabel,
  yLabel,
  xEnd,
  yRange,
  logX,
  markers = [],
  legend = true,
  onPick,
}) {
  const [containerRef, plotRef, latestProps, renderedXEnd] = [useRef(), useRef(), useRef(), useRef(xEnd)];
  const [hoveredIndex, setHoveredIndex] = useState(null);
  latestProps.current = { markers, xEnd, onPick };
  const bandedSeries = series.filter((line) => line.low);
  const data = [
    x,
    ...series.map((line) => line.values),
    ...bandedSeries.flatMap((line) => [line.high, line.low]),
  ];
  const optionsKey = JSON.stringify([
    xLabel,
    yLabel,
    yRange,
    series.map((line) => [line.label, line.colour, !line.low]),
  ]);

  useLayoutEffect(() => {
    const getSize = () => ({
      width: containerRef.current.clientWidth,
      height: containerRef.current.clientHeight,
    });
    const hooks = {
      draw: [(plot) => renderMarkers(plot, latestProps.current.markers)],
      setCursor: [(plot) => setHoveredIndex(plot.cursor.idx)],
    };
    const getXRange = (plot, low, high) => [
      Math.min(low ?? 0, 0),
      Math.max(high ?? 0, latestProps.current.xEnd ?? 0) || 1,
    ];
    const scales = {
      x: logX
        ? { time: false, distr: 3, range: (plot, low, high) => [low / 1.5, high * 1.5] }
        : { time: false, range: getXRange },
      y: yRange ? { range: yRange } : {},
    };
    const plot = new uPlot(
      { ...getSize(), ...buildPlotOptions(series, bandedSeries, xLabel, yLabel), scales, hooks },
      data,
      containerRef.current,
    );
    plot.over.addEventListener("click", () =>
      latestProps.current.onPick?.(plot.posToVal(plot.cursor.left, "x")),
    );
    const observer = new ResizeObserver(() => {
      if (containerRef.current && (getSize().width !== plot.width || getSize().height !== plot.height))
        plot.setSize(getSize());
    });
    observer.observe(containerRef.current);
    plotRef.current = plot;
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, [optionsKey]);
  useLayoutEffect(() => {
    const renderedData = plotRef.current.data;
    const isDataUnchanged = data.every(
      (values, index) =>
        values.length === renderedData[index].length &&
        values.every((value, pointIndex) => value === renderedData[index][pointIndex]),
    );
    if (isDataUnchanged && xEnd === renderedXEnd.current) renderMarkers(plotRef.current, markers);
    else plotRef.current.setData(data);
    renderedXEnd.current = xEnd;
  });

  const legendSeries = series.filter((line) => line.label && (legend || line.dashed));
  return html`
    <figure class="chart">
      <div class="plot" role="img" aria-label="${yLabel} against ${xLabel}"><div ref=${containerRef} /></div>
      <figcaption class="legend">
        ${legendSeries.slice(0, MAX_LEGEND_ENTRIES).map(
          (line) => html`
            <span>
              <${Swatch} ...${line} />
              ${line.label}${
                hoveredIndex != null &&
                html`
                  <b>${formatNumber(line.values[hoveredIndex])}</b>
                `
              }
            </span>
          `,
        )}
        ${
          legendSeries.length > MAX_LEGEND_ENTRIES &&
          html`
            <span>and ${legendSeries.length - MAX_LEGEND_ENTRIES} more</span>
          `
        }
      </figcaption>
    </figure>
  `;
}

function buildPlotOptions(series, bandedSeries, xLabel, yLabel) {
  const buildAxisOptions = (label, overrides) => ({
    label,
    stroke: AXIS_COLOUR,
    font: FONT,
    labelFont: FONT,
    labelSize: 15,
    gap: 4,
    grid: { stroke: GRID_COLOUR, width: 1 },
    ticks: { show: false },
    values: (plot, ticks) => ticks.map((tick) => (tick == null ? "" : formatNumber(tick, 6))),
    ...overrides,
  });
  const buildSeriesOptions = ({ colour, dashed, dots }) => ({
    stroke: colour,
    width: dots ? 0 : dashed ? 1.25 : 2,
    dash: dashed ? [4, 4] : undefined,
    spanGaps: series.some((other) => other.dots),
    // A series with a single value has no line segment, so its point is shown.
    points: {
      show: (plot, index) => dots || plot.data[index].filter((y) => y != null).length === 1,
      size: dots ? 8 : 5,
      fill: colour,
    },
  });
  const bandEdgeOptions = { stroke: "#0000", width: 0, points: { show: false } };
  const firstBandIndex = 1 + series.length;
  return {
    padding: [8, 8, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    axes: [
      buildAxisOptions(xLabel, { size: 20, space: 40 }),
      buildAxisOptions(yLabel, { size: 38, space: 26 }),
    ],
    series: [
      {},
      ...series.map(buildSeriesOptions),
      ...bandedSeries.flatMap(() => [{ ...bandEdgeOptions }, { ...bandEdgeOptions }]),
    ],
    bands: bandedSeries.map(({ colour }, index) => ({
      series: [firstBandIndex + 2 * index, firstBandIndex + 2 * index + 1],
      fill: `${colour}2e`,
    })),
  };
}

/** Markers are DOM elements, so that moving one does not redraw the canvas. */
function renderMarkers(plot, markers) {
  for (const staleMarker of plot.under.querySelectorAll(".marker")) staleMarker.remove();
  for (const { x, label = "" } of markers) {
    const marker = Object.assign(document.createElement("i"), { className: "marker", textContent: label });
    marker.style.left = `${plot.valToPos(x, "x")}px`;
    plot.under.append(marker);
  }
}
