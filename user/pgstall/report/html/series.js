// SPDX-License-Identifier: MIT
// The timeline's points, thinned to a chart's width without losing extremes, and waits' colours.
/* exported loadPoints, points, gaps, middleOf, within, columnsOf, averageOver, averageMix,
   stackOf, waitColour */
/* global page, unpack */
"use strict";

const NAMED_WAITS = 7;
const OTHER_COLOUR = "#98a1ac";

// Each type of wait has a hue, as in other tools, and the same shades serve light and dark.
const HUES = {
  CPU: ["#2f9e5b"],
  Lock: ["#d6453d", "#f08f86", "#96262c", "#e0609b"],
  LWLock: ["#e8862a", "#f2c14b", "#a5622a", "#bfa57a", "#8f8a24"],
  Spinlock: ["#b03fb5", "#de9be0"],
  IO: ["#2a6fdb", "#7fb2f5", "#2d4a94"],
  rest: ["#7a5cf0", "#1fa8a8", "#b7a6f7", "#8fd6cf", "#566273"],
};

const points = [], gaps = [];
const lastColours = new Map();

// A mix is [total, name, sessions, name, sessions, ...], where a name indexes page.waits.
async function loadPoints() {
  const share = (percent) => (percent === null ? null : percent / 100);
  let ms = 0;
  for (const [skipped, length, flags, commits, stalled, write, sync, autovacuum, cpu, iowait,
              dirtyMiB, mix] of await unpack(page.points)) {
    const start = (ms += skipped) / 1000, end = (ms += length) / 1000;
    const followsGap = Boolean(flags & 1) && points.length > 0;
    if (followsGap) gaps.push({ start: points.at(-1).end, end: start, restarted: flags & 2 });
    points.push({
      start, end, followsGap, restarted: flags & 2, crashed: flags & 4, commits, stalled, write,
      sync, autovacuum, cpu: share(cpu), iowait: share(iowait),
      dirty: dirtyMiB === null ? null : dirtyMiB * 2 ** 20, mix,
    });
  }
}

const middleOf = ({ start, end }) => (start + end) / 2;

// How many items come before the first that is `reached`, as all after it are too.
function countBefore(items, reached) {
  let low = 0, high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (reached(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Of items in order of time, those that overlap a stretch; or with middleOf, whose middle does.
function within(items, { start, end }, startOf = (item) => item.start, endOf = (item) => item.end) {
  return items.slice(countBefore(items, (item) => endOf(item) > start),
                     countBefore(items, (item) => startOf(item) >= end));
}

// Gathers the points or steps in a stretch into about `count` columns. None spans a gap.
function columnsOf(items, stretch, count) {
  const columns = [], width = (stretch.end - stretch.start) / count;
  let column;
  for (const item of within(items, stretch)) {
    const slot = Math.floor((middleOf(item) - stretch.start) / width);
    const followsGap = item.followsGap ?? item.start > column?.end + 1;
    if (slot !== column?.slot || followsGap) {
      columns.push(column = { slot, followsGap, start: item.start, items: [] });
    }
    column.items.push(item);
    column.end = item.end;
  }
  return columns;
}

// By time, of those for which the value is known.
function averageOver(items, value) {
  let total = 0, seconds = 0;
  for (const item of items) {
    const one = value(item);
    if (one === null) continue;
    total += one * (item.end - item.start);
    seconds += item.end - item.start;
  }
  return seconds ? total / seconds : null;
}

// An item whose mix is the average of theirs, in one pass: a day has very many.
function averageMix(items) {
  const sums = new Float64Array(page.waits.length);
  let total = 0, seconds = 0;
  for (const { start, end, mix } of items) {
    if (mix[0] === null) continue;
    seconds += end - start;
    total += mix[0] * (end - start);
    for (let i = 1; i < mix.length; i += 2) sums[mix[i]] += mix[i + 1] * (end - start);
  }
  return { mix: seconds ? [total / seconds, ...[...sums].flatMap((one, id) => [id, one / seconds])]
                        : [null] };
}

const huesOf = (name) => {
  const type = name.split(":")[0];
  return Object.keys(HUES).includes(type) ? HUES[type] : HUES.rest;
};

// That which a chart gave it, or else the first of its type.
const waitColour = (name) => lastColours.get(name) ?? huesOf(name)[0];

// A wait keeps its colour from one range to the next, unless another in the chart has it.
function coloursFor(names) {
  const colours = new Map(), isFree = (colour) => ![...colours.values()].includes(colour);
  for (const name of names.filter((one) => lastColours.has(one))) {
    if (isFree(lastColours.get(name))) colours.set(name, lastColours.get(name));
  }
  for (const name of names.filter((one) => !colours.has(one))) {
    colours.set(name, [...huesOf(name), ...HUES.rest, ...HUES.LWLock].find(isFree));
  }
  colours.forEach((colour, name) => lastColours.set(name, colour));
  return colours;
}

function sessionsIn(mix, id) {
  for (let i = 1; i < mix.length; i += 2) if (mix[i] === id) return mix[i + 1];
  return mix[0] === null ? null : 0;
}

// A wait's peak counts as well as its area, so that the cause of one short spike has a name.
function chiefWaits(mixes) {
  const scores = new Map(), peaks = new Map();
  for (const mix of mixes) {
    for (let i = 1; i < mix.length; i += 2) {
      scores.set(mix[i], (scores.get(mix[i]) ?? 0) + mix[i + 1] / mixes.length);
      peaks.set(mix[i], Math.max(peaks.get(mix[i]) ?? 0, mix[i + 1]));
    }
  }
  const score = (id) => scores.get(id) + peaks.get(id) / 10;
  return [...scores.keys()].sort((a, b) => score(b) - score(a)).slice(0, NAMED_WAITS);
}

// Gives each column its busiest item, and returns the series to stack, the lowest first.
function stackOf(columns) {
  for (const column of columns) {
    column.busiest = column.items.reduce((most, item) => (item.mix[0] > most.mix[0] ? item : most));
  }
  const ids = chiefWaits(columns.map((column) => column.busiest.mix));
  const colours = coloursFor(ids.map((id) => page.waits[id]));
  const order = (id) => (page.waits[id] === "CPU" ? "" : page.waits[id]);

  function rest({ mix }) {
    let left = mix[0];
    for (let i = 1; i < mix.length; i += 2) if (ids.includes(mix[i])) left -= mix[i + 1];
    // The parts were rounded one by one.
    return left === null || left > mix[0] / 1000 ? left : 0;
  }

  return [
    ...ids.sort((a, b) => order(a).localeCompare(order(b))).map((id) => ({
      name: page.waits[id], colour: colours.get(page.waits[id]),
      value: (item) => sessionsIn(item.mix, id),
    })),
    { name: "All the rest", colour: OTHER_COLOUR, value: rest },
  ];
}
