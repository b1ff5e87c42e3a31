// A kernel that is dead, stuck or cut off cannot say so. One timer says it for all of a page's dashboards.
window.gpulabDashboardTimer ??= setInterval(() => {
  for (const state of document.getElementsByClassName("gpulab-state")) {
    state.firstSeen ??= performance.now(); // Each update brings a new element.
    const isOverdue = performance.now() - state.firstSeen > 1000 * state.dataset.seconds;
    if (state.textContent !== "Not live" && (isOverdue || state.closest(".jupyter-widgets-disconnected"))) {
      state.textContent = "Not live";
      state.style.fontWeight = "bold";
    }
  }
  // A widget that is gone leaves an error, which the style sheet hides but the notebook's search would find.
  for (const picture of document.getElementsByClassName("gpulab-last-picture")) {
    const before = picture.closest(".jp-OutputArea-child")?.previousElementSibling;
    before?.querySelector(":scope > .lm-Panel.jp-OutputArea-output:not(:has(*))")?.replaceChildren();
  }
}, 250);

// A slider reads a typed number only up to its first comma or letter, so 49,152 would be 49, and 48 KiB would be 48.
if (!window.gpulabReadsNumbers) {
  window.gpulabReadsNumbers = true;
  const respell = ({ target, type, key }) => {
    if (!target.matches?.(".gpulab-dashboard .widget-readout") || (type === "keydown" && key !== "Enter")) return;
    const [, number, kibibytes] = /^([\d.]+)(ki?b?)?$/i.exec(target.textContent.replace(/[\s,_]/g, "")) ?? [];
    if (number) target.textContent = Math.round(kibibytes ? 1024 * number : number);
  };
  for (const type of ["keydown", "blur"]) document.addEventListener(type, respell, { capture: true });
}
