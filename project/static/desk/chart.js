// Draws the figure that the server built, in the page's own colours.
const { data, layout } = JSON.parse(document.getElementById("figure").textContent);
const page = getComputedStyle(document.body);
const line = page.getPropertyValue("--line");

Object.assign(layout, {
  paper_bgcolor: "transparent",
  plot_bgcolor: "transparent",
  font: { family: page.fontFamily, color: page.color, size: 13 },
  dragmode: false,
});
Object.assign(layout.xaxis, { gridcolor: line, zerolinecolor: line });
Plotly.newPlot("chart", data, layout, { displayModeBar: false, responsive: true });
