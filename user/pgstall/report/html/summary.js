// SPDX-License-Identifier: MIT
// The page's words: its heading, the episodes, and a range's figures, verdict and notes.
/* exported showHeading, showEpisodes, showRangeNotes, showVerdict, showNotes */
/* global page, byId, element, styled, swatch, sum, gaps, addressOf, episodesIn, formatAverage,
   formatClock, formatCount, formatInstant, formatNs, formatSeconds, formatShare, formatStretch */
"use strict";

const TIME_PARTS = {
  cpu: ["on a CPU", "cpu"], runqueue: ["waiting for a CPU", "runqueue"],
  locks: ["spinlocks and LWLocks", "locks"], heavyweight_locks: ["heavyweight locks", "heavy"],
  io: ["I/O", "io"], other: ["other waits", "sync"], client: ["waiting for the client", "client"],
  idle: ["idle", "line"],
};
const LOSSES = {
  task_state: "reads of a backend's state", switches: "context switches",
  wait_table: "waits", holder_table: "holders", tag_table: "lock tags", stack_table: "stacks",
  fault_table: "page faults", hot_table: "counts of calls", hot_unmatched: "calls",
  hot_windows: "sampling windows", memory_reads: "reads of the server's memory",
  counter_reads: "reads of a counter", impossible_values: "values that could not be true",
  samples: "samples of the profile", map_reads: "reads of a BPF map", event_table: "wait events",
};

// Commits that change by less than this are not worth a word.
const NOTABLE_CHANGE = 0.2;

const paragraph = (title, text) => (text ? element("p", {}, element("b", {}, `${title}: `), text)
                                         : "");

function showHeading(whole) {
  const { server, origin } = page.view, date = formatInstant(0).slice(0, 10);
  const title = `PostgreSQL ${server.version ?? ""}${origin.host ? ` on ${origin.host}` : ""}`;
  document.title = `pgstall: ${title}, ${date}`;
  byId("title").append(title);
  byId("recording").append(
    `Recorded by pgstall on ${date}, ${formatStretch(whole)} UTC. Postmaster ${server.pid}` +
    (server.inner_pid ? ` (${server.inner_pid} inside)` : "") +
    (origin.data_dir ? `, in ${origin.data_dir}` : "") + (server.exited ? ", exited." : "."));
}

function episodeWords({ start, end, during, calm, wait }) {
  const change = calm.commits && during.commits !== null ? during.commits / calm.commits - 1 : 0;
  const words = [formatSeconds(end - start)];
  if (during.commits === 0) words.push("no commits");
  else if (change <= -NOTABLE_CHANGE) words.push(`commits down ${Math.floor(-100 * change)}%`);
  else if (change >= 9) words.push(`commits up to ${formatCount(during.commits)} a second`);
  else if (change >= NOTABLE_CHANGE) words.push(`commits up ${formatShare(change)}`);
  if (calm.sessions !== null && during.sessions > 1.5 * calm.sessions) {
    words.push(`active sessions ${formatAverage(calm.sessions)} \u2192 ` +
               formatAverage(during.sessions));
  }
  return [element("b", {}, formatClock(start)), `, ${words.join(", ")}`,
          ...wait ? [", ", element("b", {}, wait)] : []];
}

// The links are made once, so that the one that was chosen keeps the focus.
function showEpisodes(range) {
  const { rows, count } = page.episodes, box = byId("episodes");
  const title = count > rows.length ? `The ${rows.length} worst of ${count} episodes` : "Episodes";
  if (!rows.length) {
    box.replaceChildren(element("p", {}, "No episodes: no stretch stands out from the rest."));
  } else if (!box.firstChild) {
    box.append(element("h3", {}, swatch("var(--episode)"), title), element("ul", {}, ...rows.map(
      (episode) => element("li", {}, element("a", {}, ...episodeWords(episode))))));
  }
  box.querySelectorAll("a").forEach((link, i) => {
    link.href = addressOf(rows[i].start, rows[i].end);
    link.ariaCurrent = range && link.hash === addressOf(range.start, range.end) ? "true" : null;
  });
}

function gapWords(range) {
  const inside = gaps.filter(({ start, end }) => start >= range.start && end <= range.end);
  const restarts = inside.filter((gap) => gap.restarted).length;
  const length = formatSeconds(sum(inside.map(({ start, end }) => Math.max(end - start, 0))));
  if (inside.length > 1) {
    return `${inside.length} gaps (${restarts} at a restart) left ${length} untraced. `;
  }
  return inside.length ? `${restarts ? "The server restarted: a" : "A"} gap of ${length} from ` +
                         `${formatClock(inside[0].start)} was not traced. ` : "";
}

