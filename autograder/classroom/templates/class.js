// The class page's search, its sorting, and the links on its counts. It never writes markup.
"use strict";
const element = (id) => document.getElementById(id);
const search = element("search");
const table = element("students");
const rows = [...table.tBodies[0].rows];
const groups = new Map([...document.querySelectorAll("[data-rows]")].map((a) => [a.hash, a]));
const collator = new Intl.Collator(undefined, { numeric: true });

// A search ignores letter case and accents.
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const texts = rows.map((row) => {
  const parts = [...row.querySelectorAll("th, .id, .notes > p")].map((part) => part.textContent);
  return plain([row.dataset.key, ...parts].join(" "));
});

function filter() {
  const group = groups.get(location.hash);
  const members = group && new Set(group.dataset.rows.split(" ").map(Number));
  const words = plain(search.value).split(/[\s,]+/).filter(Boolean);
  rows.forEach((row, n) => {
    row.hidden = (members && !members.has(n)) || !words.every((word) => texts[n].includes(word));
  });
  const isNarrowed = Boolean(group || words.length);
  const shown = rows.filter((row) => !row.hidden).length;
  element("overview").hidden = isNarrowed;
  element("back").hidden = !isNarrowed;
  element("showing").textContent = group?.dataset.about ?? (isNarrowed ? "Found" : "Everyone");
  element("status").textContent = isNarrowed ? `${shown} of ${rows.length} students` : "";
}

function showGroup() {
  for (const reasons of table.querySelectorAll(".why")) reasons.open = location.hash === "#changed";
  filter();
}

function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const isNumber = heading.matches(".number");
  const pairs = rows.map((row) => [row.cells[heading.cellIndex].textContent.trim(), row]);
  // Rows with nothing in this column come last, in either direction.
  const isBlank = (text) => (isNumber ? Number.isNaN(parseFloat(text)) : !text);
  const compare = isNumber ? (a, b) => a - b : collator.compare;
  pairs.sort(([a], [b]) => isBlank(a) - isBlank(b) || (isBlank(a) ? 0 : sign * compare(a, b)));
  table.tBodies[0].replaceChildren(...pairs.map(([, row]) => row));
}

table.tHead.addEventListener("click", (event) => {
  if (event.target.matches("button")) sortBy(event.target.parentNode);
});
search.addEventListener("input", filter);
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  table.querySelector("tbody tr:not([hidden]) a")?.focus();
});
element("back").addEventListener("click", () => {
  search.value = "";
  filter();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.focus();
});
addEventListener("hashchange", () => {
  showGroup();
  if (!groups.has(location.hash)) return;
  element("showing").focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("pageshow", showGroup);
