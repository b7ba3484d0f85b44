// SPDX-License-Identifier: MIT
// What the page's scripts share. Names come from the server, so they are only ever text nodes.
/* exported page, byId, element, styled, swatch, sum, bytesOf, unpack, formatAverage, formatBytes,
   formatClock, formatCount, formatInstant, formatNs, formatSeconds, formatShare, formatStretch */
/* global DecompressionStream */
"use strict";

const byId = (id) => document.getElementById(id);

// data.c makes this. Its times are in seconds from the recording's start, as are the scripts'.
const page = JSON.parse(byId("data").textContent);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

const swatch = (colour) => styled(element("i", { className: "swatch" }), { background: colour });
const sum = (values) => values.reduce((total, value) => total + value, 0);

function bytesOf(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

// The JSON value that pack.c packed.
async function unpack(base64) {
  const stream = new DecompressionStream("deflate"), writer = stream.writable.getWriter();
  const [value] = await Promise.all(
    [new Response(stream.readable).json(), writer.write(bytesOf(base64)), writer.close()]);
  return value;
}

// Three significant digits, in the first unit that needs no more.
function scaled(value, units, step = 1000) {
  if (value === null) return "n/a";
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return (value >= 100 ? Math.round(value) : Number(value.toPrecision(3))) + units[unit];
}

const formatCount = (count) => scaled(count, ["", "k", "M", "G", "T"]);
const formatBytes = (bytes) => scaled(bytes, [" B", " KiB", " MiB", " GiB", " TiB"], 1024);

// Time that was spent. It stays in seconds for as long as the verdict's does.
function formatNs(ns) {
  if (ns >= 99999e9) return `${Math.round(ns / 3600e9)} h`;
  return ns === 0 ? "0" : scaled(ns, [" ns", " \u00b5s", " ms", " s"]);
}

// A number of sessions.
function formatAverage(count) {
  if (count === null || count === 0 || count >= 99.95) return formatCount(count);
  return count < 0.005 ? "<0.01" : count.toFixed(count < 0.995 ? 2 : 1);
}

function formatShare(share) {
  if (share === null) return "n/a";
  if (share > 0 && share < 0.0005) return "<0.1%";
  return `${(share * 100).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

// The length of a stretch of time.
function formatSeconds(seconds) {
  if (seconds < 9.95) return `${Number(seconds.toPrecision(2))} s`;
  if (seconds < 179.5) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Number((seconds / 60).toFixed(1))} min`
                        : `${Number((seconds / 3600).toFixed(1))} h`;
}

const formatInstant = (seconds) => new Date(page.origin_ms + seconds * 1000).toISOString();

// With the date only if that is not the recording's first.
function formatClock(seconds) {
  const [date, time] = formatInstant(seconds).split(/[T.]/);
  return formatInstant(0).startsWith(date) ? time : `${date} ${time}`;
}

const formatStretch = ({ start, end }) => `${formatClock(start)} to ${formatClock(end)}`;
