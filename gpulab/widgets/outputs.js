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
