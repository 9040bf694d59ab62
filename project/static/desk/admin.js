// A setting shows only while the options that it depends on call for it. One that is hidden counts as its default.
function showWhatApplies() {
  const chosen = {};
  const controls = all("[data-only-if]");
  const options = controls.filter(({ name }) => name.startsWith("options."));
  for (const { name, dataset } of options) chosen[name] = dataset.default;
  for (const control of new Set([...options, ...controls])) {
    const conditions = Object.entries(JSON.parse(control.dataset.onlyIf));
    const applies = conditions.every(([name, values]) => values.includes(chosen[`options.${name}`]));
    control.closest(".field").hidden = !applies;
    if (applies && control.value.trim()) chosen[control.name] = control.value.trim();
  }
  for (const section of all("[data-section]")) section.hidden = !section.querySelector(".field:not([hidden])");
}
document.addEventListener("input", showWhatApplies);
showWhatApplies();

function addRow(rows) {
  const template = rows.querySelector("template");
  const total = rows.querySelector("[name$=TOTAL_FORMS]");
  const count = all(".row", rows).length;
  template.insertAdjacentHTML("beforebegin", template.innerHTML.replaceAll("__prefix__", count));
  total.value = count + 1;
  template.previousElementSibling.querySelector("input").focus();
}

// A browser may bring back the count of rows from before a reload, but not the rows.
addEventListener("pageshow", () => {
  for (const rows of all("[data-rows]")) rows.querySelector("[name$=TOTAL_FORMS]").value = all(".row", rows).length;
  showWhatApplies();
});

document.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-adds-row]")) addRow(target.closest("[data-rows]"));
  if (target.dataset.fills) document.getElementById(target.dataset.fills).value = target.value;
  if (target.dataset.copies) {
    const source = document.getElementById(target.dataset.copies);
    source.select();
    if (!navigator.clipboard) return; // over plain HTTP, selecting it is all that a page may do
    await navigator.clipboard.writeText(source.value);
    target.textContent = "Copied";
  }
});

// A long form shows one step at a time. The address names the step, or anything in it, and saving sends them all.
const steps = all("[data-step]");
const FAULT = "[aria-invalid=true], [role=alert]";

function showStep(step) {
  const place = steps.indexOf(step);
  for (const each of steps) each.hidden = each !== step;
  for (const part of all("[data-with-step]")) part.hidden = part.dataset.withStep !== step.id;
  for (const link of all(".stepper a")) link.ariaCurrent = link.hash === `#${step.id}` ? "step" : null;
  for (const link of all("[data-steps-by]")) {
    const other = steps[place + Number(link.dataset.stepsBy)];
    [link.hidden, link.href] = [!other, `#${other?.id}`];
  }
}

function namedStep() {
  const named = document.getElementById(location.hash.slice(1));
  const beside = named?.closest("[data-with-step]")?.dataset.withStep;
  return document.getElementById(beside) ?? named?.closest("[data-step]") ?? steps[0];
}

if (steps.length) {
  const faulty = steps.filter((step) => step.querySelector(FAULT));
  for (const { id } of faulty) document.querySelector(`.stepper [href="#${id}"] .fault`).hidden = false;
  showStep(faulty[0] ?? namedStep());
  addEventListener("hashchange", () => showStep(namedStep()));
  for (const link of all(".stepper a, [data-steps-by]")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      history.replaceState(null, "", link.hash);
      showStep(namedStep());
      document.querySelector(".stepper [aria-current]").focus();
    });
  }
}

// A bare number counts seconds. Saying so at once shows the slip of someone who meant minutes.
document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-duration]")) return;
  target.value = target.value.replace(/(?<=^|,)\s*([\d.]+)(?=\s*(,|$))/g, (number) => `${number} second${Number(number) === 1 ? "" : "s"}`);
});

// Only once the page has loaded, since going to the step in its address would take the cursor away.
addEventListener("load", () => document.querySelector("[aria-invalid=true]")?.focus());
