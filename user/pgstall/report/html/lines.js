// SPDX-License-Identifier: MIT
// Ranges of time, made of the excerpt's steps, and their views, summed from the excerpt's lines.
/* exported loadSteps, rangeBetween, episodesIn, calmFor, viewOf, groupsOf */
/* global page, sum, unpack, loadModule */
"use strict";

const LINES_KEPT = 200;
const SHORTEST_CALM_S = 60;
const SLIVER_S = 0.005;

// The earliest first. `first` numbers intervals in the order of the recording's files.
const steps = [];

// By their first interval, the longest first.
const linesFrom = new Map();

// The module's copies of the lines that were used last.
const decoded = new Map();
let loading, lastSum = Promise.resolve();

async function loadSteps() {
  for (const [first, span, start, end, mix, heat] of await unpack(page.excerpt.steps)) {
    steps.push({ first, span, start, end, mix, heat });
  }
  steps.sort((a, b) => a.start - b.start);
  for (const [first, span, text] of page.excerpt.lines.sort((a, b) => b[1] - a[1])) {
    linesFrom.set(first, [...linesFrom.get(first) ?? [], { span, text }]);
  }
  loading = loadModule();
  // Only a range that needs the module has to fail for the lack of it.
  loading.catch(() => {});
}

const rangeOf = (chosen) => chosen.length ? {
  steps: chosen, start: chosen[0].start, end: chosen.at(-1).end,
  isWhole: chosen.length === steps.length,
} : null;

// As with --from and --to, an interval is in a range if its middle is. A step is in if any of its
// intervals is. Returns null if nothing was recorded then.
function rangeBetween(from, to) {
  const middle = (from + to) / 2;
  return rangeOf(steps.filter(({ start, end, span }) => {
    const half = (end - start) / span / 2;
    return end - half >= from && start + half < to;
  })) ?? rangeOf(steps.filter(({ start, end }) => start <= middle && middle < end));
}

// All that were found, listed or not. The ends of neighbouring intervals can differ slightly.
const episodesIn = ({ start, end }) => page.troubled.filter(
  ([from, to]) => Math.min(to, end) - Math.max(from, start) > SLIVER_S);

// The nearest stretch before a range that has no episode, or else after it. It is as long as the
// range if there is room, and at least a minute.
function calmFor(range) {
  const isCalm = (step) => !episodesIn(step).length;

  function nearest(candidates) {
    const chosen = [];
    let left = Math.max(sum(range.steps.map(({ start, end }) => end - start)), SHORTEST_CALM_S);
    for (const step of candidates) {
      if (left <= 0 || (chosen.length && !isCalm(step))) break;
      if (!isCalm(step)) continue;
      chosen.push(step);
      left -= step.end - step.start;
    }
    return chosen;
  }

  return rangeOf(nearest(steps.slice(0, steps.indexOf(range.steps[0])).reverse()).reverse())
    ?? rangeOf(nearest(steps.slice(steps.indexOf(range.steps.at(-1)) + 1)));
}

// The fewest lines that have just the range's steps, in the order in which a report sums them.
function linesOf(range) {
  const runs = [], lines = [];
  for (const { first, span } of [...range.steps].sort((a, b) => a.first - b.first)) {
    if (runs.at(-1)?.end === first) runs.at(-1).end += span;
    else runs.push({ first, end: first + span });
  }
  for (const { first, end } of runs) {
    for (let next = first; next < end; next += lines.at(-1).span) {
      lines.push(linesFrom.get(next).find(({ span }) => next + span <= end));
    }
  }
  return lines;
}

async function linesAdd(range, by) {
  const { lineDecode, lineFree, sumAdd } = await loading, lines = linesOf(range);
  const values = await Promise.all(lines.map((line) => decoded.has(line) || unpack(line.text)));
  lines.forEach((line, i) => {
    const interval = decoded.get(line) ?? lineDecode(values[i]);
    if (!interval) throw new Error("a line of the recording is damaged");
    decoded.delete(line);
    decoded.set(line, interval);
  });
  for (const line of lines) sumAdd(decoded.get(line), page.groupings.indexOf(by));
  for (const [line, interval] of decoded) {
    if (decoded.size <= LINES_KEPT) break;
    lineFree(interval);
    decoded.delete(line);
  }
}

// The module has only one sum, so each waits for the one before it.
function summed(range, by, take) {
  const result = lastSum.then(() => linesAdd(range, by)).then(async () => take(await loading));
  lastSum = result.catch(() => {});
  return result;
}

// Each resolves to what its namesake in view.h makes.
const viewOf = async (range) => (
  range.isWhole ? page.view : summed(range, page.view.by, (code) => code.sumTakeView()));
const groupsOf = (range, by) => summed(
  range, by, (code) => code.sumTakeGroups(page.groupings.indexOf(page.view.by)));
