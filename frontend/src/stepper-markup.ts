// Elements in the looks of gpulab/display/theme.py, which come with the trace.

interface Colouring {
  colour: string;
  meaning: string;
}

export type Mark = "written" | "recent" | "read";

export interface Theme {
  looks: Record<string, string>;
  /** By the character that stands for a thread's state. */
  states: Record<string, Colouring>;
  marks: Record<Mark, Colouring>;
  colours: Record<"current" | "currentAtFault" | "fault", string>;
}

export class Markup {
  constructor(readonly theme: Theme) {}

  element<Name extends keyof HTMLElementTagNameMap>(name: Name, looks: string, ...content: (Node | string)[]) {
    const element = document.createElement(name);
    element.style.cssText = looks
      .split(" ")
      .map((look) => this.theme.looks[look])
      .join(";");
    element.append(...content);
    return element;
  }

  legend(entries: Colouring[]): (Node | string)[] {
    return entries.flatMap(({ colour, meaning }) => {
      const swatch = this.element("span", "swatch");
      swatch.style.background = colour;
      return [" ", this.element("span", "small following nowrap", swatch, meaning)];
    });
  }
}

/** Keeps what matters in view in a pane that scrolls, unless the reader has scrolled away from it. */
export class Follower {
  private target?: HTMLElement;
  private isFollowing = true;
  private leftAt = 0;

  /** The pane must be positioned, for its content's offsets to be from its top. */
  constructor(private readonly pane: HTMLElement) {}

  follow(target: HTMLElement): void {
    const { pane } = this;
    if (this.target && pane.scrollTop !== this.leftAt) this.isFollowing = this.shows(this.target, 1);
    if (this.isFollowing && !this.shows(target, Math.min(target.offsetHeight, pane.clientHeight))) {
      pane.scrollTop = target.offsetTop - Math.max(pane.clientHeight - target.offsetHeight, 0) / 3;
    }
    this.target = target;
    this.leftAt = pane.scrollTop;
  }

  private shows({ offsetTop, offsetHeight }: HTMLElement, pixels: number): boolean {
    const { scrollTop, clientHeight } = this.pane;
    return (
      Math.min(offsetTop + offsetHeight, scrollTop + clientHeight) - Math.max(offsetTop, scrollTop) >= pixels - 0.5
    );
  }
}
