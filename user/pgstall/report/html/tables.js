// SPDX-License-Identifier: MIT
// The tables of a range: their columns, and what their rows open into.
/* exported showTables */
/* global page, byId, element, styled, sum, waitColour, groupsOf, makeTable, newTableState,
   formatAverage, formatCount, formatNs, formatShare */
"use strict";

const HOLDER_STATES = {
  preempted: "Preempted", throttled: "Throttled by its cgroup", faulting: "In a page fault",
  sleeping: "Asleep", stopped: "Stopped", running: "Running",
  unknown: "Not known, or the lock was free", unexamined: "Not sought, to save overhead",
  woken: "Gone: the waiter lacked a CPU",
};
const UNTIL_WOKEN = "The verdict counts a wait only until the waiter is woken, and only for " +
  "backends. The total goes on until the waiter has a CPU again.";


// A bar is never full for fewer sessions, so that the greatest of some trifles still looks small.
const FULL_BAR_SESSIONS = 0.25;

const tableStates = new Map();
let grouping = ["lock", "class"].includes(page.view.by) ? "query" : page.view.by;

const field = (name) => (row) => row[name];
const text = (title, name, more) => ({ title, value: field(name), isText: true, ...more });
const figure = (title, name, format) => ({ title, value: field(name), format });
const minor = (...column) => ({ ...figure(...column), isMinor: true });
const marked = (mark, format) => (value) => (value === null ? "" : mark) + format(value);
const sampledNs = marked("~", formatNs);

