// The link's secret is its fragment, which reaches the server only inside the form.
function takeSecret() {
  const field = document.querySelector("[data-from-fragment]");
  if (!field || !location.hash) return;
  field.value = location.hash.slice(1);
  field.form.action = location.pathname; // or each redirect would inherit the fragment, even one to another site
  field.closest(".field").hidden = true;
}
addEventListener("hashchange", takeSecret);
takeSecret();
