// SPDX-License-Identifier: MIT
// Everything but the charts: the headline figures, the verdict, and the tables.
/* global report, points, element, styled, legendEntry, sum, formatBytes, formatCount, formatNs,
   formatPid, formatSeconds, formatShare, formatTime */
"use strict";

const TIME_PARTS = {
  cpu: ["on a CPU", "series-2"], runqueue: ["waiting for a CPU", "series-4"],
  locks: ["spinlocks and LWLocks", "series-1"],
  heavyweight_locks: ["heavyweight locks", "series-3"],
  io: ["I/O", "sync"], client: ["client", "series-0"], idle: ["idle", "line"],
};
const ROWS_SHOWN = 10;
const PIDS_SHOWN = 3;

function showHeader() {
  const { vitals, server, seconds } = report;
  const duration = (share) => formatSeconds(share === null ? null : share * seconds);
  const figures = {
    "Commits a second": formatCount(vitals.commits), "Without commits": duration(vitals.stalled),
    "Backends": formatCount(seconds ? report.backend_seconds / seconds : null),
    "Host CPU busy": formatShare(vitals.cpu), "Most dirty memory": formatBytes(vitals.dirty),
  };
  document.title = `pgstall: PostgreSQL ${server.version}, ${formatTime(points[0].start)}`;
  document.getElementById("title").append(`Waits in PostgreSQL ${server.version}`);
  document.getElementById("range").append(
    `${formatTime(points[0].start)} to ${formatTime(points.at(-1).end)} UTC, ` +
    `${formatSeconds(seconds)} recorded, pid ${formatPid(server)}${server.exited ? " (exited)" : ""}` +
    (report.gap_note ? `. ${report.gap_note}` : ""));
  document.getElementById("figures").append(...Object.entries(figures).map(([name, value]) => (
    element("div", {}, element("dt", {}, name), element("dd", {}, value)))));
}

function showVerdict() {
  const { summary, next_step: nextStep, time, findings, unexplained } = report.verdict;
  const next = (text) => (text ? element("p", {}, element("b", {}, "Next: "), text) : "");
  const parts = Object.entries(time).filter(([, part]) => part.share >= 0.0005).map(
    ([name, part]) => [...TIME_PARTS[name] ?? [name, "series-5"], part]);
  document.getElementById("verdict").append(
    element("p", { className: "summary" }, summary), next(nextStep),
    element("div", { className: "split" }, ...parts.map(([, colour, part]) => (
      styled(element("div"), { flex: part.share * 100, background: `var(--${colour})` })))),
    element("div", { className: "legend" }, "Backend time:", ...parts.map(([name, hue, part]) => (
      legendEntry(hue, `${name} ${part.estimate ? "~" : ""}${formatShare(part.share)}`)))),
    ...findings.map((finding) => element(
      "div", { className: "finding" },
      element("h3", {}, `${finding.title} (${formatShare(finding.share)} of working time)`),
      element("p", {}, finding.evidence),
      finding.who ? element("p", {}, element("b", {}, "Who: "), finding.who) : "",
      next(finding.next_step))),
    unexplained.length ? element("p", { className: "muted" }, `Cause unknown: ${unexplained.map(
      ({ name, share }) => `${name} (${formatShare(share)})`).join(", ")}.`) : "");
}

function compare(a, b) {
  return typeof a === "string" ? b.localeCompare(a) : (b ?? -1) - (a ?? -1);
}

function makeRow(columns, row, open) {
  const cells = columns.map(([, field, format]) => element("td", {}, format(row[field], row)));
  const line = element("tr", {}, ...cells), body = element("tbody", {}, line);
  if (!open) return body;
  const button = element("button", { ariaExpanded: "false" }, ...cells[0].childNodes);
  cells[0].append(button, element("small", {}, row.place ?? ""));
  line.className = "opens";
  line.onclick = () => {
    button.ariaExpanded = String(!line.nextSibling);
    if (line.nextSibling) line.nextSibling.remove();
    else body.append(element("tr", {}, element("td", { colSpan: columns.length }, open(row))));
  };
  return body;
}

// A column is [title, field, format]. `open` makes what a row opens into.
function makeTable(columns, rows, open) {
  const entries = rows.map((row) => ({ row, body: makeRow(columns, row, open) }));
  const heads = columns.map(([title]) => element("th", {}, element("button", {}, title)));
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...heads)));
  heads.forEach((head, i) => head.addEventListener("click", () => {
    const field = columns[i][1], usual = i ? "descending" : "ascending";
    const unusual = i ? "ascending" : "descending";
    const order = head.ariaSort === usual ? unusual : usual, sign = order === "descending" ? 1 : -1;
    heads.forEach((other) => { other.ariaSort = other === head ? order : null; });
    entries.sort((a, b) => sign * compare(a.row[field], b.row[field]));
    table.append(...entries.map((entry) => entry.body));
  }));
  table.append(...entries.map((entry) => entry.body));
  return table;
}

function makeHistogram(lock) {
  const counts = new Map();
  for (const { le_ns: ns, count } of lock.histogram) {
    const power = Math.ceil(Math.log2(ns));
    counts.set(power, (counts.get(power) ?? 0) + count);
  }
  const most = Math.max(...counts.values()), grid = element("div", { className: "histogram" });
  for (let power = Math.min(...counts.keys()); power <= Math.max(...counts.keys()); power++) {
    const count = counts.get(power) ?? 0;
    // One row stands for a run of empty ones.
    if (!count && !counts.has(power + 1)) continue;
    grid.append(element("span", {}, `\u2264 ${formatNs(2 ** power)}`),
                styled(element("div"), { width: `${100 * count / most}%`, opacity: count && 1 }),
                element("span", {}, formatCount(count)));
  }
  return grid;
}

