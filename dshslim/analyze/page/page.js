"use strict";
// Text from the log goes into the page only through `append` and `textContent`, never as markup.
const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const { overview, stops, dates } = report;
const slider = byId("keep");

const FATES = { summarised: "summarised", left_out: "left out", digested: "digested", kept: "kept" };
const PLOT = { left: 42, right: 514, top: 18, bottom: 188 };

const count = (number) => number.toLocaleString("en-US");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const compact = new Intl.NumberFormat("en-US", { notation: "compact" }).format;
const percent = (part, whole, digits = 0) => `${((100 * part) / whole).toFixed(digits)}%`;
const printable = (text) =>
  text.replace(/[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
const setText = (id, text) => (byId(id).textContent = printable(text));

function byteSize(size) {
  for (const unit of ["B", "kB", "MB"]) {
    if (size < 999.95) return `${size.toFixed(unit === "B" ? 0 : 1)} ${unit}`;
    size /= 1000;
  }
  return `${size.toFixed(2)} GB`;
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.map((child) => (typeof child === "string" ? printable(child) : child)));
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS(byId("days").namespaceURI, tag), attributes, children);
const cell = (content, kind = "") => html("td", { class: kind }, content);
const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
const rule = (y, kind) => svg("line", { x1: PLOT.left, x2: PLOT.right, y1: y, y2: y, class: kind });

/** Draws grid lines at round values up to `most`, and returns the scale. */
function verticalAxis(chart, most) {
  const rough = Math.max(1, most / 4);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power;
  const top = Math.max(step, Math.ceil(most / step) * step);
  const y = (value) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * value) / top;
  for (let value = 0; value <= top; value += step) {
    chart.append(rule(y(value), "grid"), label(PLOT.left - 6, y(value) + 4, "end", compact(value)));
  }
  return y;
}

function showHeader() {
  const title = overview.title || overview.header.id;
  document.title = `${printable(title)} - dshslim report`;
  setText("title", title);
  const span = overview.turns ? `${dates[overview.first_activity]} to ${dates[overview.last_activity]}` : "no turns";
  setText("subtitle", [overview.header.id, overview.model, plural(overview.events, "event"), span].filter(Boolean).join(" · "));
  const shown = overview.faults.slice(0, 5).map((fault) => {
    const place = fault.seq === null ? `byte ${count(fault.offset ?? 0)}` : `seq ${fault.seq}`;
    return `${place}: ${fault.message}. ${fault.fix}`;
  });
  if (overview.faults.length > shown.length) shown.push("There are more; dshslim check lists them.");
  byId("faults").hidden = !shown.length;
  byId("fault-list").append(...shown.map((text) => html("li", {}, text)));
}

function showCauses() {
  setText("plain", `${byteSize(report.plain_bytes)} uncompressed`);
  const most = Math.max(...Object.values(report.causes));
  for (const [cause, size] of Object.entries(report.causes).sort((a, b) => b[1] - a[1])) {
    const bar = html("div", { class: "bar" });
    bar.style.width = percent(size, most, 1);
    const share = percent(size, report.plain_bytes, 1);
    byId("causes").append(html("tr", {}, cell(report.cause_labels[cause]), cell(byteSize(size), "number"), cell(share, "number"), cell(bar, "fill")));
  }
}

