// SPDX-License-Identifier: MIT
// The timeline: charts that share one time axis, its zoom and its shading.
/* global Dygraph, report, element, styled, legendEntry, formatBytes, formatCount, formatNs,
   formatSeconds, formatShare, formatTime */
"use strict";

const { points, series, waits, first_edge_ns: firstEdgeNs } = report.timeline;
const PHASES = { write: "checkpoint write", sync: "checkpoint sync", autovacuum: "autovacuum",
                 stalled: "no commits" };
const HINT = "Drag to zoom; double-click to zoom out. Times are UTC.";
const GAP_MS = 1000;

points.sort((a, b) => a.start - b.start);

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

const followsGap = (point, before) => point.restarted || point.start - before.end >= GAP_MS;
const gaps = points.slice(1).flatMap((point, i) => (
  followsGap(point, points[i]) ? [{ start: points[i].end, end: point.start }] : []));

// A point is a step from its start to its end, and nothing is drawn where nothing was recorded.
function steps(values) {
  return points.flatMap((point, i) => {
    const next = points[i + 1], row = [new Date(point.start), ...values(point)];
    if (next && !followsGap(next, point)) return [row];
    const end = [new Date(point.end), ...values(point)];
    return next ? [row, end, [new Date(point.end + 1), ...values(point).map(() => NaN)]]
                : [row, end];
  });
}

function eachColumn(graph, draw, columns = points) {
  for (const point of columns) {
    const left = Math.round(graph.toDomXCoord(point.start));
    draw(point, left, Math.round(graph.toDomXCoord(point.end)) - left);
  }
}

// Checkpoints fill the height and autovacuum the lower half, so that both show at once.
function shade(canvas, area, graph) {
  const bands = { write: [0, area.h, 0.22], sync: [0, area.h, 0.3],
                  autovacuum: [area.h / 2, area.h / 2, 0.22], stalled: [0, 6, 1] };
  for (const [phase, [top, height, alpha]] of Object.entries(bands)) {
    canvas.fillStyle = colour(phase);
    eachColumn(graph, (point, left, width) => {
      if (!point[phase]) return;
      canvas.globalAlpha = alpha * (0.6 + 0.4 * Math.min(point[phase], 1));
      canvas.fillRect(left, area.y + top, Math.max(width, 1), height);
    });
  }
  canvas.globalAlpha = 1;
  canvas.fillStyle = colour("line");
  eachColumn(graph, (_, left, width) => canvas.fillRect(left, area.y, Math.max(width, 2), area.h),
             gaps);
}

// Row n of the heat map holds the waits up to firstEdgeNs * 2 ** n, and over half of that.
const heatRate = (point, count) => count * 1000 / Math.max(point.end - point.start, 1);
const usedRows = points.flatMap((point) => point.heat.length
  ? [point.heat.findIndex((count) => count), point.heat.length - 1] : []);
const heatRange = usedRows.length ? [Math.min(...usedRows) - 1, Math.max(...usedRows)] : [3, 14];
const hottest = Math.max(1, ...points.map((point) => heatRate(point, Math.max(0, ...point.heat))));

function drawHeat(canvas, area, graph) {
  canvas.fillStyle = colour("heat");
  eachColumn(graph, (point, left, width) => point.heat.forEach((count, row) => {
    if (!count) return;
    const top = Math.round(graph.toDomYCoord(row));
    canvas.globalAlpha = 0.1 + 0.9 * Math.log1p(heatRate(point, count)) / Math.log1p(hottest);
    canvas.fillRect(left, top, width, Math.round(graph.toDomYCoord(row - 1)) - top);
  }));
  canvas.globalAlpha = 1;
}

function powersOfTen(low, high) {
  return Array.from({ length: 13 }, (_, power) => (
    { v: Math.log2(10 ** power / firstEdgeNs), label: formatNs(10 ** power) }
  )).filter((tick) => tick.v >= low && tick.v <= high);
}

