// SPDX-License-Identifier: MIT
// The charts, which share one time axis. Each has a legend that reads out a column or the range.
/* exported charts, drawCharts, readOut, secondsAt */
/* global Dygraph, page, byId, element, styled, swatch, steps, points, gaps, columnsOf, averageOver,
   averageMix, within, middleOf, stackOf, pointerModel, select, formatAverage, formatBytes,
   formatCount, formatNs, formatShare */
"use strict";

const PIXELS_A_COLUMN = 3;
const AXIS_WIDTH = 46;
const PHASES = { write: "Checkpoint writes", sync: "Checkpoint syncs", autovacuum: "Autovacuum" };

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const msOf = (seconds) => page.origin_ms + seconds * 1000;
const secondsAt = (graph, x) => (graph.toDataXCoord(x) - page.origin_ms) / 1000;

// Of the values that are known, or else null. `choose` is Math.min or Math.max.
function extreme(choose, { items }, field) {
  let chosen = null;
  for (const item of items) {
    const value = item[field];
    if (value !== null) chosen = chosen === null ? value : choose(chosen, value);
  }
  return chosen;
}

// What is drawn: {range, calm, stretch}. The stretch is the range with some of its surroundings.
let drawn;

function fillStretch(canvas, graph, { start, end }, top, height, least = 1) {
  const left = Math.round(graph.toDomXCoord(msOf(start)));
  canvas.fillRect(left, top, Math.max(Math.round(graph.toDomXCoord(msOf(end))) - left, least),
                  height);
}

// A label stays inside the plot, and has a rim of the background so that it shows on any fill.
function label(canvas, area, text, x, y) {
  const left = Math.max(Math.min(x, area.x + area.w - canvas.measureText(text).width - 2), area.x);
  Object.assign(canvas, { strokeStyle: colour("card"), fillStyle: colour("text"), lineWidth: 3 });
  canvas.strokeText(text, left, y);
  canvas.fillText(text, left, y);
}

function dashed(canvas, from, to) {
  Object.assign(canvas, { strokeStyle: colour("text"), lineWidth: 1 });
  canvas.setLineDash([5, 4]);
  canvas.beginPath();
  canvas.moveTo(...from);
  canvas.lineTo(...to);
  canvas.stroke();
  canvas.setLineDash([]);
}

function markEvents(chart, canvas, area, graph) {
  const isShown = ({ start, end }) => end >= drawn.stretch.start && start <= drawn.stretch.end;
  const x = (seconds) => Math.round(graph.toDomXCoord(msOf(seconds))) + 0.5;
  for (const { items } of chart.columns) {
    const event = items.find((item) => item.restarted || item.crashed);
    if (!event) continue;
    dashed(canvas, [x(event.start), area.y], [x(event.start), area.y + area.h]);
    label(canvas, area, event.crashed ? "crash" : "restart", x(event.start) + 4, area.y + 30);
  }
  canvas.fillStyle = colour("episode");
  for (const [start, end] of page.troubled) {
    fillStretch(canvas, graph, { start, end }, area.y, 4, 3);
  }
  if (drawn.calm && isShown(drawn.calm)) {
    canvas.fillStyle = colour("muted");
    fillStretch(canvas, graph, drawn.calm, area.y, 4, 3);
    label(canvas, area, "calm", x(drawn.calm.start) + 2, area.y + 16);
  }
}

function markCpus(chart, canvas, area, graph) {
  if (!page.cpus) return;
  const words = `${formatCount(page.cpus)} CPU${page.cpus === 1 ? "" : "s"}`;
  const y = Math.round(graph.toDomYCoord(page.cpus)) + 0.5;
  if (y >= area.y) dashed(canvas, [area.x, y], [area.x + area.w, y]);
  label(canvas, area, y >= area.y ? words : `${words}, above this chart`, Infinity,
        Math.max(y - 4, area.y + 16));
}