/** The horizontal axis runs through the events, so idle time takes no room. Returns a function that marks a cut. */
function drawContext() {
  const chart = byId("context");
  const points = report.context;
  const peak = Math.max(0, ...points.map(([, tokens]) => tokens));
  chart.setAttribute("aria-label", `The context peaks at ${count(peak)} tokens and holds ${count(overview.tokens)} now.`);
  const showsWindow = overview.window && overview.window <= 2 * peak;
  const y = verticalAxis(chart, Math.max(peak, showsWindow ? overview.window : 0));
  if (!points.length) return () => {};
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const x = (seq) => PLOT.left + (PLOT.right - PLOT.left) * Math.min(1, Math.max(0, (seq - first) / (last - first || 1)));

  const line = points.map(([seq, tokens]) => `${x(seq).toFixed(1)},${y(tokens).toFixed(1)}`).join(" ");
  chart.append(
    svg("polygon", { points: `${x(first)},${PLOT.bottom} ${line} ${x(last)},${PLOT.bottom}`, class: "area" }),
    svg("polyline", { points: line, class: "curve" }),
  );
  const veil = chart.appendChild(svg("rect", { x: PLOT.left, y: PLOT.top, height: PLOT.bottom - PLOT.top, class: "veil" }));
  if (showsWindow) chart.append(rule(y(overview.window), "window"));
  const marks = report.date_marks.map(([seq, time]) => [seq, dates[time]]);
  const isOneDay = new Set(marks.map(([, date]) => date.slice(0, 10))).size === 1;
  for (const [seq, date] of marks) {
    const anchor = seq === first ? "start" : seq === last ? "end" : "middle";
    chart.append(label(x(seq), PLOT.bottom + 15, anchor, isOneDay ? date.slice(-5) : date.slice(0, 10)));
  }

  const hasFailed = (compaction) => ["failed", "unfinished"].includes(compaction.status);
  const radius = overview.compactions.length > 50 ? 1.6 : 3.5;
  for (const compaction of overview.compactions) {
    const [at, top] = [x(compaction.seq), PLOT.top - 9];
    const mark = hasFailed(compaction)
      ? svg("rect", { x: at - 3.5, y: top - 3.5, width: 7, height: 7, class: "mark failed" })
      : svg("circle", { cx: at, cy: top, r: radius, class: "mark done" });
    const what = hasFailed(compaction) ? compaction.status : `hid ${plural(compaction.messages_hidden, "message")}`;
    chart.appendChild(mark).append(svg("title", {}, `${dates[compaction.time]}: compaction ${what}`));
  }
  const failed = overview.compactions.filter(hasFailed).length;
  byId("context-legend").append(
    html("span", { class: "kept" }, "tokens"),
    html("span", { class: "done" }, plural(overview.compactions.length - failed, "compaction")),
    ...(failed ? [html("span", { class: "failed" }, `${count(failed)} failed`)] : []),
    ...(showsWindow ? [html("span", { class: "window-key" }, "the model's window")] : []),
    html("span", { class: "cut-key" }, "the cut"),
  );

  const cutLine = chart.appendChild(svg("line", { y1: PLOT.top, y2: PLOT.bottom, class: "cut" }));
  return (seq) => {
    filled(cutLine, { x1: x(seq), x2: x(seq) }, []);
    veil.setAttribute("width", x(seq) - PLOT.left);
  };
}

function fatesInWords(fates) {
  const present = Object.keys(FATES).filter((fate) => fates[fate]);
  return present.map((fate) => (present.length > 1 ? `${count(fates[fate])} ` : "") + FATES[fate]).join(", ");
}

function showDays(stop) {
  const chart = byId("days");
  chart.replaceChildren();
  byId("day-rows").replaceChildren();
  const y = verticalAxis(chart, Math.max(0, ...report.days.map((day) => day.turns)));
  const slot = (PLOT.right - PLOT.left) / report.days.length;
  const width = Math.min(48, slot * 0.8);
  const labelEvery = Math.ceil(76 / slot);
  report.days.forEach((day, position) => {
    const fates = stop.days[position] ?? { kept: day.turns };
    const words = stop.days.length ? fatesInWords(fates) : "-";
    const middle = PLOT.left + slot * (position + 0.5);
    const bar = chart.appendChild(svg("g", {}, svg("title", {}, `${day.date}: ${plural(day.turns, "turn")}; ${words}`)));
    let below = 0;
    for (const fate of Object.keys(FATES).filter((name) => day.turns && fates[name])) {
      const top = y(below + fates[fate]);
      bar.append(svg("rect", { x: middle - width / 2, y: top, width, height: y(below) - top, class: `mark ${fate}` }));
      below += fates[fate];
    }
    if (position % labelEvery === 0 && middle < PLOT.right - 26) chart.append(label(middle, PLOT.bottom + 15, "middle", day.date));
    const numbers = [day.user_messages, day.turns, day.tokens].map((number) => cell(count(number), "number"));
    byId("day-rows").append(html("tr", {}, cell(day.date), ...numbers, cell(words)));
  });
  const totals = stop.cut.after?.fates ?? {};
  const present = Object.keys(FATES).filter((fate) => totals[fate]);
  byId("fates").replaceChildren(...present.map((fate) => html("span", { class: fate }, `${count(totals[fate])} ${FATES[fate]}`)));
}

