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

document.querySelector("[aria-invalid=true]")?.focus();
