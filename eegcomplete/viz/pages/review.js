// The list of stretches, the decisions on them, and the table that holds those.
const { stretches, rows } = page;
const applied = rows.map((row) => row.decision);
const view = { stretch: null, excerpt: 0, gain: 1, shapes: new Map() };
const lines = new Map(); // each stretch's row in the list
const stretchOf = new Map();
let saved = applied.join();

const decisions = () => rows.map((row) => row.decision);
const isRejected = ({ lines }) => lines.length > 0 && lines.every((n) => rows[n].decision === "reject");
const isWhole = ({ span }) => span[1] - span[0] === page.samples;
const seconds = ({ span }) => (span[1] - span[0]) / page.sfreq;
const nameOf = ({ channels }) => (channels.length > 1 ? `${channels.length} channels` : channels[0]);

// Decisions outlast a reload, where the browser lets a file keep anything.
function remember() {
  try {
    localStorage.setItem(page.key, JSON.stringify({ decisions: decisions(), saved }));
  } catch { /* they last until the page is closed */ }
}

function recall() {
  try {
    const kept = JSON.parse(localStorage.getItem(page.key));
    kept.decisions.forEach((decision, line) => (rows[line].decision = decision));
    saved = kept.saved;
  } catch { /* nothing was kept */ }
}

function swatch({ colour }) {
  const node = Object.assign(document.createElement("span"), { className: "swatch" });
  node.style.background = colour;
  return node;
}

function list(stretch) {
  const line = byId("stretches").tBodies[0].insertRow();
  const box = Object.assign(document.createElement("input"), { type: "checkbox" });
  box.disabled = !stretch.lines.length;
  box.setAttribute("aria-label", `Repair ${nameOf(stretch)}`);
  box.addEventListener("change", () => toggle(stretch));
  line.insertCell().append(box);
  line.insertCell().append(nameOf(stretch));
  line.insertCell().append(swatch(stretch), stretch.kind);
  const onset = `${stretch.epoch === null ? "" : `#${stretch.epoch}, `}${stretch.onset.toFixed(2)}`;
  const figures = [
    [isWhole(stretch) ? "all" : onset, stretch.span[0]],
    [digits(seconds(stretch)), seconds(stretch)],
    [stretch.score, stretch.score],
  ];
  for (const [textContent, value] of figures) {
    Object.assign(line.insertCell(), { className: "n", textContent }).dataset.value = value;
  }
  line.addEventListener("click", () => choose(stretch));
  lines.set(stretch, line);
  stretchOf.set(line, stretch);
}

function mark(stretch) {
  const line = lines.get(stretch), rejected = isRejected(stretch);
  line.querySelector("input").checked = !rejected;
  line.cells[0].dataset.value = rejected ? "no" : "yes";
  for (const node of [line, ...(view.shapes.get(stretch) ?? [])]) {
    node.classList.toggle("rejected", rejected);
    node.classList.toggle("current", stretch === view.stretch);
  }
}

function show() {
  const { stretch } = view, excerpt = stretch.excerpts[view.excerpt];
  const where = stretch.epoch === null ? "" : ` of epoch ${stretch.epoch}`;
  const time = isWhole(stretch) ? "throughout" : `for ${digits(seconds(stretch))} s from ${stretch.onset.toFixed(2)} s${where}`;
  const figures = ["score", "probability"].filter((name) => stretch[name]).map((name) => `, ${name} ${stretch[name]}`);
  const title = Object.assign(document.createElement("strong"), { textContent: `${nameOf(stretch)}: ${stretch.kind}` });
  const edited = stretch.lines.some((line) => rows[line].decision !== applied[line]);
  const decision = Object.assign(document.createElement("span"), { className: "flag" });
  if (edited) decision.textContent = isRejected(stretch) ? " Rejected: it will stay as recorded." : " Accepted: it will be repaired.";
  byId("about").replaceChildren(swatch(stretch), title, ` ${time}${figures.join("")}; ${stretch.outcome}.`, decision);
  byId("decide").textContent = isRejected(stretch) ? "Accept" : "Reject";
  byId("decide").disabled = !stretch.lines.length;
  byId("excerpts").hidden = stretch.excerpts.length < 2;
  byId("excerpt").textContent = `${view.excerpt + 1} of ${stretch.excerpts.length}`;
  const notes = [excerpt ? "The neighbours are as recorded." : "There are too many stretches to draw the briefest."];
  if (excerpt?.notched) notes.push("Drawn without mains.");
  if (stretch.channels.length > 1) notes.push(`Also in ${stretch.channels.slice(1).join(", ")}.`);
  if (!stretch.lines.length) notes.push("The recording itself marks or lacks these samples, so the table has no say.");
  byId("caption").textContent = notes.join(" ");
  if (excerpt) drawTraces(byId("traces"), stretch, excerpt, view.gain);
  else byId("traces").replaceChildren();
  const changed = stretches.filter(({ lines }) => lines.some((n) => rows[n].decision !== applied[n]));
  const unsaved = decisions().join() !== saved;
  byId("tally").textContent = `${changed.length} of ${stretches.length} changed${unsaved ? ", not saved" : ""}`;
  byId("tally").classList.toggle("flag", unsaved);
}

