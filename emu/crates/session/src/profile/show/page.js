// Browsers cannot lay out an element that is much wider than this many windows.
const MAX_ZOOM = 10000;
const TICKS = 8;

// `start` and `width` are shares of the whole chart.
function show(chart, start, width) {
  // Read once and first: a read after a change makes the browser lay all the bars out again.
  const pixels = chart.querySelector(".strip")?.clientWidth;
  chart.style.setProperty("--zoom", 1 / width);
  chart.style.setProperty("--skip", start / width);
  for (const bar of chart.querySelectorAll("i")) {
    // Keeps the name of a bar in view when its left end is not.
    const hidden = (start - parseFloat(bar.style.left) / 100) / width;
    bar.style.textIndent = hidden > 0 ? `${hidden * pixels + 3}px` : "";
  }
  const step = (chart.dataset.ms * width) / TICKS;
  const digits = Math.min(9, Math.max(0, 1 - Math.floor(Math.log10(step || 1))));
  const ticks = Array.from({ length: TICKS }, (_, index) => {
    const tick = document.createElement("span");
    tick.textContent = `${(chart.dataset.ms * start + index * step).toFixed(digits)} ms`;
    return tick;
  });
  chart.querySelector(".axis")?.replaceChildren(...ticks);
}

for (const chart of document.querySelectorAll(".chart")) {
  let focus = null;
  chart.addEventListener("click", ({ target }) => {
    focus = target.matches("i") && target !== focus ? target : null;
    const [start, width] = focus ? [focus.style.left, focus.style.width].map((text) => parseFloat(text) / 100) : [0, 1];
    show(chart, start, Math.max(width, 1 / MAX_ZOOM));
  });
  show(chart, 0, 1);
}
