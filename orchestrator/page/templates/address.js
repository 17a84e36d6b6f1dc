// Keeps the page in step with its address, which is #PLACE, #?filter=WORDS or #PLACE?filter=WORDS.
// The page is whole without this script, and its links work.
const filter = document.getElementById("filter");
const filterNote = document.getElementById("filter-note");
const placeNote = document.getElementById("place-note");
const named = [...document.querySelectorAll("[data-names]")];
const folds = [...document.querySelectorAll("details")].map((fold) => [fold, fold.open]);
const MOST_UNFOLDED = 12;
let appliedFilter = "";

// Every term must match. Words joined by commas are one term, of which any word may match.
function termsOf(text) {
  return text
    .toLowerCase()
    .replace(/\s*,\s*/g, ",")
    .split(/\s+/)
    .map((term) => term.split(",").map((word) => word.replace(/^[/·(]+|[/:)]+$/g, "")).filter(Boolean))
    .filter((words) => words.length);
}

// An element about several cases has a line for each, and is kept if one of them matches.
function matches(element, terms) {
  const lines = element.dataset.names.toLowerCase().split("\n");
  return lines.some((line) => terms.every((words) => words.some((word) => line.includes(word))));
}

function applyFilter(text) {
  if (text === appliedFilter) return;
  appliedFilter = text;
  const terms = termsOf(text);
  for (const element of named) element.hidden = !matches(element, terms);
  for (const box of document.querySelectorAll("section, details, tbody, .card, .alarm")) {
    if (box.querySelector("[data-names]")) {
      box.hidden = !box.querySelector("[data-names]:not([hidden])");
    }
  }
  for (const [fold, wasOpen] of folds) fold.open = wasOpen;
  for (const section of terms.length ? document.querySelectorAll("section") : []) {
    for (const more of section.querySelectorAll(".more")) more.open = true;
    const found = section.querySelectorAll(".fold:not([hidden])");
    for (const fold of [...found].slice(0, MOST_UNFOLDED)) fold.open = true;
  }
  filterNote.hidden = terms.length === 0;
  filterNote.firstElementChild.textContent = describeFilter(text);
}

function describeFilter(text) {
  if (named.every((element) => element.hidden)) return `Nothing matches “${text}”.`;
  const hidden = document.querySelectorAll(".alarm[hidden]").length;
  const alarms = hidden === 1 ? "1 alarm is" : `${hidden} alarms are`;
  return `Filtered by “${text}”.` + (hidden ? ` ${alarms} hidden.` : "");
}

function addressOf(place, text) {
  return text ? `#${place}?${new URLSearchParams({ filter: text })}` : `#${place}`;
}

function followAddress() {
  const [, place, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  filter.value = new URLSearchParams(query).get("filter") ?? "";
  applyFilter(filter.value);
  document.querySelector(".chosen")?.classList.remove("chosen");
  const target = place ? document.getElementById(place) : null;
  placeNote.hidden = !place || target !== null;
  placeNote.textContent = `This page has nothing at #${place}.`;
  if (!target) return;
  for (let element = target; element; element = element.parentElement) {
    if (element instanceof HTMLDetailsElement) element.open = true;
  }
  target.closest(".alarm, .card, .fold")?.classList.add("chosen");
  target.scrollIntoView();
}

filter.hidden = named.length === 0;
filter.addEventListener("input", () => {
  applyFilter(filter.value);
  history.replaceState(null, "", addressOf("", filter.value));
});

// A link within the page keeps the filter, unless that hides where it leads.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const place = link.getAttribute("href").slice(1);
  const target = document.getElementById(place);
  const keepsFilter = target && !target.closest("[hidden]");
  const address = addressOf(place, keepsFilter ? filter.value : "");
  if (address !== location.hash) location.hash = address;
  followAddress();
});

addEventListener("hashchange", followAddress);
followAddress();
