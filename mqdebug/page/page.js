"use strict";
// What comes from the bus enters the page only as text nodes. The content security policy makes
// every way of parsing a string as HTML throw.

const MINUTE = 60_000;
const $ = (selector, within = document) => within.querySelector(selector);
const state = { bus: null, offset: 0, chosen: "", letters: [] };

// Building blocks

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function button(text, className, onclick) {
  return Object.assign(el("button", className, text), { onclick });
}

// setText leaves an unchanged node alone, so that a selection in it survives.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const exact = new Intl.NumberFormat("en").format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const short = (n) => (n >= 10_000 ? compact(n) : exact(n < 10 ? Math.round(n * 10) / 10 : Math.round(n)));
const plural = (n, noun) => `${exact(n)} ${noun}${n === 1 ? "" : "s"}`;

function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  const [size, unit] = [[86_400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

// The bus's clock, since the browser's may differ.
const now = () => Date.parse(state.bus.at);

function setNumber(node, n, tone = "") {
  setText(node, n === undefined ? "–" : short(n));
  node.title = n === undefined ? "" : exact(n);
  node.classList.toggle("zero", !n);
  if (tone) node.classList.toggle(tone, n > 0);
}

// The points of each chart, by a key that outlives its row.
const histories = new Map();

// trend is a number with a chart of its last minute.
function trend(key, tone) {
  const [number, area, line] = [el("span"), svg("path", { class: "area" }), svg("path", { class: "line" })];
  const chart = svg("svg", { class: tone, viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
    svg("path", { class: "axis", d: "M0,100H100" }), area, line);
  function update(value) {
    setNumber(number, value, tone === "fail" ? tone : "");
    const points = (histories.get(key) ?? []).filter(([at]) => at >= now() - MINUTE && at < now());
    if (value !== undefined) points.push([now(), value]);
    histories.set(key, points);
    const peak = Math.max(0, ...points.map(([, y]) => y));
    const scale = Math.max(peak, 5); // a blip should look like one
    const xy = points.map(([at, y]) => [100 - (100 * (now() - at)) / MINUTE, 100 - (100 * y) / scale]);
    line.setAttribute("d", peak ? `M${xy.join("L")}` : "");
    area.setAttribute("d", peak ? `M${xy[0][0]},100L${xy.join("L")}V100Z` : "");
  }
  return { node: el("div", "trend", chart, number), update };
}

function forgetOldHistories() {
  for (const [key, points] of histories) {
    if (!points.some(([at]) => at >= now() - MINUTE)) histories.delete(key);
  }
}

// table keeps a section's rows in step with a list. Rows stay the same nodes, and so keep focus and selection.
function table(section, keyOf, newRow) {
  const body = $("tbody", section);
  let rows = new Map();
  return (items, whenEmpty, keepOrder = false) => {
    const next = new Map();
    for (const item of items) {
      let key = keyOf(item);
      while (next.has(key)) key += "\0";
      const row = rows.get(key) ?? newRow(item);
      row.update(item);
      next.set(key, row);
    }
    if (keepOrder) return;
    for (const [key, row] of rows) if (!next.has(key)) row.node.remove();
    [...next.values()].forEach((row, i) => {
      if (body.children[i] !== row.node) body.insertBefore(row.node, body.children[i] ?? null);
    });
    rows = next;
    $(".scroll", section).hidden = items.length === 0;
    $(".empty", section).hidden = items.length > 0;
    setText($(".empty", section), whenEmpty);
  };
}

// Talking to the bus

async function request(method, params) {
  const url = new URL(location.origin + location.pathname);
  url.search = new URLSearchParams(params);
  const response = await fetch(url, { method, signal: AbortSignal.timeout(15_000) });
  const answer = await response.json().catch(() => ({ error: `the answer was no JSON (status ${response.status})` }));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

// watch shows a view again and again while the page is visible, and less often if it is slow to come.
// It returns a way to ask at once, which makes an answer under way count for nothing.
function watch(params, show, fail, interval = () => 1000) {
  let timer, latest;
  return async function refresh() {
    clearTimeout(timer);
    const turn = (latest = Symbol()), start = performance.now();
    const query = params();
    try {
      const view = query && !document.hidden ? await request("GET", query) : null;
      if (turn === latest && view) show(view);
    } catch (error) {
      if (turn === latest) fail(error);
    }
    const wait = Math.max(interval(), Math.min(5 * (performance.now() - start), 10_000));
    if (turn === latest) timer = setTimeout(refresh, wait);
  };
}

let toastTimer;
function toast(text, className = "") {
  Object.assign($("#toast"), { textContent: text, className, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), className ? 10_000 : 3000);
}

async function act(event, params, report) {
  const pressed = event.currentTarget;
  pressed.disabled = true;
  try {
    toast(report((await request("POST", params)).done));
  } catch (error) {
    toast(error.message, "fail");
  }
  await refreshLetters();
  pressed.disabled = false;
}

// Totals

const deadCount = (figures) => (state.bus.driver ? figures.dead_lettered : figures.dead_letters);

const tiles = [
  ["Accepted /s", "depth", (t) => t.per_second?.accepted, (t, bus) => `${short(bus.published)} published, ${short(bus.unrouted)} unrouted`],
  ["Handled /s", "rate", (t) => t.per_second?.acknowledged, (t) => `${short(t.acknowledged)} in all`],
  ["Depth", "depth", (t) => t.depth, (t) => `${short(t.in_flight)} in flight, ${short(t.delayed)} waiting`],
  ["Failures /s", "fail", (t) => t.per_second?.failed, (t) => `${short(t.retried)} retried, ${short(t.dropped)} dropped`, "#retries"],
  ["Dead letters", "fail", deadCount, (t, bus) => (bus.driver ? "made by this process" : `${short(t.dead_lettered)} since the start`), "#letters"],
].map(([title, tone, measure, detail, href]) => {
  const [chart, small] = [trend(title, tone), el("small")];
  const heading = href ? Object.assign(el("a", "", title), { href }) : title;
  $("#totals").append(el("div", "tile", el("h2", "", heading), chart.node, small));
  return (bus) => {
    chart.update(measure(bus.total));
    setText(small, detail(bus.total, bus));
  };
});

// Subscriptions

function choose(name) {
  state.chosen = name === state.chosen ? "" : name;
  $("#scope").hidden = !state.chosen;
  setText($("#scope strong"), state.chosen);
  if (state.chosen) $("#scope").scrollIntoView({ block: "nearest", behavior: "smooth" });
  refreshAll();
}

function nameButton(name) {
  return Object.assign(button(name, "name", () => choose(name)), { title: "Show only its retries and dead letters" });
}

function tagsOf(s) {
  return [
    s.paused && ["paused", "warn"],
    s.group && (s.members ? [`group of ${exact(s.members)}`, ""] : ["no members", "warn"]),
    s.dropped && [`${short(s.dropped)} dropped`, "warn"],
    s.skipped && [`${short(s.skipped)} of other types`, ""],
  ].filter(Boolean).map(([text, tone]) => el("span", `tag ${tone}`, text));
}

function subscriptionRow({ name }) {
  const [tags, patterns, pause] = [el("span"), el("code"), el("button", "pause")];
  const trends = ["depth", "rate", "fail"].map((tone) => trend(`${tone} ${name}`, tone));
  const [inFlight, waiting, dead] = [el("td", "count"), el("td", "count"), el("td", "count")];
  const node = el("tr", "", el("td", "", nameButton(name), tags, el("small", "", patterns)),
    ...trends.map((t) => el("td", "", t.node)), inFlight, waiting, dead, el("td", "actions", pause));
  function update(s) {
    node.classList.toggle("chosen", name === state.chosen);
    tags.replaceChildren(...tagsOf(s));
    setText(patterns, s.patterns.join("  "));
    [s.depth, s.per_second?.acknowledged, s.per_second?.failed].forEach((value, i) => trends[i].update(value));
    setNumber(inFlight, s.in_flight);
    setNumber(waiting, s.delayed, "warn");
    setNumber(dead, deadCount(s), "fail");
    const [action, text, done] = s.paused ? ["resume", "Resume", "Resumed"] : ["pause", "Pause", "Paused"];
    setText(pause, text);
    pause.hidden = !s.members;
    pause.onclick = (event) => act(event, { action, subscription: name }, () => `${done} ${name}`);
  }
  return { node, update };
}

const showSubscriptionRows = table($("#subscriptions"), (s) => s.name, subscriptionRow);

function showBus(bus) {
  const isFirst = !state.bus;
  state.bus = bus;
  if (isFirst) refreshDetails();
  if (bus.offset > 0 && bus.subscriptions.length === 0) return turnTo(0);

  document.body.classList.remove("lost");
  document.body.classList.toggle("can-act", bus.actions);
  document.body.classList.toggle("has-values", bus.values);
  setText($("#status"), "Live");
  setText($("#mode"), [bus.driver ? "On a broker, as this process sees it" : "In memory", !bus.actions && "read-only", !bus.values && "values hidden"]
    .filter(Boolean).join(" · "));
  for (const update of tiles) update(bus);

  const end = bus.offset + bus.subscriptions.length, paged = bus.matching > bus.page_size;
  const range = paged ? `${exact(bus.offset + 1)}–${exact(end)} of ` : "";
  setText($("#subscriptions .note"), range + exact(bus.matching) + (bus.matching < bus.count ? ` matching, ${exact(bus.count)} in all` : ""));
  $("#pager").hidden = !paged;
  $("#previous").disabled = bus.offset === 0;
  $("#next").disabled = end >= bus.matching;
  const aiming = matchMedia("(hover: hover)").matches && $(".pause:hover") !== null; // its row must not slip away
  showSubscriptionRows(bus.subscriptions, bus.count ? "None matches the filter." : "The bus has no subscriptions.", aiming);
  forgetOldHistories();
}

function showLost(error) {
  document.body.classList.add("lost");
  setText($("#status"), `Out of touch, trying again: ${error.message}`);
}

function turnTo(offset) {
  state.offset = Math.max(0, offset);
  refreshBus();
}

// Retries and dead letters

function originCells(m) {
  const key = m.key ? el("code", "long", m.key) : el("span", "zero", "no key");
  return [el("td", "", nameButton(m.subscription)), el("td", "", key, el("small", "", el("code", "topic", m.topic)))];
}

function retryRow(retry) {
  const [error, attempts, next] = [el("span", "long"), el("td", "count"), el("td", "when")];
  function update(r) {
    setText(error, r.error);
    setNumber(attempts, r.attempts);
    setText(next, r.in_flight ? "running" : r.due ? `in ${duration(Date.parse(r.due) - now())}` : "ready");
  }
  return { node: el("tr", "", ...originCells(retry), el("td", "", error), attempts, next), update };
}

const showRetryRows = table($("#retries"), (r) => JSON.stringify([r.subscription, r.id, r.key, r.topic]), retryRow);

function showRetries({ retries, partial }) {
  const count = retries.length ? `${partial ? "A sample of " : ""}${retries.length}, most tried first. Each holds back its key.` : "";
  setText($("#retries .note"), count);
  showRetryRows(retries, partial ? "None among the messages looked at." : "Nothing is waiting for another attempt.");
}

function actOnLetters(event, action, letters) {
  const params = [["action", action], ["subscription", state.chosen], ...letters.map((l) => ["letter", l.ref])];
  const report = (n) => (action === "discard" ? `Discarded ${plural(n, "letter")}`
    : letters.some((l) => l.key_failed) ? "Put back, with every letter of the same key" : `Redrove ${plural(n, "letter")}`);
  act(event, params, report);
}

function letterRow(l) {
  const facts = [["id", l.id], ["type", l.type], ...Object.entries(l.headers ?? {})].filter(([, value]) => value);
  const details = el("details", "", el("summary", "", `${l.reason}, ${plural(l.attempts, "attempt")}`),
    el("pre", "", facts.map((fact) => fact.join(": ")).join("\n"), l.stack && `\n\n${l.stack}`));
  const age = Object.assign(el("td", "when zero"), { title: l.at });
  const redrive = button(l.key_failed ? "Resume key" : "Redrive", "redrive", (event) => actOnLetters(event, "redrive", [l]));
  const discard = button("Discard", "discard", (event) => {
    if (confirm("Discard this dead letter for good?")) actOnLetters(event, "discard", [l]);
  });
  const node = el("tr", "", ...originCells(l), el("td", "", el("span", "long error", l.error), details),
    el("td", "value", el("code", "long", l.value)), age, el("td", "actions", redrive, discard));
  return { node, update: () => setText(age, `${duration(now() - Date.parse(l.at))} ago`) };
}

const showLetterRows = table($("#letters"), (l) => l.ref, letterRow);

function showLetters({ letters, more }, whenEmpty = "No dead letters are stored.") {
  state.letters = letters;
  setText($("#letters .note"), more ? `The oldest ${letters.length}` : letters.length ? `${letters.length}, oldest first` : "");
  setText($("#redrive-all"), `Redrive these ${letters.length}`);
  $("#redrive-all").hidden = !state.bus.actions || letters.length < 2;
  showLetterRows(letters, whenEmpty);
}

function whyNoLetters() {
  const chosen = state.bus.subscriptions.find((s) => s.name === state.chosen);
  if (chosen?.dead_letters > 0 && state.bus.total.dead_letters > chosen.dead_letters) return "None among the bus's oldest dead letters.";
}

// Who takes a topic

function showTakers({ takers, count }, note) {
  const shown = count > takers.length ? `, of which the oldest ${takers.length} are below` : "";
  const verdict = count ? plural(count, "subscription") + shown : state.bus.driver ? "Nobody in this process" : "Nobody: it would be unrouted";
  setText($("#takers .note"), note ?? verdict);
  const list = $("#takers ul"), content = JSON.stringify(takers);
  if (list.dataset.content === content) return;
  list.dataset.content = content;
  list.hidden = takers.length === 0;
  list.replaceChildren(...takers.map((t) => el("li", "", nameButton(t.subscription), t.filtered && el("span", "tag warn", "if its filter agrees"),
    el("small", "", el("code", "", t.patterns.join("  ")), t.type && ` as ${t.type}`))));
}

// Wiring

const nobody = { takers: [], count: 0 };
const ofChosen = (json) => () => state.bus && { json, subscription: state.chosen };
const refreshBus = watch(() => ({ json: "subscriptions", filter: $("#filter").value, sort: $("#sort").value, offset: state.offset }), showBus, showLost);
const refreshRetries = watch(ofChosen("retries"), showRetries, showLost);
const refreshLetters = watch(ofChosen("letters"), (view) => showLetters(view, whyNoLetters()),
  (error) => showLetters({ letters: [] }, `Cannot list them: ${error.message}`), () => (state.bus?.driver ? 5000 : 1000));
const refreshTakers = watch(() => state.bus && $("#topic").value && { json: "takers", topic: $("#topic").value }, showTakers,
  (error) => showTakers(nobody, error.message));

function refreshDetails() {
  refreshRetries();
  refreshLetters();
  refreshTakers();
}

function refreshAll() {
  refreshBus();
  refreshDetails();
}

$("#filter").oninput = $("#sort").onchange = () => turnTo(0);
$("#previous").onclick = () => turnTo(state.offset - state.bus.page_size);
$("#next").onclick = () => turnTo(state.offset + state.bus.page_size);
$("#scope button").onclick = () => choose("");
$("#redrive-all").onclick = (event) => actOnLetters(event, "redrive", state.letters);
$("#topic").oninput = () => {
  if (!$("#topic").value) showTakers(nobody, "");
  refreshTakers();
};
document.onvisibilitychange = refreshAll;
refreshBus();