// A chart's `plan` takes its columns, and returns what to draw and what its legend has.
// A series is {colour, value(column)}. An entry is {name, colour, of(column), over(items)}.
function stackPlan(columns, cpus) {
  const stack = stackOf(columns);
  let average;
  const peak = Math.max(0, ...columns.map((column) => column.busiest.mix[0]));
  // With many more CPUs than active sessions, their line would flatten the chart.
  const top = Math.max(peak, cpus <= 4 * peak || peak < 1 ? cpus : 0) * 1.15 || 1;
  return {
    options: { valueRange: [0, top] },
    series: stack.map((one) => ({ ...one, value: (column) => one.value(column.busiest) })),
    entries: stack.map((one) => ({
      ...one, of: (column) => formatAverage(one.value(column.busiest)),
      over: (items) => formatAverage(one.value(average ?? (average = averageMix(items)))),
    })),
  };
}

// A column of several points is solid up to their least, and pale up to their greatest.
function commitsPlan(columns) {
  const least = (column) => column.fewestCommits, most = (column) => column.mostCommits;
  for (const column of columns) {
    column.fewestCommits = extreme(Math.min, column, "commits");
    column.mostCommits = extreme(Math.max, column, "commits");
  }
  return {
    options: { valueRange: [0, Math.max(1, ...columns.map(most)) * 1.15] },
    series: [{ colour: colour("commits"), value: least },
             { colour: colour("commits-pale"), value: (column) => most(column) - least(column) }],
    entries: [{
      name: "Commits", colour: colour("commits"),
      of: (column) => [...new Set([least(column), most(column)].map(formatCount))].join(" to "),
      over: (items) => formatCount(averageOver(items, (item) => item.commits)),
    }, ...points.some((point) => point.stalled)
      ? [{ name: "Stalled", colour: colour("stalled") }] : []],
  };
}

function markShares(chart, canvas, graph, field, top, height) {
  canvas.fillStyle = colour(field);
  for (const column of chart.columns) {
    if (column.items.some((item) => item[field])) fillStretch(canvas, graph, column, top, height);
  }
}

// Row n of the heat map holds the waits up to first_edge_ns * 2 ** n, and over half of that.
function heatPlan(columns) {
  for (const column of columns) {
    column.heat = [];
    for (const { heat, start, end } of column.items) {
      heat.forEach((count, row) => {
        if (count) column.heat[row] = Math.max(column.heat[row] ?? 0, count / (end - start || 1));
      });
    }
  }
  const rows = [...new Set(columns.flatMap((column) => Object.keys(column.heat).map(Number)))];
  const hottest = Math.max(1, ...columns.map((column) => Math.max(...column.heat.flat())));
  return {
    hottest,
    options: { valueRange: rows.length ? [Math.min(...rows) - 1, Math.max(...rows) + 1] : [3, 14] },
    entries: rows.length
      ? [{ name: `Up to ${formatCount(hottest)} a second`, colour: colour("heat") }] : [],
  };
}

function markHeat(chart, canvas, area, graph) {
  canvas.fillStyle = colour("heat");
  for (const column of chart.columns) {
    column.heat.forEach((rate, row) => {
      const top = Math.round(graph.toDomYCoord(row));
      canvas.globalAlpha = 0.1 + 0.9 * Math.log1p(rate) / Math.log1p(chart.plan.hottest);
      fillStretch(canvas, graph, column, top, Math.round(graph.toDomYCoord(row - 1)) - top);
    });
  }
  canvas.globalAlpha = 1;
}

const powersOfTen = (low, high) => Array.from({ length: 13 }, (_, power) => (
  { v: Math.log2(10 ** power / page.excerpt.first_edge_ns), label: formatNs(10 ** power) }
)).filter((tick) => tick.v >= low && tick.v <= high);

// Each column has its greatest value. `fields` are [name, field, colour].
function peaksPlan(fields, format, options) {
  const value = (field) => (column) => extreme(Math.max, column, field);
  return {
    options: { stackedGraph: false, ...options },
    series: fields.map(([, field, hue]) => ({ colour: colour(hue), value: value(field) })),
    entries: fields.map(([name, field, hue]) => ({
      name, colour: colour(hue), of: (column) => format(value(field)(column)),
      over: (items) => format(averageOver(items, (item) => item[field])),
    })),
  };
}

