// Draws a round's timeline. Text from the cluster only ever becomes a text node.
"use strict";

// For each kind of mark: its name in the legend, its shape, and its height as a share of its lane.
const KINDS = {
  updating: ["updating", "bar", 0.8],
  progressing: ["progressing", "bar", 0.7],
  updated: ["on the new version", "bar", 0.45],
  reverting: ["rolling back", "arrow", 0.8],
  degraded: ["degraded", "bar", 0.8],
  unavailable: ["unavailable", "bar", 1],
  fault: ["our fault", "bar", 0.8],
  "not-fired": ["not fired", "bar", 0.8],
  "not-recovered": ["not recovered", "bar", 0.8],
  "not-ready": ["not Ready", "foot", 0.25],
  "upgrade-boot": ["new boot ID, by the upgrade", "diamond", 0.7],
  "unexplained-boot": ["new boot ID, unexplained", "triangle", 0.8],
  hold: ["hold", "bar", 0.7],
  outage: ["outage", "bar", 0.8],
  excused: ["outage, not counted", "bar", 0.8],
  checking: ["being checked", "bar", 0.2],
  "check-passed": ["check passed", "diamond", 0.7],
  "check-inconclusive": ["check inconclusive", "diamond", 0.9],
  "check-failed": ["check failed", "triangle", 0.9],
  unobserved: ["unobserved", "bar", 1],
};
const SECONDS_A_TICK = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const CHARACTER_WIDTH = 6.4;
const WIDEST_CHARACTER = 7;
const NARROWEST_VIEW = 1000;
const REFRESH_EVERY = 10000;

const [timeline, axis, lanes, legend, tooltip, noRound] =
  ["timeline", "axis", "lanes", "legend", "tooltip", "no-round"].map((id) => document.getElementById(id));
const sections = [...document.querySelectorAll("section")];
const tips = new WeakMap();
let section, round, view, left, width, pointer, selection, dragStart;
// The marks that are drawn, by time; the one that the keyboard has chosen; and the ring around it.
let marks, chosen, ring;

