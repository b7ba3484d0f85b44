// SPDX-License-Identifier: MIT
// Pointing at a moment and selecting a range, with a mouse, a finger or keys.
/* exported pointerModel, pointAt */
/* global Dygraph, byId, charts, drawn, msOf, readOut, secondsAt, select, selectWhole, zoomBy,
   middleOf, formatClock, formatSeconds */
"use strict";

const COLUMNS_A_PAGE = 10;

// Columns of the first chart: the one that is pointed at, and where Shift began to extend.
let pointed = null, anchor = null;

function band() {
  const ends = [pointed, anchor ?? pointed];
  return { start: Math.min(...ends.map((column) => column.start)),
           end: Math.max(...ends.map((column) => column.end)) };
}

function describe(chart, seconds) {
  const column = chart.columns.find(({ start, end }) => start <= seconds && seconds < end);
  const isThinned = chart.columns.some(({ items }) => items.length > 1);
  if (seconds === null) {
    return isThinned ? "Each column has its busiest moment. The legend has the range's averages."
                     : "The legend has the range's averages.";
  }
  if (!column) return `${formatClock(seconds)}: not traced`;
  const { start, end } = column.busiest;
  return `${formatClock(start)}, for ${formatSeconds(end - start)}` + (
    column.items.length > 1 ? `: the busiest of ${formatSeconds(column.end - column.start)}` : "");
}

// A moment, or null for none. With `extending`, the band also reaches back to where it was.
function pointAt(seconds, extending = false) {
  const [{ columns, graph, box }] = charts, cursor = byId("cursor");
  anchor = extending ? anchor ?? pointed : null;
  pointed = columns.find(({ start, end }) => seconds !== null && start <= seconds && seconds < end);
  readOut(seconds);
  for (const chart of charts.filter((one) => one.isStack && one.graph)) {
    chart.moment.textContent = describe(chart, seconds);
  }
  cursor.hidden = !pointed;
  if (!pointed) return;
  const { x, w } = graph.getArea(), [left, right] = [band().start, band().end].map(
    (time) => Math.min(Math.max(graph.toDomXCoord(msOf(time)), x), x + w));
  Object.assign(cursor.style, { left: `${left}px`, width: `${Math.max(right - left, 1)}px`,
                              top: `${box.offsetTop}px` });
}

function pointWith(event, graph) {
  const seconds = secondsAt(graph, graph.eventToDomCoords(event)[0]);
  pointAt(seconds >= drawn.stretch.start && seconds < drawn.stretch.end ? seconds : null);
}

// The library's own zoom, but along time only, and by a finger too: its usual swipe pans the data
// out of sight. The styles leave a vertical swipe to the browser, which then cancels the pointer.
const level = (event, context) => ({ pageX: event.pageX, pageY: context.py + context.dragStartY });
const pointerModel = {
  willDestroyContextMyself: true,
  pointerdown(event, graph, context) {
    if (event.button || !event.isPrimary) return;
    event.target.setPointerCapture(event.pointerId);
    context.initializeMouseDown(event, graph, context);
    Dygraph.startZoom(event, graph, context);
    byId("charts").focus({ preventScroll: true, focusVisible: false });
    pointWith(event, graph);
  },
  pointermove(event, graph, context) {
    if (!event.isPrimary) return;
    if (context.isZooming) Dygraph.moveZoom(level(event, context), graph, context);
    pointWith(event, graph);
  },
  pointerup(event, graph, context) {
    if (!context.isZooming || !event.isPrimary) return;
    Dygraph.endZoom(level(event, context), graph, context);
    context.destroy();
  },
  pointercancel(event, graph, context) {
    pointerModel.pointerup({ isPrimary: true, pageX: context.px + context.dragStartX }, graph,
                           context);
    pointAt(null);
  },
  pointerleave(event) {
    // What was tapped stays read out.
    if (event.pointerType === "mouse") pointAt(null);
  },
  dblclick: () => selectWhole(),
};

function moveCursor(count, extending) {
  const [{ columns }] = charts;
  const first = Math.max(columns.findIndex((one) => middleOf(one) >= drawn.range?.start), 0);
  if (!columns.length) return;
  // The first arrow only brings the cursor in, at the start of the range.
  if (!pointed && Math.abs(count) === 1 && !extending) count = 0;
  if (!pointed) pointAt(middleOf(columns[first]));
  const next = Math.min(Math.max(columns.indexOf(pointed) + count, 0), columns.length - 1);
  pointAt(middleOf(columns[next]), extending);
}

byId("charts").addEventListener("keydown", (event) => {
  const count = { ArrowLeft: -1, ArrowRight: 1, PageUp: -COLUMNS_A_PAGE, PageDown: COLUMNS_A_PAGE,
                  Home: -Infinity, End: Infinity }[event.key];
  if (event.target !== event.currentTarget || event.altKey || event.ctrlKey || event.metaKey) return;
  if (count) moveCursor(count, event.shiftKey);
  else if (event.key === "Enter" && pointed) select(band().start, band().end);
  else if (event.key === "+" || event.key === "=") zoomBy(0.5, pointed && band().start);
  else if (event.key === "-") zoomBy(2);
  else if (event.key === "Escape" && anchor) pointAt(null);
  else if (event.key === "Escape") selectWhole();
  else return;
  event.preventDefault();
});
byId("charts").addEventListener("blur", () => drawn && pointAt(null));