// The last name stands for all the rest.
const stacked = (title, names, field) => ({
  title, height: 150, names,
  colours: names.map((_, i) => `series-${i + 1 < names.length ? i : 5}`),
  values: (point) => point[field], formats: names.map(() => formatCount),
  options: { stackedGraph: true, fillAlpha: 0.55 },
});

const CHARTS = [{
  title: "Commits a second", height: 130, names: [""], colours: ["series-0"],
  values: (point) => [point.commits], formats: [formatCount],
},
...waits.length ? [stacked("Active sessions by wait event (sampled)", waits, "active")] : [],
stacked("Backends waiting for a spinlock or LWLock", series, "waiting"), {
  title: "Length of waits", height: 150, names: [`up to ${formatCount(hottest)} waits a second`],
  colours: ["heat"], values: () => [heatRange[0]], formats: [],
  axis: { ticker: powersOfTen, drawGrid: false },
  options: { underlayCallback: drawHeat, valueRange: heatRange, includeZero: false,
             strokeWidth: 0, fillGraph: false, yRangePad: 0 },
}, {
  title: "Host", height: 100, names: ["CPU busy", "I/O wait", "dirty memory"],
  colours: ["series-2", "series-3", "series-5"],
  values: (point) => [point.cpu, point.iowait, point.dirty],
  formats: [formatShare, formatShare, formatBytes], axis: { valueRange: [0, 1.02] },
  options: { fillGraph: false, series: { s2: { axis: "y2", strokePattern: [4, 3] } } },
}];

function showValues(ms) {
  const point = ms === null ? null : points.findLast((one) => one.start <= ms);
  document.getElementById("moment").textContent = point
    ? `${formatTime(point.start)} UTC, for ${formatSeconds((point.end - point.start) / 1000)}`
    : HINT;
  for (const chart of CHARTS) {
    chart.formats.forEach((format, i) => {
      chart.readouts[i].textContent = point ? ` ${format(chart.values(point)[i])}` : "";
    });
  }
}

const themed = (chart) => ({ colors: chart.colours.map(colour), gridLineColor: colour("line"),
                             axisLineColor: colour("line") });

function drawChart(chart) {
  const box = styled(element("div", { className: "chart" }), { height: `${chart.height}px` });
  chart.readouts = chart.names.map(() => element("b"));
  const legend = chart.names.map((name, i) => (
    name ? legendEntry(chart.colours[i], name, chart.readouts[i]) : chart.readouts[i]));
  document.getElementById("timeline").append(
    element("div", { className: "heading" }, element("h3", {}, chart.title),
            element("div", { className: "legend" }, ...legend)), box);
  const hasSecondAxis = Boolean(chart.options?.series), axisLabelWidth = 52;
  // dygraphs would take its own labels for markup, so it gets none of the names.
  return new Dygraph(box, steps(chart.values), {
    labels: ["time", ...chart.names.map((_, i) => `s${i}`)], legend: "never", labelsUTC: true,
    stepPlot: true, fillGraph: true, fillAlpha: 0.12, includeZero: true, strokeWidth: 1.25,
    highlightCircleSize: 2.5, underlayCallback: shade,
    rightGap: hasSecondAxis ? 5 : 5 + axisLabelWidth + 6,
    axes: {
      x: { drawGrid: false, pixelsPerLabel: 90 },
      y: { axisLabelWidth, pixelsPerLabel: 28, axisLabelFormatter: chart.formats[0] ?? formatNs,
           ...chart.axis },
      y2: { axisLabelWidth, axisLabelFormatter: formatBytes },
    },
    highlightCallback: (_, ms) => showValues(ms), unhighlightCallback: () => showValues(null),
    ...themed(chart), ...chart.options,
  });
}

document.getElementById("phases").append(
  ...Object.entries(PHASES).map(([phase, name]) => legendEntry(phase, name)),
  ...gaps.length ? [legendEntry("line", "not traced")] : []);
const graphs = CHARTS.map(drawChart);
showValues(null);
Dygraph.synchronize(graphs, { range: false });
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  graphs.forEach((graph, i) => graph.updateOptions(themed(CHARTS[i])));
});
