// Steps through a trace, forwards and backwards, by instruction or by line, with no kernel.
// gpulab/display/stepper.py puts this script in each output, after a still picture and an element that holds the data.

import { Markup, type Theme } from "./stepper-markup";
import { at, inflateJson, type PackedTrace, Recording, SharedVariable } from "./stepper-recording";
import { Scene } from "./stepper-scene";

/** Python adds a checksum of this script to it. */
const TAG = "gpulab-stepper";

/** Its whole state is in three controls: the step, the warp whose registers show, and whether all of them do. */
class Stepper {
  readonly element: HTMLElement;
  private readonly position: HTMLInputElement;
  private readonly readout: HTMLElement;
  private readonly warp: HTMLSelectElement;
  private readonly allRegisters: HTMLInputElement;
  private draws = 0;
  private width = 0;

  constructor(
    private readonly markup: Markup,
    private readonly recording: Recording,
    private readonly scene: Scene,
  ) {
    const { last, trace } = recording;
    const buttons = [
      this.button("Start", "Go to the first step", () => 0),
      this.button("« Line", "Go back to the end of the line before", (step) => recording.lineStart(step) - 1),
      this.button("‹ Back", "Go back one instruction", (step) => step - 1),
      this.button("Next ›", "Run one instruction", (step) => step + 1),
      this.button("Line »", "Run to the end of this line, or of the next", (step) =>
        recording.lineEnd(Math.min(step + 1, last)),
      ),
      this.button(trace.fault ? "Fault" : "End", "Go to the last step", () => last),
    ];
    this.position = Object.assign(markup.element("input", "slider"), {
      type: "range",
      max: last,
      value: 0,
      ariaLabel: "Step",
    });
    this.readout = markup.element("output", "nowrap");
    this.readout.style.minWidth = `${2 * String(last).length + 8}ch`;
    const warps = trace.warps.map((packed, warp) => this.option(`Warp ${warp}${packed ? "" : " (left out)"}`));
    this.warp = markup.element("select", "control", this.option("Active warp"), ...warps);
    this.warp.ariaLabel = "Whose registers to show";
    this.allRegisters = Object.assign(markup.element("input", ""), { type: "checkbox" });
    const label = markup.element("label", "nowrap", this.allRegisters, " All registers");
    const controls = markup.element("div", "controls", ...buttons, this.position, this.readout, this.warp, label);
    // Or JupyterLab would take their arrow keys.
    for (const control of [this.position, this.warp]) control.dataset.lmSuppressShortcuts = "true";
    controls.addEventListener("input", () => this.draw());
    this.element = markup.element("div", "", controls, scene.element);
  }

  private option(name: string): HTMLElement {
    return this.markup.element("option", "option", name);
  }

  private button(name: string, title: string, move: (step: number) => number): HTMLElement {
    const onclick = () => {
      this.position.valueAsNumber = move(this.position.valueAsNumber); // The slider keeps it in range.
      this.draw();
    };
    return Object.assign(this.markup.element("button", "control", name), { type: "button", title, onclick });
  }

  async draw(): Promise<void> {
    const { recording, element } = this;
    const [step, turn] = [this.position.valueAsNumber, ++this.draws];
    const chosen = this.warp.selectedIndex - 1;
    const warp = chosen < 0 ? at(recording.trace.lanes, recording.action(step).lanes).warp : chosen;
    const words = await recording.words(warp);
    if (turn !== this.draws) return;
    // If the view grew shorter at the end of a page, the page would scroll, and move the buttons from the pointer.
    element.style.minHeight = element.offsetWidth === this.width ? `${element.offsetHeight}px` : "";
    this.width = element.offsetWidth;
    this.readout.textContent = `Step ${step} of ${recording.last}`;
    this.scene.show({ step, warp, words, showsAllRegisters: this.allRegisters.checked });
  }
}

/** A custom element starts when it is put on the page, however a front end runs scripts, copies outputs or defers them. */
class StepperElement extends HTMLElement {
  private hasStarted = false;

  async connectedCallback(): Promise<void> {
    if (this.hasStarted) return;
    this.hasStarted = true;
    const markup = new Markup(await inflateJson<Theme>(this.dataset.theme ?? ""));
    const recording = new Recording(await inflateJson<PackedTrace>(this.dataset.trace ?? ""));
    const variables = await Promise.all(recording.trace.shared.map(SharedVariable.unpack));
    const stepper = new Stepper(markup, recording, new Scene(markup, recording, variables));
    await stepper.draw();
    this.style.display = "block";
    this.replaceChildren(stepper.element);
    if (this.previousElementSibling?.hasAttribute("data-still")) this.previousElementSibling.remove();
    await stepper.draw(); // Only on the page can its panes scroll to the first step.
  }
}

if (!customElements.get(TAG)) customElements.define(TAG, StepperElement);