function foldingWords(range) {
  const ends = [range.steps[0], range.steps.at(-1)].filter((step) => step.span > 1);
  const longest = Math.max(...ends.map(({ start, end }) => end - start));
  return [
    ends.length ? `Here the page has steps of ${formatSeconds(longest)}, and the range was ` +
                  "widened to them. " : "",
    "The recording is long, so its lesser locks, holders, sessions, statements and functions " +
    "are summed, and their own rows are lower bounds. For every row: ",
    element("code", {}, `pgstall report --from ${formatInstant(range.start)} ` +
                        `--to ${formatInstant(range.end)} FILE`)];
}

// `remark` is about the address or the comparison.
function showRangeNotes(range, remark) {
  byId("range-notes").replaceChildren(
    remark, range ? gapWords(range) : "",
    ...range && !range.isWhole && !page.excerpt.whole ? foldingWords(range) : []);
}

function makeFigures(view, calm) {
  const figures = [
    ["Commits a second", "commits", formatCount], ["Active sessions", "active", formatAverage],
    ["Stalled without commits", "no_commit_ns", formatNs],
    ["Backends", "backends", formatAverage], ["Host CPU busy", "cpu", formatShare]];
  return element("dl", { id: "figures" }, ...figures.map(([name, field, format]) => element(
    "div", {}, element("dt", {}, name), element("dd", {}, format(view.vitals[field]), calm
      ? element("small", {}, `calm: ${format(calm.vitals[field])}`) : ""))));
}

function makeSplit(time) {
  const parts = Object.entries(TIME_PARTS).filter(([name]) => time[name].share >= 0.0005).map(
    ([name, [words, hue]]) => ({ ...time[name], words, colour: `var(--${hue})` }));
  return parts.length ? [
    element("div", { className: "split" }, ...parts.map(({ share, colour }) => (
      styled(element("div"), { flex: share * 100, background: colour })))),
    element("div", { className: "legend" }, "Backend time:", ...parts.map((part) => element(
      "span", {}, swatch(part.colour),
      `${part.words} ${part.estimate ? "~" : ""}${formatShare(part.share)}`)))] : [];
}

// A verdict is about a range's average, in which a bad minute can vanish.
function dilutionWords(range) {
  const inside = range ? episodesIn(range) : [];
  const longest = Math.max(0, ...inside.map(([start, end]) => end - start));
  if (!longest || longest > (range.end - range.start) / 2) return "";
  const episodes = inside.length > 1 ? `${inside.length} episodes. Select one`
                                     : "an episode. Select it";
  return element("p", { className: "muted" },
                 `This is the average of a range with ${episodes} for its own verdict.`);
}

// `calm` is the view to compare with, or null. Without a `view`, it says only `instead`.
function showVerdict(range, view, calm, instead) {
  const section = byId("verdict"), heading = element("h2", {}, "Verdict");
  if (!view) {
    section.replaceChildren(heading, element("p", { className: "summary" }, instead));
    return;
  }
  const { summary, next_step: nextStep, time, findings, unexplained } = view.verdict;
  const unknown = unexplained.map(({ name, share }) => `${name} (${formatShare(share)})`);
  section.replaceChildren(
    heading, element("p", { className: "summary" }, summary), dilutionWords(range),
    paragraph("Next", nextStep),
    calm ? paragraph("In the calm", calm.verdict.summary) : "",
    makeFigures(view, calm), ...makeSplit(time),
    ...findings.map((finding) => element(
      "div", { className: "finding" },
      element("h3", {}, `${finding.title} (${formatShare(finding.share)} of working time)`),
      element("p", {}, finding.evidence), paragraph("Where", finding.object),
      paragraph("Who", finding.who),
      finding.next_step === nextStep ? "" : paragraph("Next", finding.next_step))),
    unknown.length ? element("p", { className: "muted" }, `Cause unknown: ${unknown.join(", ")}.`)
                   : "");
}

function showNotes(view) {
  const lost = Object.entries(view?.lost ?? {}).filter(([, count]) => count).map(
    ([name, count]) => `${formatCount(count)} ${LOSSES[name] ?? name.replaceAll("_", " ")}`);
  const notes = view ? [
    "~ marks an estimate and > a lower bound. Active sessions are sampled. " +
    "Commits include rollbacks and read-only transactions.",
    view.overhead && `Tracing cost ~${formatShare(view.overhead.share)} of the server's CPU ` +
                     "time, or of one CPU while that was more.",
    view.server.crash_restarts && `Restarts after a crash: ${view.server.crash_restarts}.`,
    lost.length && `Lost: ${lost.join(", ")}.`,
    ...view.unavailable.map(({ what, reason }) => `Not measured: ${what}: ${reason}.`)] : [];
  byId("notes").replaceChildren(...notes.filter(Boolean).map((note) => element("p", {}, note)));
}