function add(parent, tag, attributes, text) {
  const element = document.createElementNS(lanes.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const xOf = (time) => left + clamp((time - view.from) / (view.to - view.from), 0, 1) * width;
const timeAt = (x) => view.from + ((x - left) / width) * (view.to - view.from);
const inView = (from, to) => to >= view.from && from <= view.to;
const xOfEvent = (event) => clamp(event.clientX - lanes.getBoundingClientRect().left, left, left + width);
const clock = (time, digits) => new Date(round.start + time).toISOString().slice(11, 11 + digits);

function shorten(text, pixels) {
  const room = Math.floor(pixels / CHARACTER_WIDTH);
  return text.length <= room ? text : room < 5 ? "" : text.slice(0, room - 1) + "…";
}

function duration(millis) {
  const seconds = Math.round(millis / 1000);
  if (millis < 60000) return `${(millis / 1000).toFixed(1)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
}

function explain(element, subject, [, from, to, title, detail]) {
  const when = to > from ? `${clock(from, 10)} to ${clock(to, 10)} (${duration(to - from)})` : clock(from, 10);
  tips.set(element, [subject + round.texts[title], when, round.texts[detail]]);
  marks.push([from, element]);
}

function shape(parent, kind, x, end, top, laneHeight) {
  const [, form, share] = KINDS[kind] ?? ["", "bar", 1];
  const height = laneHeight * share, half = height / 2, middle = top + laneHeight / 2;
  // However short something was, it can be seen and pointed at.
  const width = Math.max(end - x, 3), tip = Math.min(half, width - 1);
  const outlines = {
    diamond: `M${x - half},${middle} l${half},${-half} l${half},${half} l${-half},${half}z`,
    triangle: `M${x},${middle - half} l${half},${height} h${-height}z`,
    arrow: `M${x},${middle} l${tip},${-half} h${width - tip} v${height} h${tip - width}z`,
  };
  if (outlines[form]) return add(parent, "path", { class: kind, d: outlines[form] });
  const y = form === "foot" ? top + laneHeight - height : middle - half;
  return add(parent, "rect", { class: kind, x, y, width, height });
}

// A name that is too long loses its start, since names differ most at their ends.
function label(text, middle, kind = "", sign = "") {
  const element = add(lanes, "text", { class: kind, x: left - 8, y: middle + 4, "text-anchor": "end" }, sign + text);
  // Measuring is slow, and a round may have thousands of lanes.
  if ((sign + text).length * WIDEST_CHARACTER < left - 8) return;
  for (let kept = text.length; kept > 1; ) {
    const share = (left - 8) / element.getComputedTextLength();
    if (share >= 1) break;
    kept = Math.max(Math.min(kept - 1, Math.floor(kept * share)), 1);
    element.textContent = `${sign}…${text.slice(-kept)}`;
  }
}

function drawAxis(height) {
  const fits = (seconds) => (seconds * 1000 * width) / (view.to - view.from) >= 75;
  const step = 1000 * (SECONDS_A_TICK.find(fits) ?? (view.to - view.from) / 5000);
  const day = new Date(round.start + view.from).toISOString().slice(0, 10);
  add(axis, "text", { class: "faint", x: left - 24, y: 18, "text-anchor": "end" }, `${day} UTC`);
  const first = Math.ceil((round.start + view.from) / step) * step - round.start;
  for (let time = first; time <= view.to; time += step) {
    const x = xOf(time), digits = step < 1000 ? 10 : step < 60000 ? 8 : 5;
    add(axis, "text", { class: "faint", x, y: 18, "text-anchor": "middle" }, clock(time, digits));
    lanes.prepend(add(lanes, "line", { class: "grid", x1: x, x2: x, y1: 0, y2: height }));
  }
}

function drawPhases(top) {
  label("phase", top + 10, "group");
  for (const mark of round.phases.filter(([, from, to]) => inView(from, to))) {
    const [kind, from, to, title] = mark;
    explain(shape(lanes, kind, xOf(from), xOf(to), top, 20), "", mark);
    const text = shorten(round.texts[title], xOf(to) - xOf(from) - 6);
    add(lanes, "text", { class: kind === "upgrading" ? "inverse" : "", x: xOf(from) + 5, y: top + 14 }, text);
  }
  return top + 24;
}

function drawProgress(top) {
  if (!round.progress.length) return top + 18;
  const height = 76, bottom = top + 6 + height;
  label("updated", top + 6 + height / 2, "group");
  label("100%", top + 8, "faint");
  label("0%", bottom - 4, "faint");
  for (const y of [top + 6, bottom]) add(lanes, "line", { class: "grid", x1: left, x2: left + width, y1: y, y2: y });
  const curve = add(lanes, "path", { class: "curve" });
  let path = `M${xOf(round.progress[0][0])},${bottom}`;
  round.progress.forEach(([from, updated, total], index) => {
    const to = round.progress[index + 1]?.[0] ?? round.length, share = updated / Math.max(total, 1);
    if (!inView(from, to)) return;
    path += `V${bottom - share * height}H${xOf(to)}`;
    const step = add(lanes, "rect", { class: "step", x: xOf(from), y: top, width: Math.max(xOf(to) - xOf(from), 0), height });
    tips.set(step, [`${updated} of ${total} updated (${(share * 100).toFixed(1)}%)`, `from ${clock(from, 10)}`]);
  });
  curve.setAttribute("d", `${path}V${bottom}`);
  return bottom + 2;
}

function drawGroup(top, [name, members]) {
  if (!members.length) return top;
  const height = members.length > 12 ? 13 : 18;
  label(name, top + 11, "group");
  members.forEach((lane, index) => {
    const y = top + 19 + index * height;
    if (index % 2 === 0) add(lanes, "rect", { class: "band", x: left, y, width, height });
    label(lane.name, y + height / 2, ...(lane.flagged ? ["flagged", "✕ "] : []));
    for (const mark of lane.bars.filter(([, from, to]) => inView(from, to))) {
      explain(shape(lanes, mark[0], xOf(mark[1]), xOf(mark[2]), y, height), `${lane.name}: `, mark);
    }
  });
  return top + 19 + members.length * height;
}

function drawMoments(height) {
  for (const mark of round.moments.filter(([, from, to]) => inView(from, to))) {
    const [kind, from, to, title] = mark, x = xOf(from);
    if (kind === "unobserved") {
      explain(shape(lanes, kind, x, xOf(to), 0, height), "", mark);
      continue;
    }
    explain(add(lanes, "path", { class: kind, d: `M${x},20V${height}` }), "", mark);
    const before = x > left + 130;
    const place = { x: x + (before ? -6 : 6), y: kind === "halt" ? 62 : 44, "text-anchor": before ? "end" : "start" };
    add(lanes, "text", { class: kind === "halt" ? "callout flagged" : "callout", ...place }, round.texts[title]);
  }
}

function draw() {
  const names = round.groups.flatMap(([, members]) => members.map((lane) => lane.name.length + 4));
  left = clamp(Math.max(...names, 22) * WIDEST_CHARACTER, 0, Math.max(lanes.clientWidth * 0.3, 140));
  width = lanes.clientWidth - left - 16;
  axis.replaceChildren();
  lanes.replaceChildren();
  marks = [];
  chosen = undefined;
  const height = round.groups.reduce(drawGroup, drawProgress(drawPhases(0)));
  lanes.style.height = `${height + 2}px`;
  drawAxis(height);
  drawMoments(height);
  pointer = add(lanes, "line", { class: "pointer", y1: 0, y2: height, x1: -9, x2: -9 });
  selection = add(lanes, "rect", { class: "selection", y: 0, height, width: 0 });
  ring = add(lanes, "rect", { class: "chosen", rx: 3 });
  marks.sort(([a], [b]) => a - b);
  tooltip.hidden = true;
}

function drawLegend() {
  const bars = round.groups.flatMap(([, members]) => members.flatMap((lane) => lane.bars));
  const present = new Set([...bars, ...round.moments].map(([kind]) => kind));
  legend.replaceChildren();
  for (const kind of Object.keys(KINDS).filter((kind) => present.has(kind))) {
    const entry = legend.appendChild(document.createElement("span"));
    const isPoint = ["diamond", "triangle"].includes(KINDS[kind][1]), isThin = kind === "outage";
    shape(add(entry, "svg", { width: 18, height: 14 }), kind, isPoint || isThin ? 9 : 1, isThin ? 9 : 17, 0, 14);
    entry.append(KINDS[kind][0]);
  }
}

function setView(from, to) {
  const whole = Math.max(round.length, NARROWEST_VIEW);
  const length = clamp(to - from, NARROWEST_VIEW, whole);
  const start = clamp((from + to - length) / 2, 0, whole - length);
  view = { from: Math.round(start), to: Math.round(start + length) };
  draw();
}

// The address holds the view, so that it survives a reload and can be sent to someone.
function moveTo(from, to) {
  setView(from, to);
  const range = view.to - view.from < round.length ? `&from=${view.from}&to=${view.to}` : "";
  history.replaceState(null, "", `#round=${section.dataset.round}${range}`);
}

function zoom(factor, around = (view.from + view.to) / 2) {
  moveTo(around - (around - view.from) * factor, around + (view.to - around) * factor);
}

function pan(share) {
  const shift = (view.to - view.from) * share;
  moveTo(view.from + shift, view.to + shift);
}

function showAddressed() {
  const address = new URLSearchParams(location.hash.slice(1));
  const numbered = (number) => sections.find((it) => it.dataset.round === number);
  const number = parseInt(address.get("round") ?? document.body.dataset.round, 10);
  section = numbered(String(number));
  for (const other of sections) other.hidden = other !== section;
  noRound.hidden = Boolean(section);
  noRound.textContent = `This page has no timeline of round ${number}. "upheaval report DIR --round ${number}" prints what is kept of it.`;
  if (!section) return;
  const data = section.querySelector("script");
  round = JSON.parse(data.textContent);
  data.after(timeline);
  timeline.hidden = false;
  drawLegend();
  const time = (name, otherwise) => parseInt(address.get(name), 10) || otherwise;
  setView(time("from", 0), time("to", round.length));
}

function chooseMark(step) {
  if (!marks.length) return;
  chosen = ((chosen ?? (step > 0 ? -1 : 0)) + step + marks.length) % marks.length;
  const [, target] = marks[chosen], { x, y, width, height } = target.getBBox();
  const around = { x: x - 2, y: y - 2, width: width + 4, height: height + 4 };
  for (const [name, value] of Object.entries(around)) ring.setAttribute(name, value);
  target.scrollIntoView({ block: "nearest" });
  const box = target.getBoundingClientRect();
  showTip({ target, clientX: box.left, clientY: Math.max(box.top, 0) + Math.min(box.height, 20) });
}

function showTip(event) {
  const lines = dragStart === undefined && tips.get(event.target);
  tooltip.hidden = !lines;
  if (!lines) return;
  const line = (textContent) => Object.assign(document.createElement("div"), { textContent });
  tooltip.replaceChildren(...lines.map(line));
  tooltip.style.left = "0";
  const { offsetWidth, offsetHeight } = tooltip, below = event.clientY + 16;
  tooltip.style.left = `${clamp(event.clientX + 12, 0, document.documentElement.clientWidth - offsetWidth - 8)}px`;
  tooltip.style.top = `${below + offsetHeight < innerHeight ? below : Math.max(below - 28 - offsetHeight, 0)}px`;
}

function listen() {
  const keys = {
    "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), 0: () => moveTo(0, round.length),
    ArrowLeft: () => pan(-0.3), ArrowRight: () => pan(0.3),
    n: () => chooseMark(1), p: () => chooseMark(-1), Escape: () => (tooltip.hidden = true),
  };
  for (const button of timeline.querySelectorAll("button")) button.onclick = keys[button.dataset.key];
  timeline.onkeydown = (event) => {
    if (!event.ctrlKey && !event.metaKey && !event.altKey) keys[event.key]?.();
  };
  lanes.ondblclick = keys[0];
  lanes.onpointerdown = (event) => {
    if (event.button === 0) dragStart = xOfEvent(event);
    showTip(event);
  };
  lanes.onpointerleave = () => (tooltip.hidden = true);
  lanes.onpointermove = (event) => {
    const x = xOfEvent(event);
    for (const end of ["x1", "x2"]) pointer.setAttribute(end, x);
    selection.setAttribute("x", Math.min(x, dragStart ?? x));
    selection.setAttribute("width", Math.abs(x - (dragStart ?? x)));
    showTip(event);
  };
  onpointercancel = () => (dragStart = undefined);
  onpointerup = (event) => {
    const x = xOfEvent(event), start = dragStart ?? x;
    dragStart = undefined;
    if (Math.abs(x - start) > 4) moveTo(timeAt(Math.min(x, start)), timeAt(Math.max(x, start)));
  };
  lanes.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(event.deltaY > 0 ? 1.25 : 0.8, timeAt(xOfEvent(event)));
  }, { passive: false });
  new ResizeObserver(() => section && lanes.clientWidth !== Math.round(left + width + 16) && draw()).observe(axis);
  onhashchange = () => {
    showAddressed();
    (location.hash.includes("from=") && section ? timeline : section ?? noRound).scrollIntoView();
  };
  // A link to the address that the page has already changes no hash.
  onclick = ({ target }) => {
    if (target.closest("a")?.getAttribute("href") === location.hash) onhashchange();
  };
}

if (sections.length) {
  showAddressed();
  listen();
}
if ("refreshes" in document.body.dataset) {
  setInterval(() => tooltip.hidden && dragStart === undefined && location.reload(), REFRESH_EVERY);
}
