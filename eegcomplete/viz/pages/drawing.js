// Traces, the map and the spectra, as SVG. Text goes in through textContent alone.
const page = JSON.parse(byId("data").textContent);
const GREY = "#777";

function shape(parent, name, attributes, text) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  if (text !== undefined) node.textContent = text;
  return parent.appendChild(node);
}

const digits = (value, count = 3) => String(Number(value.toPrecision(count)));
const shortened = (name, most = 9) => (name.length > most ? `${name.slice(0, most - 1)}…` : name);

// The largest of 1, 2, 5, 10, 20 and so on that is not over a value.
function roundStep(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [5, 2, 1].find((factor) => factor * power <= value * 1.0001);
}

function cleared(svg, height) {
  svg.replaceChildren();
  svg.setAttribute("height", height);
  return svg.getBoundingClientRect().width;
}

// A path through values, which leaves a gap where there is none.
function pathOf(values, x, y) {
  let pen = "M";
  return values.map((value, index) => {
    const part = value === null ? "" : `${pen}${x(index).toFixed(1)} ${y(value).toFixed(1)}`;
    pen = value === null ? "M" : "L";
    return part;
  }).join("");
}

function timeAxis(svg, from, to, left, right, bottom, label) {
  const step = roundStep((to - from) / Math.max((right - left) / 130, 2));
  for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
    const x = left + ((tick * step - from) / (to - from)) * (right - left);
    shape(svg, "path", { d: `M${x} 0V${bottom}`, stroke: "#000", opacity: 0.08 });
    shape(svg, "text", { x, y: bottom + 14, "text-anchor": "middle" }, digits(tick * step, 9));
  }
  shape(svg, "text", { x: (left + right) / 2, y: bottom + 30, "text-anchor": "middle" }, label);
}

// The channel before, the channel after, what was removed, and then its neighbours.
function tracesOf(excerpt) {
  const bytes = new DataView(Uint8Array.from(atob(excerpt.data), (c) => c.charCodeAt(0)).buffer);
  const length = bytes.byteLength / 2 / excerpt.steps.length;
  return excerpt.steps.map((step, row) => Array.from({ length }, (_, index) => {
    const value = bytes.getInt16(2 * (row * length + index), true);
    return value === page.noValue ? null : value * step;
  }));
}

function drawTraces(svg, stretch, excerpt, gain) {
  const heights = [100, 70, 60, ...excerpt.neighbours.map(() => 50)];
  const bottom = heights.reduce((sum, height) => sum + height);
  const left = 68, right = cleared(svg, bottom + 36) - 14;
  const traces = tracesOf(excerpt), [first, last] = excerpt.window;
  const at = (sample) => left + Math.min(Math.max((sample - first) / (last - first), 0), 1) * (right - left);
  const from = at(stretch.span[0] - 0.5), width = Math.max(at(stretch.span[1] - 0.5) - from, 2);
  // All rows have one scale. It yields to a large fault, but not until the EEG is flat.
  const peak = Math.max(...traces[0].map(Math.abs)), usual = 9 / (excerpt.spread || peak || 1);
  const scale = gain * Math.max(Math.min(usual, 50 / peak), usual / 3);
  shape(svg, "rect", { x: from, width, height: bottom, fill: stretch.colour, opacity: 0.1 });
  const label = excerpt.epoch === null ? "Time (s)" : `Time in epoch ${excerpt.epoch} (s)`;
  timeAxis(svg, excerpt.start, excerpt.start + (last - first) / page.sfreq, left, right, bottom, label);
  const inside = shape(svg, "clipPath", { id: "inside" });
  shape(inside, "rect", { x: from, width, height: bottom });
  const names = [...Array(3).fill(stretch.channels[0]), ...excerpt.neighbours];
  let top = 0;
  traces.forEach((values, row) => {
    const middle = top + heights[row] / 2;
    top += heights[row];
    const x = (index) => left + (index / values.length) * (right - left);
    const y = (value) => Math.min(Math.max(middle - scale * value, -bottom), 2 * bottom);
    // A trace may reach into the next row, but not hide it.
    const reach = heights[row] / 2 + 12, lane = shape(svg, "g", { "clip-path": `url(#lane${row})` });
    shape(shape(svg, "clipPath", { id: `lane${row}` }), "rect", { width: right, y: middle - reach, height: 2 * reach });
    const role = ["before", "after", "removed"][row] ?? "neighbour";
    const line = { d: pathOf(values, x, y), fill: "none", "stroke-linejoin": "round" };
    shape(lane, "path", { ...line, class: role, stroke: row < 3 ? "#222" : GREY });
    const text = { x: 0, y: middle, fill: row < 3 ? "#222" : "#555" };
    shape(shape(svg, "text", text, shortened(names[row])), "title", {}, names[row]);
    if (row >= 3) return;
    const colour = row === 1 ? "var(--repaired)" : stretch.colour;
    shape(svg, "text", { ...text, y: middle + 14, "font-weight": 600 }, role);
    if (row && stretch.outcome === "left as recorded") return;
    shape(lane, "path", { ...line, stroke: colour, "stroke-width": 1.6, "clip-path": "url(#inside)" });
  });
  const bar = roundStep(34 / scale);
  shape(svg, "path", { d: `M2 ${bottom + 34}v${-bar * scale}`, stroke: "#222", "stroke-width": 2 });
  shape(svg, "text", { x: 7, y: bottom + 32 }, `${digits(bar)} ${excerpt.unit}`);
}

