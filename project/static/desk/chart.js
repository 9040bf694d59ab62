// Draws the figures that the server built. A point's customdata is the address of the payouts behind it.
for (const chart of document.querySelectorAll(".chart")) {
  const { data, layout } = JSON.parse(chart.firstElementChild.textContent);
  chart.replaceChildren();
  chart.style.minWidth = `${layout.meta?.least_width ?? 0}px`;
  layout.font = { family: getComputedStyle(chart).fontFamily, size: 12 };
  Plotly.newPlot(chart, data, layout, { displayModeBar: false, responsive: true });

  // A report's figures may be frozen, and the payouts are not.
  if (chart.closest(".report")) continue;
  chart.on("plotly_hover", ({ points }) => chart.classList.toggle("linked", Boolean(points[0].customdata)));
  chart.on("plotly_unhover", () => chart.classList.remove("linked"));
  chart.on("plotly_click", ({ points }) => points[0].customdata && location.assign(points[0].customdata));
}
