const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const CONTROLS = "a, button, select, textarea, summary, input:not([type=hidden])";

function remember(name, value) {
  document.cookie = `${name}=${value}; path=/; max-age=31536000; samesite=lax`;
}

// The server writes times in the zone that this cookie names. A page that holds a form's errors is left as it is.
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const hasZone = () => document.cookie.split("; ").includes(`zone=${zone}`);
if (!hasZone()) {
  remember("zone", zone);
  if (hasZone() && root.dataset.zone !== zone && all(".frame").length && !all("[role=alert]").length) location.reload();
}

if (matchMedia("(max-width: 700px)").matches) {
  for (const folded of all("[data-folds]:not(:has([role=alert]))")) folded.open = false;
}

function closeMenus(except) {
  for (const menu of all(".menu[open]")) menu.open = menu.contains(except);
}

document.addEventListener("click", ({ target }) => {
  closeMenus(target);
  if (target.closest("#print")) print();
  if (target.closest("#theme")) {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    remember("theme", (root.dataset.theme = isDark ? "light" : "dark"));
  }
});

// A menu's card goes below its button, or above where only that has room, and never outside the window.
const [MENU_GAP, WINDOW_MARGIN] = [4, 8];
function placeMenus() {
  for (const card of all(".menu[open] > .card")) {
    const button = card.parentElement.firstElementChild.getBoundingClientRect();
    const within = (wanted, size, room) => Math.max(Math.min(wanted, room - size - WINDOW_MARGIN), WINDOW_MARGIN);
    card.style.maxHeight = `${root.clientHeight - 2 * WINDOW_MARGIN}px`;
    const { width, height } = card.getBoundingClientRect();
    const [below, above] = [button.bottom + MENU_GAP, button.top - MENU_GAP - height];
    const goesAbove = below + height + WINDOW_MARGIN > root.clientHeight && above >= WINDOW_MARGIN;
    const goesLeft = card.closest(".last") || button.left + width + WINDOW_MARGIN > root.clientWidth;
    card.style.top = `${within(goesAbove ? above : below, height, root.clientHeight)}px`;
    card.style.left = `${within(goesLeft ? button.right - width : button.left, width, root.clientWidth)}px`;
  }
}
for (const name of ["toggle", "scroll", "resize", "pageshow", "htmx:afterSwap"]) addEventListener(name, placeMenus, true);

// Opening a menu puts the cursor in it.
document.addEventListener("toggle", ({ target }) => target.matches(".menu[open]") && all(CONTROLS, target)[1]?.focus(), true);

// A row of tabs scrolls on a phone.
for (const tab of all(".tabs [aria-current]")) tab.parentElement.scrollLeft = tab.offsetLeft - root.clientWidth / 3;

// A half-written note outlasts leaving the page, and so does the row that was opened from a list.
const [DRAFT, ROW] = [`draft ${location.pathname}`, `row ${location.href}`];
document.addEventListener("input", ({ target }) => target.matches("[data-draft]") && sessionStorage.setItem(DRAFT, target.value));
document.addEventListener("click", ({ target }) => target.matches("[data-row] a") && sessionStorage.setItem(ROW, target.href));
addEventListener("pageshow", () => {
  for (const field of all("[data-draft]")) field.value ||= sessionStorage.getItem(DRAFT) ?? "";
  rowLinks().find((link) => link.href === sessionStorage.getItem(ROW))?.focus();
  sessionStorage.removeItem(ROW);
});

// A double click submits once. The server refuses a repeat too, but would answer it with an error.
let lastSubmitted = { form: null, at: 0 };
document.addEventListener("submit", (event) => {
  if (event.target === lastSubmitted.form && event.timeStamp - lastSubmitted.at < 2000) return event.preventDefault();
  lastSubmitted = { form: event.target, at: event.timeStamp };
  if (event.target.querySelector("[data-draft]")) sessionStorage.removeItem(DRAFT);
});

// A page that updates itself rests while it is out of sight, and says so when it cannot.
document.addEventListener("htmx:beforeRequest", (event) => document.hidden && event.preventDefault());
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  document.getElementById("offline").hidden = Boolean(detail.successful);
});

// So that the keyboard keeps its place when the page updates itself.
let rowBeforeUpdate = -1;
document.addEventListener("htmx:beforeSwap", () => {
  rowBeforeUpdate = rowLinks().indexOf(document.activeElement);
});
document.addEventListener("htmx:afterSwap", () => rowLinks()[rowBeforeUpdate]?.focus({ preventScroll: true }));

function rowLinks() {
  return all("[data-row]").map((row) => row.querySelector("a")).filter(Boolean);
}

function step(by) {
  const menu = document.activeElement.closest(".menu[open]");
  const stops = menu ? all(CONTROLS, menu).slice(1) : rowLinks();
  const here = stops.findIndex((stop) => (menu ? stop : stop.closest("[data-row]")).contains(document.activeElement));
  stops[Math.min(Math.max(here + by, 0), stops.length - 1)]?.focus();
}

// A key follows a link or opens a menu. Anything that acts only gets the cursor.
function reach(element) {
  if (element.matches("a, summary, [popovertarget]")) element.click();
  else (element.matches(CONTROLS) ? element : element.querySelector(CONTROLS))?.focus();
}

let previousKey = "";
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Escape") {
    const opener = target.closest(".menu[open]")?.querySelector("summary");
    closeMenus(null);
    opener ? opener.focus() : target.blur();
  }
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("textarea, select, input:not([type=checkbox])")) return;
  const keys = previousKey === "g" ? `g ${key}` : key;
  const isInList = target.closest("[data-row], .menu[open]");
  const named = all("[data-key]").find((element) => element.dataset.key === keys);
  previousKey = keys;
  if (keys === "j" || (keys === "ArrowDown" && isInList)) step(1);
  else if (keys === "k" || (keys === "ArrowUp" && isInList)) step(-1);
  else if (keys === "x") target.closest("[data-row]")?.querySelector("[name=only]")?.click();
  else if (named) reach(named);
  else return;
  event.preventDefault();
});

// A browser cuts what is typed or pasted down to `maxlength` without a word. Keep it whole, and say that it is too long.
document.addEventListener("focusin", ({ target }) => {
  if (!target.hasAttribute("maxlength")) return;
  const most = target.maxLength;
  target.removeAttribute("maxlength");
  target.addEventListener("input", () => {
    const length = [...target.value].length;
    target.setCustomValidity(length > most ? `Use at most ${most} characters. This has ${length}.` : "");
  });
});