function showHeaviest(cut) {
  const rows = report.heaviest.map((turn) => {
    const fate = turn.seq >= cut.seq ? "kept" : "dropped";
    const words = html("td", { class: "fill", title: printable(turn.first_words) }, html("bdi", {}, turn.first_words));
    const size = cell(byteSize(turn.bytes), "number");
    return html("tr", { class: fate }, cell(String(turn.session_turn), "number"), cell(dates[turn.time]), size, words, cell(fate));
  });
  byId("heaviest").replaceChildren(...rows);
}

function verdict({ after, refused, no_gain }) {
  if (no_gain) return ["", no_gain.message];
  if (refused) return ["refused", `This cut would be refused: ${refused.message}. ${refused.hint}`];
  const warnings = after.warnings.map((warning) => ` Warning: ${warning}`).join("");
  if (!after.context_changes) return ["", `The model's view does not change.${warnings}`];
  if (!after.user_messages_leaving) return ["changes", `The model's view changes, but no user message leaves the context.${warnings}`];
  const leaving = `The model's view changes: ${plural(after.user_messages_leaving, "user message")} would leave the context.`;
  const rest = after.fates.left_out
    ? `The digest has no room for ${plural(after.fates.left_out, "turn")}.`
    : "A checkpoint digests them.";
  return ["changes", `${leaving} ${rest}${warnings}`];
}

function showStop() {
  const stop = stops[slider.valueAsNumber];
  const { cut } = stop;
  const after = cut.no_gain ? null : cut.after;
  const size = after ? (after.bytes_exact ? "" : "~") + byteSize(after.bytes) : "-";
  const share = after && overview.window ? ` ${percent(after.tokens, overview.window)} of the window` : "";
  setText("keep-name", `KEEP ${cut.keep}`);
  setText("size", size);
  setText("size-note", `now ${byteSize(overview.bytes)}`);
  setText("tokens", after ? count(after.tokens) : "-");
  setText("tokens-note", `now ${count(overview.tokens)}`);
  byId("tokens").append(html("span", { class: "muted" }, share));
  setText("turns", count(cut.turns_kept));
  setText("turns-note", `now ${count(overview.turns)}`);
  setText("from", cut.kept_from === null ? "-" : dates[cut.kept_from]);
  setText("from-note", cut.kept_from === null ? "no turn is kept" : `to ${dates[overview.last_activity]}`);
  const [kind, text] = verdict(cut);
  byId("verdict").className = kind;
  setText("verdict", text);
  setText("command", stop.command);
  byId("command").parentNode.style.visibility = stop.command ? "" : "hidden";
  setText("copy", "Copy");
  slider.setAttribute("aria-valuetext", `KEEP ${cut.keep}: ${plural(cut.turns_kept, "turn")}, ${after ? size : text}`);
  markCut(cut.seq);
  showDays(stop);
  showHeaviest(cut);
}

function moveTo(keep) {
  slider.value = stops.findIndex((stop) => stop.cut.keep === keep);
  showStop();
}

async function copyCommand() {
  getSelection().selectAllChildren(byId("command"));
  try {
    await navigator.clipboard.writeText(byId("command").textContent);
    setText("copy", "Copied");
  } catch {
    setText("copy", "Press Ctrl+C");
  }
}

showHeader();
if (report.advice.stuck) {
  byId("stuck").hidden = false;
  setText("stuck-reason", report.advice.reason);
  setText("stuck-command", report.advice.command);
}
showCauses();
const markCut = drawContext();
const advised = report.advice.cut?.keep;
slider.max = stops.length - 1;
slider.addEventListener("input", showStop);
byId("copy").addEventListener("click", copyCommand);
if (advised !== undefined) {
  const button = filled(byId("advised"), { title: report.advice.reason }, [`Recommended: KEEP ${advised}`]);
  button.hidden = false;
  button.addEventListener("click", () => moveTo(advised));
}
moveTo(advised ?? "visible");
