// SPDX-License-Identifier: MIT
// Keeps the selected range in the address, and has everything else follow the address.
/* exported addressOf, select, selectWhole, zoomBy */
/* global page, byId, loadSteps, loadPoints, rangeBetween, calmFor, viewOf, drawCharts, pointAt,
   showHeading, showEpisodes, showRangeNotes, showVerdict, showTables, showNotes, formatSeconds,
   formatStretch */
"use strict";

// The charts show this much of a range's length on each side of it.
const SURROUNDINGS = 0.3;
// They also show the calm that it is compared with, if that begins within so many lengths.
const NEAR_LENGTHS = 6;

let whole, selected, showings = 0;

function addressOf(from, to) {
  const { start, end } = rangeBetween(from, to) ?? { start: from, end: to };
  return `#from=${Number(start.toFixed(3))}&to=${Number(end.toFixed(3))}` +
    (byId("compare").checked ? "&compare=calm" : "");
}

function select(from, to) {
  const address = addressOf(from, to);
  // The charts have zoomed by themselves, and a change of address would put them right.
  if (address === location.hash) redraw();
  else location.hash = address;
}

function selectWhole() {
  if (!selected?.isWhole) select(whole.start, whole.end);
}

function selectAround(middle, length) {
  const from = Math.max(Math.min(middle - length / 2, whole.end - length), whole.start);
  select(from, Math.min(from + length, whole.end));
}

function zoomBy(factor, around) {
  const { start, end, steps } = selected ?? whole;
  // Twice one step, about its middle, would have the middle of neither neighbour.
  const length = (end - start) * (steps.length === 1 && factor > 1 ? 3 : factor);
  selectAround(around ?? (start + end) / 2, length);
}

function shiftBy(lengths) {
  const { start, end } = selected ?? whole;
  selectAround((start + end) / 2 + lengths * (end - start), end - start);
}

function readAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const [from, to] = [asked.get("from") || -Infinity, asked.get("to") || Infinity].map(Number);
  byId("compare").checked = asked.has("compare");
  if (from < to) return { range: rangeBetween(from, to), remark: "" };
  return { range: whole, remark: "The address needs #from=S&to=S, in seconds from the start and " +
                                 "the earlier first, so this is the whole recording. " };
}

function stretchFor(range, calm) {
  if (!range || range.isWhole) return whole;
  const length = range.end - range.start;
  const ends = [range.start - SURROUNDINGS * length, range.end + SURROUNDINGS * length,
                ...[calm?.start, calm?.end].filter(
                  (time) => Math.abs(time - range.start) <= NEAR_LENGTHS * length)];
  return { start: Math.max(Math.min(...ends), whole.start),
           end: Math.min(Math.max(...ends), whole.end) };
}

function calmWords(range, calm) {
  if (!range || !byId("compare").checked) return "";
  if (range.isWhole) return "Select a range to compare it with the calm before it. ";
  if (!calm) return "The recording has no calm to compare this range with. ";
  return (calm.start < range.start ? "The calm is " : "There is no calm before, so it is ") +
    `${formatStretch(calm)}. `;
}

function showControls(range) {
  byId("range").textContent = range
    ? `${formatStretch(range)} UTC, ${formatSeconds(range.end - range.start)}` : "No range";
  byId("earlier").disabled = !range || range.start <= whole.start;
  byId("later").disabled = !range || range.end >= whole.end;
  byId("wider").disabled = byId("whole").disabled = Boolean(range?.isWhole);
}

function redraw(shown) {
  drawCharts(shown);
  pointAt(null);
}

function showFigures(range, view, calmView, instead) {
  showVerdict(range, view, calmView, instead);
  showTables(range, view, calmView);
  showNotes(view);
}

async function show() {
  const showing = ++showings, { range, remark } = readAddress();
  const calm = range && byId("compare").checked ? calmFor(range) : null;
  let views = [null, null], instead = "Nothing was recorded in that range.";

  document.body.ariaBusy = "true";
  selected = range;
  showControls(range);
  showEpisodes(range);
  showRangeNotes(range, remark + calmWords(range, calm));
  redraw({ range, calm, stretch: stretchFor(range, calm) });
  try {
    views = await Promise.all([range && viewOf(range), calm && viewOf(calm)]);
  } catch (error) {
    instead = `This browser could not sum the range (${error.message}). It needs WebAssembly; ` +
      "pgstall report --from and --to do not.";
  }
  // A later selection may have been quicker.
  if (showing !== showings) return;
  showFigures(range, ...views, instead);
  document.body.ariaBusy = null;
}

async function start() {
  if (!location.hash) showVerdict(null, page.view, null);
  await Promise.all([loadSteps(), loadPoints()]);
  whole = rangeBetween(-Infinity, Infinity);
  showHeading(whole);
  byId("earlier").onclick = () => shiftBy(-1);
  byId("later").onclick = () => shiftBy(1);
  byId("wider").onclick = () => zoomBy(2);
  byId("whole").onclick = selectWhole;
  byId("compare").onchange = () => select((selected ?? whole).start, (selected ?? whole).end);
  byId("more").ontoggle = () => redraw();
  addEventListener("resize", () => redraw());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => redraw());
  addEventListener("hashchange", show);
  await show();
}

start().catch((error) => {
  Object.assign(byId("failure"), { hidden: false, textContent:
    `This page could not start (${error.message}). It needs a browser from 2023 or later.` });
  throw error;
});
