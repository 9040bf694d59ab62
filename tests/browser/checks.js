// Runs in every page of the browser tests. checks.py reads what it logs.
window.checkLayout = () => {
  const { clientWidth, clientHeight, scrollWidth } = document.documentElement;
  if (scrollWidth > clientWidth) console.error(`The page scrolls sideways at ${innerWidth} px`);
  for (const part of innerWidth >= 1280 ? document.querySelectorAll(".scroll") : []) {
    const name = part.textContent.trim().replace(/\s+/g, " ").slice(0, 40);
    if (part.checkVisibility() && part.scrollWidth > part.clientWidth + 1) console.error(`"${name}" scrolls sideways at ${innerWidth} px`);
  }
  for (const bar of innerWidth >= 1280 ? document.querySelectorAll(".filter-bar > .filters") : []) {
    const [first, button] = [":scope > label", ":scope > button"].map((each) => bar.querySelector(each)?.getBoundingClientRect());
    if (first && button.top > first.bottom) console.error(`The filters take two lines at ${innerWidth} px`);
  }
  for (const card of document.querySelectorAll(".menu[open] > .card, :popover-open")) {
    const { left, top, right, bottom } = card.getBoundingClientRect();
    if (left < 0 || top < 0 || right > clientWidth || bottom > clientHeight) console.error("A menu leaves the window");
  }
};

// Opens each menu in turn, as a user would.
window.checkMenus = () => {
  for (const menu of document.querySelectorAll(".menu:not([open])")) {
    if (!menu.checkVisibility()) continue;
    menu.open = true;
    menu.dispatchEvent(new Event("toggle")); // the browser's own would come only after it has closed again
    menu.open = false;
  }
};

window.checkPage = () => {
  checkLayout();
  const user = document.querySelector('.top [title="Your account"]')?.textContent.trim();
  const ours = [...document.querySelectorAll("a[href^='/']")].map((link) => link.pathname);
  if (user) console.debug(`offered ${JSON.stringify([user, [...new Set(ours)]])}`);
};

for (const name of ["load", "htmx:afterSettle"]) addEventListener(name, () => document.fonts.ready.then(checkPage));
// On the document, so that the page's own script has placed the menu first. What starts open toggles before it has its styles.
document.addEventListener("toggle", () => document.readyState === "complete" && checkLayout(), true);
