// Acting and exporting take the ticked rows, or with none ticked all that match.
// Ticks outlast paging, sorting and opening a row. They end with a change of list, filter or person, an action, or a rest.
const MAX_TICKS = 150; // their ids must fit in an export's address
const TICKS_LAST_MS = 15 * 60 * 1000;

const find = (selector) => [...document.querySelectorAll(selector)];
const boxes = () => find("[type=checkbox][name=only]");
const bar = () => document.querySelector("[data-ticks-of]");
let ticks = new Set();

function thisList() {
  const moves = ["after", "before", "sort", "view", "only", "totals"];
  const filters = [...new URLSearchParams(location.search)].filter(([name, value]) => value && !moves.includes(name));
  return JSON.stringify([bar()?.dataset.ticksOf, location.pathname, filters.sort()]);
}

function recallTicks() {
  const kept = JSON.parse(sessionStorage.getItem("ticks"));
  const stillMeant = kept?.list === thisList() && Date.now() - kept.at < TICKS_LAST_MS;
  ticks = new Set(stillMeant ? kept.ids : []);
  if (bar() || find(".filters").length) showTicks();
}

function withIds(link, ids) {
  const query = new URLSearchParams(link.search);
  for (const name of ["only", "after", "before"]) query.delete(name);
  for (const id of ids) query.append("only", id);
  return query;
}

function showTicks(isFull = false) {
  sessionStorage.setItem("ticks", JSON.stringify({ list: thisList(), ids: [...ticks], at: Date.now() }));
  for (const box of boxes()) box.checked = ticks.has(box.value);
  for (const box of find("[data-ticks-all]")) box.checked = ticks.size > 0 && boxes().every((each) => each.checked);
  for (const words of find("[data-ticked]")) {
    words.dataset.all ??= words.textContent;
    words.textContent = ticks.size ? `${ticks.size} ticked` : words.dataset.all;
  }
  // A list whose own address names some rows exports no others.
  const exported = ticks.size ? ticks : new URLSearchParams(location.search).getAll("only");
  for (const link of find("[data-exports]")) link.search = withIds(link, exported);
  if (bar()) describeTicks(isFull);
}

function describeTicks(isFull) {
  const here = new Set(boxes().map((box) => box.value));
  const elsewhere = [...ticks].filter((id) => !here.has(id));
  bar().hidden = !ticks.size;
  bar().querySelector("b").textContent =
    `${ticks.size} ticked${elsewhere.length ? `, ${elsewhere.length} not on this page` : ""}.` +
    (isFull ? " That is the most. For more, filter the list and tick none." : "");
  bar().querySelector("[data-shows-ticked]").search = withIds(location, ticks);
  for (const old of find("[data-elsewhere]")) old.remove();
  for (const value of elsewhere) {
    const field = Object.assign(document.createElement("input"), { type: "hidden", name: "only", value });
    field.dataset.elsewhere = "";
    bar().append(field);
  }
}

document.addEventListener("change", ({ target }) => {
  const changed = target.matches("[data-ticks-all]") ? boxes() : boxes().filter((box) => box === target);
  for (const { value } of changed) {
    if (!target.checked) ticks.delete(value);
    else if (ticks.size < MAX_TICKS) ticks.add(value);
  }
  if (changed.length) showTicks(ticks.size === MAX_TICKS);
});
document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-unticks]")) return;
  ticks.clear();
  showTicks();
});
document.addEventListener("submit", ({ target }) => target.contains(bar()) && sessionStorage.removeItem("ticks"));
document.addEventListener("htmx:afterSwap", () => bar() && showTicks());
addEventListener("pageshow", recallTicks);

// The saved views are fetched when their menu opens.
document.addEventListener("toggle", async ({ target }) => {
  const holder = target.matches(".menu[open]") && target.querySelector("[data-fetches]");
  if (!holder) return;
  const response = await fetch(holder.dataset.fetches).catch(() => null);
  if (response?.ok && !response.redirected) holder.innerHTML = (await response.text()).trim();
  else holder.textContent = "Your saved views could not be read. Load the page again.";
}, true);
