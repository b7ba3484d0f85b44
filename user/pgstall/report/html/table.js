// SPDX-License-Identifier: MIT
// A table that sorts, whose rows may open, and that stays as it was left from range to range.
/* exported makeTable, newTableState */
/* global element */
"use strict";

const ROWS_SHOWN = 10;

const newTableState = () => ({ sortedBy: null, isReversed: false, showsAll: false,
                               opened: new Set() });

// Texts go up the alphabet, and numbers down.
function inOrder(a, b) {
  return typeof a === "string" ? a.localeCompare(b) : (b ?? -1) - (a ?? -1);
}

const classOf = (column) => [column.isText && "text", column.isMinor && "minor"].filter(
  Boolean).join(" ");

function makeRow(columns, row, state, open) {
  const cells = columns.map((column) => element(
    "td", { className: classOf(column) }, (column.format ?? String)(column.value(row), row)));
  const line = element("tr", {}, ...cells), body = element("tbody", {}, line);
  const button = open && element("button", {}, ...cells[0].childNodes);

  function update() {
    button.ariaExpanded = String(state.opened.has(row.id));
    line.nextSibling?.remove();
    if (!state.opened.has(row.id)) return;
    body.append(element("tr", {}, element("td", { colSpan: columns.length }, open(row))));
  }

  cells[0].append(button || "", row.note ? element("small", {}, row.note) : "");
  if (!open) return body;
  line.className = "opens";
  line.onclick = () => {
    if (!state.opened.delete(row.id)) state.opened.add(row.id);
    update();
  };
  update();
  return body;
}

// A column is {title, value(row), format(value, row), isText, isMinor}; a narrow screen has no
// minor ones. `open` makes what a row opens into.
function makeTable(columns, rows, state = newTableState(), open = null) {
  const heads = columns.map((column) => element(
    "th", { className: classOf(column), scope: "col" }, element("button", {}, column.title)));
  const head = element("thead", {}, element("tr", {}, ...heads));
  const table = element("table", {}, head), more = element("button", { className: "more" });

  function update() {
    const column = columns.find(({ title }) => title === state.sortedBy), sorted = [...rows];
    const sign = state.isReversed ? -1 : 1;
    if (column) sorted.sort((a, b) => sign * inOrder(column.value(a), column.value(b)));
    heads.forEach((one, i) => {
      const order = Boolean(column?.isText) === state.isReversed ? "descending" : "ascending";
      one.ariaSort = columns[i] === column ? order : null;
    });
    while (head.nextSibling) head.nextSibling.remove();
    table.append(...sorted.slice(0, state.showsAll ? Infinity : ROWS_SHOWN).map(
      (row) => makeRow(columns, row, state, open)));
    more.textContent = state.showsAll ? "Show fewer" : `Show ${rows.length - ROWS_SHOWN} more`;
  }

  heads.forEach((one, i) => one.addEventListener("click", () => {
    state.isReversed = state.sortedBy === columns[i].title && !state.isReversed;
    state.sortedBy = columns[i].title;
    update();
  }));
  more.onclick = () => {
    state.showsAll = !state.showsAll;
    update();
  };
  update();
  return element("div", {}, table, rows.length > ROWS_SHOWN ? more : "");
}
