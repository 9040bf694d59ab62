// Draws the figures that the server built. A point's customdata is the address of the payouts behind it.
const paperWidth = 660; // A4, less the page's and the card's margins
for (const chart of document.querySelectorAll(".chart")) {
  const { data, layout } = JSON.parse(chart.firstElementChild.textContent);
  chart.replaceChildren();
  chart.style.minWidth = `${layout.meta?.least_width ?? 0}px`;
  layout.font = { family: getComputedStyle(chart).fontFamily, size: 12 };
  Plotly.newPlot(chart, data, layout, { displayModeBar: false, responsive: true });

  // A report is as wide as paper already. Its figures may be frozen, and the payouts are not.
  if (chart.closest(".report")) continue;
  addEventListener("beforeprint", () => Plotly.relayout(chart, { width: paperWidth }));
  addEventListener("afterprint", () => Plotly.relayout(chart, { width: null, autosize: true }));
  chart.on("plotly_hover", ({ points }) => chart.classList.toggle("linked", Boolean(points[0].customdata)));
  chart.on("plotly_unhover", () => chart.classList.remove("linked"));
  chart.on("plotly_click", ({ points }) => points[0].customdata && location.assign(points[0].customdata));
}