const charts = [{
  title: page.has_sessions ? "Active sessions by wait event" : "Working backends by wait",
  height: 200, items: points, isStack: true, hasTimes: true,
  makePlan: (columns) => stackPlan(columns, page.cpus ?? 0), marks: [markCpus, markEvents],
}, {
  title: "Commits a second", height: 70, items: points, makePlan: commitsPlan,
  marks: [(chart, canvas, area, graph) => markShares(chart, canvas, graph, "stalled", area.y, 5)],
}, {
  title: "Checkpoints", height: 42, items: points, hasTimes: true,
  axis: { ticker: () => [] },
  makePlan: () => ({ options: { valueRange: [0, 1] }, entries: [
    ...Object.entries(PHASES).map(([field, name]) => ({ name, colour: colour(field) })),
    ...gaps.length ? [{ name: "Not traced", colour: colour("line") }] : []] }),
  marks: [(chart, canvas, area, graph) => {
    markShares(chart, canvas, graph, "write", area.y, area.h / 2);
    markShares(chart, canvas, graph, "sync", area.y, area.h / 2);
    markShares(chart, canvas, graph, "autovacuum", area.y + area.h / 2, area.h / 2);
  }],
}, {
  title: "Backends waiting for a spinlock or LWLock", height: 110, items: steps, isMore: true,
  isStack: true, makePlan: (columns) => stackPlan(columns, 0),
}, {
  title: "Length of those waits", height: 120, items: steps, isMore: true, makePlan: heatPlan,
  axis: { ticker: powersOfTen, drawGrid: false }, marks: [markHeat],
}, {
  title: "The host's CPUs", height: 70, items: points, isMore: true,
  axis: { axisLabelFormatter: formatShare },
  makePlan: () => peaksPlan([["Busy", "cpu", "cpu"], ["I/O wait", "iowait", "io"]], formatShare,
                            { valueRange: [0, 1.15], fillGraph: false, strokeWidth: 1.5 }),
}, {
  title: "The host's dirty memory", height: 90, items: points, isMore: true, hasTimes: true,
  axis: { axisLabelFormatter: (bytes) => formatBytes(bytes).replace(/ |iB/g, "") },
  makePlan: () => peaksPlan([["Dirty", "dirty", "muted"]], formatBytes,
                            { includeZero: true, labelsKMG2: true }),
}];

// Runs after the library has drawn the series, to mark what is not a series.
function overlay(chart, { seriesIndex, drawingContext: canvas, plotArea: area, dygraph: graph }) {
  const { range, stretch } = drawn;
  if (seriesIndex) return;
  canvas.font = "11px system-ui, sans-serif";
  canvas.fillStyle = colour("line");
  for (const gap of gaps) fillStretch(canvas, graph, gap, area.y, area.h, 2);
  Object.assign(canvas, { fillStyle: colour("card"), globalAlpha: 0.5 });
  if (range && !range.isWhole) {
    fillStretch(canvas, graph, { start: stretch.start, end: range.start }, area.y, area.h, 0);
    fillStretch(canvas, graph, { start: range.end, end: stretch.end }, area.y, area.h, 0);
  }
  canvas.globalAlpha = 1;
  for (const mark of chart.marks ?? []) mark(chart, canvas, area, graph);
}

// A column is flat from its start to its end, and nothing is drawn where nothing was recorded.
function rowsOf(columns, series) {
  const row = (seconds, values) => [new Date(msOf(seconds)), ...values], none = series.map(() => 0);
  const rows = columns.flatMap((column, i) => {
    const values = series.map((one) => one.value(column) ?? 0), next = columns[i + 1];
    return [row(column.start, values),
            ...next && !next.followsGap ? [] : [row(column.end, none)]];
  });
  return rows.length ? rows : [row(drawn.stretch.start, none)];
}