function makeHistogram({ histogram }) {
  const counts = new Map();
  for (const { le_ns: ns, count } of histogram) {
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
  return counts.size ? grid : "No wait has ended.";
}

const part = (title, content) => element("div", {}, element("h3", {}, title), content);
const detail = (...parts) => element("div", { className: "detail" }, ...parts);

function makeHolders({ holder, holders, wait_ns: waitNs }) {
  if (!holders) return holder;
  if (!holders.length) return "Not known until a wait ends.";
  return makeTable(
    [text("The holder was", "label"), figure("Time", "ns", formatNs),
     figure("Share", "ns", (ns) => formatShare(waitNs ? ns / waitNs : null))],
    holders.map(({ state, pids, ns }) => (
      { label: HOLDER_STATES[state], note: pids && `pid ${pids}`, ns }
    )).sort((a, b) => b.ns - a.ns));
}

// `groups` gives a promise of every lock's groups, by the grouping that is chosen.
function makeGroups(lock, groups) {
  const box = element("div"), choice = element(
    "select", { ariaLabel: "Grouping" }, ...page.groupings.slice(2).filter(
      (by) => by !== "caller" || page.has_stacks).map(
      (by) => element("option", { selected: by === grouping }, by)));

  async function update() {
    const by = grouping = choice.value, title = by[0].toUpperCase() + by.slice(1);
    box.ariaBusy = "true";
    const rows = await groups(by).then((all) => all[lock.id], () => null);
    if (by !== choice.value) return;
    box.replaceChildren(rows?.length ? makeTable([
      text(title, "label"), figure("Waits", "waits", formatCount),
      figure("Waited", "wait_ns", formatNs), figure("Caused", "caused_ns", formatNs),
    ], rows) : "Not known.");
    box.ariaBusy = null;
  }

  choice.onchange = update;
  update();
  return element("div", { className: "groups" }, element("h3", {}, "By ", choice), box);
}

function openLock(lock, groups, mark) {
  const figures = [`Total ${formatNs(lock.wait_ns)}`, `median ${formatNs(lock.p50_ns)}`,
                   `longest ${formatNs(lock.max_ns)}`, `held for ${sampledNs(lock.held_ns)}`,
                   `acquired ${marked(mark, formatCount)(lock.acquires)} times`];
  return element("div", {}, element("p", { className: "muted" }, `${figures.filter(
    (words) => !words.includes("n/a")).join(", ")}.`), detail(
    part("Holders", makeHolders(lock)), makeGroups(lock, groups),
    part("Waits by length", makeHistogram(lock)),
    lock.tags.length ? part("Heavyweight locks being taken", makeTable(
      [text("Object", "label"), figure("Waits", "waits", marked("~", formatCount))], lock.tags)) : "",
    lock.functions.length ? part("What ran while it was held", makeTable(
      [text("Function", "label"), figure("CPU time", "cpu_ns", sampledNs)], lock.functions)) : ""));
}

const spentOn = {
  title: "Spent on", isText: true, isMinor: true, value: (row) => row.waits[0]?.[0] ?? "",
  format: (_, row) => row.waits.filter(([, ns], i) => !i || ns >= row.active_ns / 20).map(
    ([name, ns]) => `${formatShare(ns / row.active_ns)} ${name}`).join(", "),
};

const owners = (title, what) => ({
  title, none: "No session was seen to be active.", load: field("active_ns"),
  parts: (row) => row.waits.map(([name, ns]) => [waitColour(name), ns]),
  before: [text(what, "label"), spentOn], after: [figure("Active", "active_ns", sampledNs)],
});

// `load` is the time that a row's sessions spent, which its bar and its comparison are of.
function tablesFor(view, groups) {
  const mark = view.hot === "sampled" ? "~" : view.overhead?.hot_off_ns ? ">" : "";
  const atLeast = (ns, lock) => (ns !== null && lock.lower_bound ? ">" : "") + formatNs(ns);
  const hasOpenWaits = view.tables.locks.rows.some((lock) => lock.open_ns > lock.wait_ns / 10);
  return {
    roots: {
      title: "Blockers: who was in the way of a heavyweight lock", load: field("wait_ns"),
      none: "Nobody was seen waiting for a heavyweight lock.", colour: () => "var(--heavy)",
      before: [text("Blocker", "label"), text("State", "state", { isMinor: true }),
               text("Lock", "object")],
      after: [minor("Most blocked", "most_blocked", formatCount),
              minor("Waited", "wait_ns", sampledNs)],
    },
    wait_events: {
      title: "Wait events", none: "Nobody waited.", load: field("client_ns"),
      caption: `${UNTIL_WOKEN} Sessions is how many were in the event, on average.`,
      colour: (row) => waitColour(row.label), before: [text("Event", "label")],
      after: [minor("Waits", "waits", formatCount), figure("Until woken", "verdict_ns", formatNs),
              minor("Total", "ns", formatNs), minor("In the background", "background_ns", formatNs),
              minor("p50", "p50_ns", formatNs), minor("p99", "p99_ns", formatNs),
              minor("Longest", "max_ns", formatNs)],
      open: (row) => detail(part("Waits by length", makeHistogram(row))),
    },
    locks: {
      title: "Spinlocks and LWLocks, and their holders", none: "Nobody waited for one.",
      caption: `${UNTIL_WOKEN} Sessions is how many had yet to be woken, on average.`,
      load: field("verdict_ns"), colour: () => "var(--locks)",
      before: [text("Lock", "label"), text("Holder", "holder", { isMinor: true })],
      after: [minor("Waits", "waits", formatCount), figure("Until woken", "verdict_ns", atLeast),
              minor("Total", "wait_ns", atLeast), minor("p99", "p99_ns", atLeast),
              ...hasOpenWaits ? [minor("Still waiting", "open_ns", formatNs)] : []],
      open: (lock) => openLock(lock, groups, mark),
    },
    statements: owners("Statements", "Statement"),
    sessions: owners("Sessions", "Session"),
    profile: {
      title: "Profile: time on a CPU, without callees", none: "No sample found a backend on a CPU.",
      load: field("cpu_ns"), unit: "CPUs", colour: () => "var(--cpu)",
      before: [text("Function", "label")],
      after: [minor("CPU time", "cpu_ns", sampledNs), figure("Share", "share", formatShare),
              minor("Samples", "samples", formatCount),
              minor("Cycles", "cycles", marked("~", formatCount)),
              ...view.counters.stalled_cycles
                ? [minor("Stalled", "stalled_cycles", marked("~", formatCount))] : []],
    },
    hash_tables: {
      title: "Hash tables", load: field("time_ns"), unit: "CPUs", colour: () => "var(--cpu)",
      before: [text("Table", "label")],
      after: [figure("Lookups", "lookups", marked(mark, formatCount)),
              minor("CPU time", "time_ns", marked(mark, formatNs))],
    },
  };
}

// Averages, unlike totals, compare between ranges of different lengths.
const averageIn = (view, ns) => (ns === null || !view.seconds ? null : ns / 1e9 / view.seconds);

function loadColumn(table, rows, view) {
  const least = table.unit ? 0 : FULL_BAR_SESSIONS * view.seconds * 1e9;
  const most = Math.max(1, least, ...rows.map(table.load));
  const piece = ([colour, ns]) => styled(element("i"),
                                         { background: colour, width: `${100 * ns / most}%` });

  function format(average, row) {
    const parts = table.parts?.(row) ?? [[table.colour(row), table.load(row)]];
    const rest = ["var(--client)", table.load(row) - sum(parts.map(([, ns]) => ns))];
    return element("span", { className: "load" }, element("span", {}, ...[...parts, rest].map(piece)),
                   element("b", {}, formatAverage(average)));
  }

  return { title: table.unit ?? "Sessions", value: (row) => averageIn(view, table.load(row)), format };
}

// A row that the calm's table had no room for had less than the least that is there.
function calmColumn(table, name, calm) {
  const { rows, count } = calm.tables[name] ?? {};
  const loadOf = (row) => averageIn(calm, table.load(row));
  const isCut = count > rows?.length, least = Math.min(...rows?.map(loadOf) ?? []);

  // A lock's id has its address, which a restart changes.
  function value({ id, label, note }) {
    const namesakes = name === "locks" ? rows.filter(
      (row) => row.label === label && row.note === note) : [];
    const same = namesakes.length === 1 ? namesakes[0] : rows?.find((row) => row.id === id);
    if (same) return loadOf(same);
    return rows && !isCut ? 0 : null;
  }

  return {
    title: "In the calm", value,
    format: (average) => (average === null && isCut
      ? `<${formatAverage(Math.max(least, 0.01))}` : formatAverage(average)),
  };
}

// `calm` is the view to compare with, or null. Without a `view` there are no tables.
function showTables(range, view, calm) {
  const asked = new Map();
  const groups = (by) => asked.get(by) ?? asked.set(by, groupsOf(range, by)).get(by);
  for (const [name, table] of Object.entries(tablesFor(view ?? page.view, groups))) {
    const section = byId(name), { rows, count } = view?.tables[name] ?? {};
    section.hidden = !rows;
    if (!rows) continue;
    if (!tableStates.has(name)) tableStates.set(name, newTableState());
    const columns = [...table.before, loadColumn(table, rows, view),
                     ...calm ? [calmColumn(table, name, calm)] : [], ...table.after];
    const ranked = [...rows].sort((a, b) => table.load(b) - table.load(a));
    const caption = [table.caption, count > rows.length &&
      `These are the first ${rows.length} of ${count}; --format json has them all.`];
    section.replaceChildren(
      element("h2", {}, table.title),
      rows.length ? makeTable(columns, ranked, tableStates.get(name), table.open) : "",
      element("p", { className: "caption muted" },
              rows.length ? caption.filter(Boolean).join(" ") : table.none));
  }
}