function choose(stretch) {
  const former = view.stretch;
  if (stretch !== former) Object.assign(view, { stretch, excerpt: 0 });
  for (const each of [former ?? stretch, stretch]) mark(each);
  // Only the list scrolls, so that the traces stay in sight.
  const box = byId("scroller").getBoundingClientRect(), line = lines.get(stretch).getBoundingClientRect();
  const heading = byId("stretches").tHead.offsetHeight;
  byId("scroller").scrollTop += Math.min(line.top - box.top - heading, 0) + Math.max(line.bottom - box.bottom, 0);
  show();
}

function toggle(stretch) {
  const decision = isRejected(stretch) ? "repair" : "reject";
  for (const line of stretch.lines) rows[line].decision = decision;
  remember();
  choose(stretch);
}

const visible = () => [...byId("stretches").tBodies[0].rows].filter((line) => !line.hidden).map((line) => stretchOf.get(line));

function step(by) {
  const shown = visible(), next = shown[shown.indexOf(view.stretch) + by];
  if (next) choose(next);
}

function slide(by) {
  view.excerpt = Math.max(Math.min(view.excerpt + by, view.stretch.excerpts.length - 1), 0);
  show();
}

function zoom(factor) {
  view.gain *= factor;
  show();
}

function filter() {
  const channel = byId("channel").value, kind = byId("kind").value;
  for (const [stretch, line] of lines) {
    line.hidden = Boolean((channel && !stretch.channels.includes(channel)) || (kind && stretch.kind !== kind));
  }
  const shown = visible();
  if (shown.length && !shown.includes(view.stretch)) choose(shown[0]);
}

// A suspect has a row only once it is accepted.
function save() {
  const kept = rows.filter((row, line) => line < page.listed || row.decision === "repair");
  const cells = [page.columns, ...kept.map((row) => page.columns.map((column) => row[column] ?? "n/a"))];
  const text = cells.map((line) => `${line.map((cell) => cell.replace(/[\t\r\n]/g, " ")).join("\t")}\n`);
  const href = URL.createObjectURL(new Blob(text, { type: "text/tab-separated-values" }));
  Object.assign(document.createElement("a"), { href, download: page.name }).click();
  saved = decisions().join();
  remember();
  show();
}

// A link may name a channel, and a time in seconds from the start: #channel=C3&time=12.5.
function follow() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const own = stretches.filter(({ channels }) => channels.includes(asked.get("channel")));
  const distance = ({ span }) => Math.abs(span[0] - page.sfreq * Number(asked.get("time")));
  choose(own.reduce((best, each) => (distance(each) < distance(best) ? each : best), own[0] ?? stretches[0]));
}

function draw() {
  drawSpectra(byId("spectra"));
  if (!stretches.length) return;
  view.shapes = drawMap(byId("map"), stretches, (stretch) => {
    choose(stretch);
    byId("review").scrollIntoView({ block: "nearest" });
  });
  stretches.forEach(mark);
  show();
}

function start() {
  const actions = {
    previous: [() => step(-1), "ArrowUp", "k"],
    next: [() => step(1), "ArrowDown", "j"],
    earlier: [() => slide(-1), "ArrowLeft"],
    later: [() => slide(1), "ArrowRight"],
    smaller: [() => zoom(1 / 2), "-"],
    larger: [() => zoom(2), "+", "="],
    decide: [() => toggle(view.stretch), "x", "X"],
    save: [save, "s", "S"],
  };
  for (const [id, [action]] of Object.entries(actions)) byId(id).addEventListener("click", action);
  document.addEventListener("keydown", (event) => {
    // Keys decide nothing that is out of sight.
    const { top, bottom } = byId("review").getBoundingClientRect();
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
    const found = Object.values(actions).find((keys) => keys.includes(event.key));
    if (!found || bottom < 0 || top > innerHeight) return;
    event.preventDefault();
    found[0]();
  });
  const damaged = new Set(stretches.flatMap(({ channels }) => channels));
  const options = {
    channel: page.channels.filter((name) => damaged.has(name)),
    kind: [...new Set(stretches.map(({ kind }) => kind))].sort(),
  };
  for (const [id, values] of Object.entries(options)) {
    byId(id).append(...values.map((value) => new Option(value, value)));
    byId(id).addEventListener("change", () => {
      filter();
      byId(id).blur();
    });
  }
  recall();
  stretches.forEach(list);
  follow();
  addEventListener("hashchange", follow);
  addEventListener("beforeunload", (event) => decisions().join() !== saved && event.preventDefault());
}

if (stretches.length) start();
draw();
addEventListener("resize", draw);
