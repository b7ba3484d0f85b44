// SPDX-License-Identifier: MIT
// What the page's scripts share. Names come from the server, so they are only ever text nodes.
/* exported report, element, styled, legendEntry, sum, formatBytes, formatCount, formatNs,
   formatPid, formatSeconds, formatShare, formatTime */
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

function legendEntry(colour, ...children) {
  const swatch = styled(element("i", { className: "swatch" }), { background: `var(--${colour})` });
  return element("span", {}, swatch, ...children);
}

// Three significant digits, in the first unit that needs no more.
function scaled(value, units, step = 1000) {
  if (value === null) return "n/a";
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return (value >= 100 ? Math.round(value) : Number(value.toPrecision(3))) + units[unit];
}

const formatCount = (count) => scaled(count, ["", "k", "M", "G", "T"]);
const formatNs = (ns) => scaled(ns, [" ns", " \u00b5s", " ms", " s"]);
const formatBytes = (bytes) => scaled(bytes, [" B", " KiB", " MiB", " GiB", " TiB"], 1024);
const formatPid = ({ pid, inner_pid: inner }) => (inner ? `${pid} (${inner} inside)` : `${pid}`);
const formatTime = (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " ");

function formatShare(share) {
  if (share === null) return "n/a";
  if (share > 0 && share < 0.0005) return "<0.1%";
  return `${(share * 100).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

function formatSeconds(seconds) {
  if (seconds === null || seconds < 600) return scaled(seconds, [" s"]);
  return seconds < 7200 ? scaled(seconds / 60, [" min"]) : scaled(seconds / 3600, [" h"]);
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
