// The plate grid, and the names of wells.

import { useRef } from "../hooks.js";
import { html } from "./ui.js";

export const PLATE_SHAPES = {
  1: [1, 1],
  6: [2, 3],
  12: [3, 4],
  24: [4, 6],
  48: [6, 8],
  96: [8, 12],
  384: [16, 24],
};
const createRange = (length) => [...Array(length).keys()];
const getRowLetter = (row) => String.fromCharCode(65 + row);

/** Return the zero-based `[row, column]` of a well name such as B07, or null for any other name. */
export function parseWellName(name) {
  const [, row, column] = /^([A-P])0?([1-9]|1\d|2[0-4])$/i.exec(name) ?? [];
  return row ? [row.toUpperCase().charCodeAt(0) - 65, column - 1] : null;
}

export const formatWellName = (row, column) => getRowLetter(row) + (column + 1);
export const listWellNames = ([rows, columns]) =>
  createRange(rows).flatMap((row) => createRange(columns).map((column) => formatWellName(row, column)));
export const isSameWell = (a, b) =>
  a === b || (parseWellName(a) != null && String(parseWellName(a)) === String(parseWellName(b)));

/**
 * Wells are laid out as a grid if every name is a distinct well name. `getWellAppearance(name)` returns a
 * well's `label`, `colour`, `className` and `content`. With `multiple`, a click toggles a well, and a drag or
 * a click on a row or column label selects several.
 */
export function PlateGrid({
  names,
  getWellAppearance,
  selectedWells,
  onSelect,
  multiple,
  class: className = "",
}) {
  const dragStart = useRef(null);
  const coordinates = names.map(parseWellName);
  const isGrid = coordinates.every(Boolean) && new Set(coordinates.map(String)).size === names.length;
  const [rows, columns] = [0, 1].map((axis) =>
    isGrid ? 1 + Math.max(...coordinates.map((coordinate) => coordinate[axis])) : 0,
  );
  const filterWells = (predicate) => names.filter((name, index) => predicate(...coordinates[index]));

  function toggleWells(group) {
    const allSelected = group.every((name) => selectedWells.includes(name));
    onSelect(
      allSelected
        ? selectedWells.filter((name) => !group.includes(name))
        : [...new Set([...selectedWells, ...group])],
    );
  }
  function handleDrag(event, to) {
    const from = dragStart.current;
    if (!multiple || !from || !to || event.buttons !== 1) return;
    const isBetween = (value, axis) => (value - from[axis]) * (value - to[axis]) <= 0;
    onSelect(filterWells((row, column) => isBetween(row, 0) && isBetween(column, 1)));
  }
  const renderAxisLabel = (text, axisName, gridArea, predicate) =>
    multiple
      ? html`
          <button
            type="button"
            class="axis-label"
            style=${{ gridArea }}
            aria-label="${axisName} ${text}"
            onClick=${() => toggleWells(filterWells(predicate))}
          >
            ${text}
          </button>
        `
      : html`
          <span class="axis-label" style=${{ gridArea }}>${text}</span>
        `;

  return html`
    <div
      class="plate ${className} ${isGrid ? "grid" : "flow"} ${columns > 8 ? "dense" : ""}"
      role="group"
      aria-label="Wells"
      style=${{ "--columns": columns }}
    >
      ${createRange(columns).map((index) => renderAxisLabel(index + 1, "Column", `1 / ${index + 2}`, (row, column) => column === index))}
      ${createRange(rows).map((index) => renderAxisLabel(getRowLetter(index), "Row", `${index + 2} / 1`, (row) => row === index))}
      ${names.map((name, index) => {
        const { label, colour, className = "", content } = getWellAppearance(name);
        const gridArea = isGrid ? `${coordinates[index][0] + 2} / ${coordinates[index][1] + 2}` : null;
        return html`
          <button
            key=${name}
            type="button"
            class="well ${className}"
            data-well=${name}
            title=${label}
            aria-label=${label}
            aria-pressed=${selectedWells.includes(name)}
            style=${{ gridArea, "--colour": colour }}
            onPointerDown=${() => (dragStart.current = isGrid && coordinates[index])}
            onPointerEnter=${(event) => handleDrag(event, coordinates[index])}
            onClick=${() => (multiple ? toggleWells([name]) : onSelect([name]))}
          >
            ${content}
          </button>
        `;
      })}
    </div>
  `;
}