function mount(chart) {
  chart.moment = element("span", { className: "moment muted" });
  chart.legend = element("div", { className: chart.isStack ? "legend stack" : "legend" });
  chart.box = styled(element("div", { className: "chart" }), { height: `${chart.height}px` });
  const heading = element("div", { className: "heading" }, element("h3", {}, chart.title),
                          chart.isStack ? chart.moment : chart.legend);
  const parts = [heading, chart.box, ...chart.isStack ? [chart.legend] : []];
  if (chart.isMore) byId("more").append(...parts);
  else byId("more").before(...parts);
}

// Between whole seconds the library's own labels have no hour or minute, and look like amounts.
function timeLabel(date, granularity, ...rest) {
  if (granularity >= Dygraph.Granularity.SECONDLY) {
    return Dygraph.dateAxisLabelFormatter(date, granularity, ...rest);
  }
  return date.toISOString().slice(11, 23).replace(/\.?0{0,3}$/, "");
}

// dygraphs would take its own labels for markup, so it gets none of the names.
const fixedOptions = (chart) => ({
  legend: "never", labelsUTC: true, stepPlot: true, stackedGraph: true, fillGraph: true,
  fillAlpha: 1, strokeWidth: 0, highlightCircleSize: 0, rightGap: 2, axisLabelFontSize: 11,
  plotter: [Dygraph.Plotters.fillPlotter, Dygraph.Plotters.linePlotter,
            (event) => overlay(chart, event)],
  axes: {
    x: { drawAxis: Boolean(chart.hasTimes), drawGrid: false, pixelsPerLabel: 80,
         axisLabelFormatter: timeLabel },
    y: { axisLabelWidth: AXIS_WIDTH, pixelsPerLabel: 26, axisLabelFormatter: formatCount,
         ...chart.axis },
  },
  interactionModel: pointerModel,
  zoomCallback: (from, to) => select((from - page.origin_ms) / 1000, (to - page.origin_ms) / 1000),
});

function drawChart(chart, columnsFor) {
  if (!chart.box) mount(chart);
  chart.columns = columnsFor(chart);
  chart.plan = chart.makePlan(chart.columns);
  // The library stacks the last series lowest.
  const series = [...chart.plan.series ?? [{ colour: colour("line"), value: () => 0 }]].reverse();
  const file = rowsOf(chart.columns, series), options = {
    labels: ["time", ...series.map((_, i) => `s${i}`)], colors: series.map((one) => one.colour),
    dateWindow: [msOf(drawn.stretch.start), msOf(drawn.stretch.end)],
    gridLineColor: colour("line"), axisLineColor: colour("line"), ...chart.plan.options,
  };
  if (chart.graph) chart.graph.updateOptions({ file, ...options });
  else chart.graph = new Dygraph(chart.box, file, { ...fixedOptions(chart), ...options });

  const items = drawn.range ? within(chart.items, drawn.range, middleOf, middleOf) : [];
  chart.readouts = chart.plan.entries.map((entry) => (
    { entry, usual: entry.over?.(items) ?? "", node: element("b") }));
  chart.legend.replaceChildren(...chart.readouts.map(({ entry, node }) => element(
    "span", { title: entry.name }, swatch(entry.colour), element("span", {}, entry.name),
    entry.of ? node : "")));
}

// Has the legends show the columns at a moment, or with null their averages over the range.
function readOut(seconds) {
  for (const chart of charts.filter((one) => one.graph)) {
    const column = chart.columns.find(({ start, end }) => start <= seconds && seconds < end);
    for (const { entry, usual, node } of chart.readouts) {
      if (seconds === null) node.textContent = usual;
      else node.textContent = column ? entry.of?.(column) : "n/a";
    }
  }
}

// Without arguments, it draws the same again.
function drawCharts(shown = drawn) {
  const count = byId("charts").clientWidth / PIXELS_A_COLUMN, columns = new Map();
  const columnsFor = ({ items }) => (
    columns.get(items) ?? columns.set(items, columnsOf(items, shown.stretch, count)).get(items));
  drawn = shown;
  for (const chart of charts) if (!chart.isMore || byId("more").open) drawChart(chart, columnsFor);
}
