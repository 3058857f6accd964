// One filter serves every list of recordings. Each of their rows has a recording's index.
const recordings = JSON.parse(byId("data").textContent);

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/), state = byId("state").value;
  const shown = recordings.map(({ text, states }) =>
    words.every((word) => text.toLowerCase().includes(word)) && (!state || states.includes(state)));
  for (const row of document.querySelectorAll("[data-recording]")) row.hidden = !shown[row.dataset.recording];
  byId("shown").textContent = `${shown.filter(Boolean).length} of ${shown.length} recordings`;
}

// A recording's page comes here with #next=NAME or #previous=NAME, to be led on.
function leadOn() {
  const [[way, name] = []] = new URLSearchParams(location.hash.slice(1));
  const paged = recordings.filter(({ link }) => link);
  const place = paged.findIndex((recording) => recording.name === name);
  const target = place < 0 ? undefined : paged[place + { next: 1, previous: -1 }[way]];
  if (target) location.replace(target.link);
}

byId("search").addEventListener("input", filter);
byId("state").addEventListener("change", filter);
addEventListener("pageshow", filter);
leadOn();
