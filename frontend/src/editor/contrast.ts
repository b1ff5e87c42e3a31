// Two of JupyterLab's colours are faint, one in each theme. Python hardly uses them, but a kernel is full of them.

import { EditorView } from "@codemirror/view";

function towardsText(name: string): string {
  return `color-mix(in srgb, var(--jp-mirror-editor-${name}-color) 70%, var(--jp-content-font-color0))`;
}

/** It takes two elements, since a variable cannot be defined by itself. */
export const contrast = EditorView.theme({
  "&": { "--gpulab-atom": towardsText("atom"), "--gpulab-meta": towardsText("meta") },
  ".cm-content": {
    "--jp-mirror-editor-atom-color": "var(--gpulab-atom)",
    "--jp-mirror-editor-meta-color": "var(--gpulab-meta)",
  },
});
