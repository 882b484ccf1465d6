// Conveniences only: without this script the page still shows everything, and lights paths.
"use strict";

function filterRows(input) {
  const rows = input.closest("section").querySelectorAll("tbody tr");
  input.parentElement.hidden = false;
  input.addEventListener("input", () => {
    const wanted = input.value.toLowerCase();
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
  });
}

// An operation links to the button that lights its path.
function choosePath(hash) {
  const button = document.getElementById(hash.slice(1));
  if (button?.type !== "radio") return false;
  button.checked = true;
  button.focus();
  button.closest(".pe").scrollIntoView();
  return true;
}

function zoomable(timeline) {
  const cycles = Number(timeline.dataset.cycles);
  const [slider, view, plot, ticks] = ["input", ".scroller", ".plot", ".ticks"].map((selector) =>
    timeline.querySelector(selector),
  );
  const tick = ticks.firstElementChild;

  // It draws only the ticks in sight, because a long run has millions.
  function drawTicks() {
    const perPixel = cycles / view.scrollWidth;
    const least = Math.max(1, 110 * perPixel);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    const last = Math.min(cycles - 70 * perPixel, (view.scrollLeft + view.clientWidth) * perPixel);
    ticks.replaceChildren();
    for (let at = Math.floor((view.scrollLeft * perPixel) / step) * step; at < last; at += step) {
      const copy = ticks.appendChild(tick.cloneNode(true));
      copy.setAttribute("x", `${(100 * at) / cycles}%`);
      copy.querySelector("text").textContent = at.toLocaleString("en");
    }
  }

  // The cycle that is `x` pixels into the view stays there.
  function zoom(x) {
    const share = (view.scrollLeft + x) / view.scrollWidth;
    plot.style.setProperty("--zoom", 2 ** slider.value);
    view.scrollLeft = share * view.scrollWidth - x;
    drawTicks();
  }

  slider.max = Math.min(10, Math.max(1, Math.ceil(Math.log2(cycles / 100))));
  slider.parentElement.hidden = false;
  slider.addEventListener("input", () => zoom(view.clientWidth / 2));
  view.addEventListener("scroll", drawTicks);
  view.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return; // A pinch sets it too.
    event.preventDefault();
    slider.valueAsNumber -= Math.sign(event.deltaY) / 4;
    zoom(event.clientX - view.getBoundingClientRect().left);
  });
  new ResizeObserver(drawTicks).observe(view);
}

document.querySelectorAll(".filter").forEach(filterRows);
document.querySelectorAll(".timeline").forEach(zoomable);
for (const link of document.querySelectorAll("td a")) {
  link.addEventListener("click", (event) => choosePath(link.hash) && event.preventDefault());
}
choosePath(location.hash);
