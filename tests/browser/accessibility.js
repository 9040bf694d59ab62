// Runs axe on copies of screens, in a page that stays open: starting axe afresh would cost more than running it.
const SHARED_PARTS = ".top, .side, #keys, #notices, .tabs, .filtering, .heading, .card, .field";
const ROWS = "tbody > tr, li, option";
const judged = new Set();

const seriousRules = () =>
  axe._audit.rules
    .filter((rule) => rule.enabled && ["serious", "critical"].includes(rule.impact))
    .filter((rule) => !rule.tags.some((tag) => axe._audit.tagExclude.includes(tag)))
    .map((rule) => rule.id);

// The dearest rules depend only on colours and lettering, so each judges a combination of those once.
function lettering(element) {
  const { color, fontSize, fontWeight, textDecorationLine } = getComputedStyle(element);
  const behind = [];
  for (let each = element; each; each = each.parentElement) {
    const { backgroundColor, backgroundImage, opacity } = getComputedStyle(each);
    if (backgroundColor !== "rgba(0, 0, 0, 0)" || opacity !== "1") behind.push(backgroundColor, backgroundImage, opacity);
  }
  return [element.tagName, color, fontSize, fontWeight, textDecorationLine, getComputedStyle(element.parentElement ?? element).color, behind].join();
}

for (const rule of axe._audit.rules.filter(({ id }) => ["color-contrast", "link-in-text-block"].includes(id))) {
  const [applies, seen] = [rule.matches, new Set()];
  rule.matches = (element, ...more) => {
    const key = lettering(element);
    return !seen.has(key) && applies(element, ...more) && Boolean(seen.add(key));
  };
}

// What a part is made of and what holds it, whatever its words and addresses are.
function shapeOf(part) {
  const markup = part.outerHTML.replace(/>[^<]*[^<\s][^<]*</g, ">x<").replace(/\b(href|value|title|datetime)="[^"]+"/g, "$1");
  const holders = [];
  for (let each = part.parentElement; each; each = each.parentElement) holders.push(each.className);
  return `${holders}${markup.replace(/\s+/g, " ")}`;
}

function removeRepeats(parts, seen) {
  for (const part of parts) {
    if (!part.getRootNode().documentElement) continue; // it went with what held it
    const shape = shapeOf(part);
    seen.has(shape) ? part.remove() : seen.add(shape);
  }
}

async function useStylesOf(screen) {
  const sheets = (page) => [...page.querySelectorAll("head link[rel=stylesheet]")];
  const addressOf = (link) => link.getAttribute("href");
  const loading = sheets(screen).filter((link) => !sheets(document).map(addressOf).includes(addressOf(link)));
  await Promise.all(loading.map((link) => new Promise((done) => (document.head.appendChild(link.cloneNode()).onload = done))));
  for (const link of sheets(document)) {
    link.media = sheets(screen).find((each) => addressOf(each) === addressOf(link))?.media ?? "not all";
  }
}

// Most of a screen is the same as on another, or as the row above, and is judged only once.
window.findFaults = async ([html, rules]) => {
  const screen = new DOMParser().parseFromString(html, "text/html");
  removeRepeats(screen.querySelectorAll(SHARED_PARTS), judged);
  for (const holder of new Set([...screen.querySelectorAll(ROWS)].map((row) => row.parentElement))) {
    removeRepeats([...holder.children], new Set());
  }
  await useStylesOf(screen);
  [document.title, document.documentElement.lang] = [screen.title, screen.documentElement.lang];
  document.body.replaceWith(screen.body);
  const { violations } = await axe.run({ runOnly: rules ?? seriousRules(), resultTypes: ["violations"], selectors: false, preload: false });
  return violations.map((each) => [each.id, each.nodes[0].html]);
};