// Returns each stretch's rectangles.
function drawMap(svg, stretches, choose) {
  const damaged = new Set(stretches.flatMap((stretch) => stretch.channels));
  const names = page.channels.filter((name) => damaged.has(name));
  const step = 14, bottom = step * names.length, left = 68, right = cleared(svg, bottom + 36) - 14;
  const rows = new Map(names.map((name, row) => [name, row]));
  names.forEach((name, row) => shape(svg, "text", { x: 0, y: step * row + 11 }, shortened(name)));
  const length = page.samples / (page.epoch ?? page.sfreq);
  timeAxis(svg, 0, length, left, right, bottom, page.epoch ? "Epoch" : "Time from the start (s)");
  const shapes = new Map();
  const lengthOf = (stretch) => stretch.span[1] - stretch.span[0];
  for (const stretch of [...stretches].sort((a, b) => lengthOf(b) - lengthOf(a))) {
    const x = left + (stretch.span[0] / page.samples) * (right - left);
    const width = Math.max((lengthOf(stretch) / page.samples) * (right - left), 3);
    const own = stretch.channels.map((name) => rows.get(name)).sort((a, b) => a - b);
    const firsts = own.filter((row, i) => own[i - 1] !== row - 1);
    const lasts = own.filter((row, i) => own[i + 1] !== row + 1);
    shapes.set(stretch, firsts.map((row, i) => {
      const box = { x, width, y: step * row + 1, height: step * (lasts[i] + 1 - row) - 2 };
      const node = shape(svg, "rect", { ...box, class: "stretch", fill: stretch.colour });
      node.addEventListener("click", () => choose(stretch));
      return node;
    }));
  }
  return shapes;
}

function drawSpectra(parent) {
  const colours = { Rebuilt: "var(--repaired)", Suspect: "var(--suspect)", "Still bad": "var(--bad)" };
  parent.replaceChildren();
  const plots = page.spectra.map(() => shape(parent, "svg", { role: "img" }));
  page.spectra.forEach(({ kind, title, frequencies, names, states, power }, index) => {
    const svg = plots[index], left = 34, top = 22, bottom = 220, right = cleared(svg, 256) - 60;
    const all = page.spectra.filter((other) => other.kind === kind).flatMap((other) => other.power.flat());
    const sorted = all.filter((value) => value !== null).sort((a, b) => a - b);
    if (sorted.length < 2 || frequencies.length < 2) return;
    const high = sorted.at(-1) + 1, low = Math.max(sorted[0], sorted[sorted.length >> 1] - 40) - 1;
    const across = (hertz) => left + ((right - left) * Math.log(hertz / frequencies[0])) / Math.log(frequencies.at(-1) / frequencies[0]);
    const y = (value) => bottom - ((bottom - top) * Math.max(value - low, 0)) / (high - low);
    shape(svg, "text", { x: 0, y: 12, "font-weight": 600 }, title);
    shape(svg, "text", { x: (left + right) / 2, y: 252, "text-anchor": "middle" }, "Frequency (Hz)");
    for (const hertz of [1, 2, 5, 10, 20, 50, 100].filter((f) => f >= frequencies[0] && f <= frequencies.at(-1))) {
      shape(svg, "text", { x: across(hertz), y: bottom + 14, "text-anchor": "middle" }, hertz);
    }
    const step = roundStep((high - low) / 3);
    for (let level = Math.ceil(low / step) * step; level <= high; level += step) {
      shape(svg, "text", { x: left - 5, y: y(level) + 4, "text-anchor": "end" }, digits(level));
    }
    const odd = names.map((_, row) => row).filter((row) => states[row]);
    for (const row of [...names.keys()].filter((row) => !states[row]).concat(odd)) {
      const d = pathOf(power[row], (column) => across(frequencies[column]), y);
      const line = { d, fill: "none", stroke: colours[states[row]] ?? "#bbb", "stroke-width": states[row] ? 1.4 : 0.6 };
      shape(shape(svg, "path", line), "title", {}, `${names[row]} ${states[row]}`);
    }
    odd.slice(0, 14).forEach((row, place) => {
      shape(svg, "text", { x: right + 5, y: top + 14 * (place + 1), fill: colours[states[row]] }, shortened(names[row], 7));
    });
  });
}
