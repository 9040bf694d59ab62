// Runs axe. Only its findings leave the browser, since its whole report takes longer to send than to make.
const PARTS = ".top, .side, #notices, .tabs, .filtering, .heading, .card, .field, tr, li, option";

const seriousRules = () =>
  axe._audit.rules
    .filter((rule) => rule.enabled && ["serious", "critical"].includes(rule.impact))
    .filter((rule) => !rule.tags.some((tag) => axe._audit.tagExclude.includes(tag)))
    .map((rule) => rule.id);

// What a part is made of and what holds it, whatever its words and addresses are.
function shapeOf(part) {
  const markup = part.outerHTML.replace(/>[^<]*[^<\s][^<]*</g, ">x<").replace(/\b(href|value|title|datetime)="[^"]+"/g, "$1");
  const holders = [];
  for (let each = part.parentElement; each; each = each.parentElement) holders.push(each.className);
  return [...`${holders}${markup.replace(/\s+/g, " ")}`].reduce((hash, letter) => (hash * 31 + letter.charCodeAt()) % 2 ** 47, 0);
}

// Most of a screen is the same as on another, or as the row above. Each shape is judged once in each look.
window.findFaults = async (look, rules) => {
  const seen = new Set(JSON.parse(sessionStorage.getItem(look)));
  const exclude = [];
  for (const part of document.querySelectorAll(PARTS)) {
    if (exclude.at(-1)?.contains(part) || !part.checkVisibility()) continue;
    const shape = shapeOf(part);
    seen.has(shape) ? exclude.push(part) : seen.add(shape);
  }
  sessionStorage.setItem(look, JSON.stringify([...seen]));
  const options = { runOnly: rules ?? seriousRules(), resultTypes: ["violations"], selectors: false };
  const { violations } = await axe.run({ exclude }, options);
  return violations.map((each) => [each.id, each.nodes[0].html]);
};