function makeHolders(lock) {
  if (!lock.holders_known) return "Not known: the overhead guard had dropped holders.";
  const rows = [...new Set(lock.holders.map((holder) => holder.state))].map((state) => {
    const holders = lock.holders.filter((holder) => holder.state === state);
    const pids = holders.filter((holder) => holder.pid).map(formatPid);
    const named = pids.slice(0, PIDS_SHOWN).join(", ") + (pids.length > PIDS_SHOWN ? ", ..." : "");
    return { who: named ? `${state}: pid ${named}` : state,
             ns: sum(holders.map((holder) => holder.wait_ns))
                 - (state === "unknown" ? lock.unexamined_ns : 0) };
  }).filter((row) => row.ns > 0);
  if (lock.unexamined_ns) rows.push({ who: "not sought: overhead guard", ns: lock.unexamined_ns });
  if (lock.runqueue_ns) rows.push({ who: "none: the waiter lacked a CPU", ns: lock.runqueue_ns });
  return makeTable([["Holder", "who", String], ["Time", "ns", formatNs],
                    ["Share", "ns", (ns) => formatShare(lock.wait_ns ? ns / lock.wait_ns : null)]],
                   rows.sort((a, b) => b.ns - a.ns));
}

function openLock(lock) {
  const part = (title, content) => element("div", {}, element("h3", {}, title), content);
  const tags = lock.lock_tags.slice(0, ROWS_SHOWN).map((tag) => (
    { name: `${tag.type} ${tag.object ?? "(others)"}`, waits: tag.waits }));
  return element(
    "div", { className: "detail" },
    part("Waits by length", makeHistogram(lock)), part("What the holder did", makeHolders(lock)),
    part(`By ${report.by}`, makeTable([
      [report.by[0].toUpperCase() + report.by.slice(1), "label", String],
      ["Waits", "waits", formatCount], ["Waited", "wait_ns", formatNs],
      ["Caused", "caused_ns", formatNs]], lock.groups)),
    tags.length ? part("Heavyweight locks being taken", makeTable(
      [["Object", "name", String], ["Waits", "waits", formatCount]], tags)) : "");
}

function showActivity() {
  const sampled = (ns) => `~${formatNs(ns)}`;
  const owners = (title) => [
    [title, "label", String], ["Spent on", "spent_on", String], ["Active", "active_ns", sampled]];
  const columns = {
    roots: [["Root", "label", String], ["State", "state", String], ["For", "object", String],
            ["Most blocked", "most_blocked", formatCount], ["Waited", "wait_ns", sampled]],
    wait_events: [
      ["Event", "label", String], ["Waits", "waits", formatCount], ["Total", "ns", formatNs],
      ["In the background", "background_ns", formatNs], ["p50", "p50_ns", formatNs],
      ["p99", "p99_ns", formatNs], ["Max", "max_ns", formatNs]],
    statements: owners("Statement"), sessions: owners("Session"),
  };
  for (const [name, rows] of Object.entries(report.tables)) {
    const section = document.getElementById(name);
    section.hidden = !rows.length;
    section.append(makeTable(columns[name], rows, name === "wait_events" ? makeHistogram : null));
  }
}

function showTables() {
  const mark = report.hot === "sampled" ? "~" : report.overhead?.hot_off_ns ? ">" : "";
  const estimate = (format) => (value) => (value === null ? "" : mark) + format(value);
  const atLeast = (ns, lock) => (ns !== null && lock.lower_bound ? ">" : "") + formatNs(ns);
  const hidden = report.lock_count - report.locks.length;
  document.getElementById("locks").append(
    report.locks.length ? makeTable([
      ["Lock", "label", String], ["Waits", "waits", formatCount], ["Total", "wait_ns", atLeast],
      ["Backend time", "backend_share", formatShare], ["p50", "p50_ns", atLeast],
      ["p99", "p99_ns", atLeast], ["Max", "max_ns", atLeast],
      ...report.locks.some((lock) => lock.open_ns) ? [["Still waiting", "open_ns", formatNs]] : [],
      ["Acquired", "acquires", estimate(formatCount)]], report.locks, openLock)
                        : "Nobody waited for one.",
    hidden ? element("p", { className: "muted" }, `${hidden} more are in --format json.`) : "");
  const tables = document.getElementById("hash-tables");
  tables.hidden = !report.hash_tables.length;
  tables.append(makeTable([
    ["Table", "name", String], ["Scope", "shared", (shared) => (shared ? "shared" : "local")],
    ["Lookups", "lookups", estimate(formatCount)], ["CPU time", "time_ns", estimate(formatNs)],
  ], report.hash_tables));
}

function showNotes() {
  const notes = [
    "~ marks an estimate and > a lower bound. Commits include rollbacks and read-only ones.",
    ...report.overhead ? [`Tracing cost ~${formatShare(report.overhead.share)} of the server's CPU `
                          + "time, or of one CPU while that was more."] : [],
    ...report.server.crash_restarts ? [`Restarts after a crash: ${report.server.crash_restarts}.`]
                                    : [],
    ...Object.entries(report.lost).filter(([, count]) => count).map(
      ([name, count]) => `Lost: ${count} ${name.replaceAll("_", " ")}.`),
    ...report.unavailable.map(({ what, reason }) => `Not measured: ${what}: ${reason}.`)];
  document.getElementById("notes").append(...notes.map((note) => element("p", {}, note)));
}

showHeader();
showVerdict();
showActivity();
showTables();
showNotes();
