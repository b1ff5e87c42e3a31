// Shows marks in one editor: a tinted line that follows edits, with its message on hover.

import { type ChangeSet, type Extension, RangeSet, StateEffect, StateField, type Text } from "@codemirror/state";
import { Decoration, EditorView, GutterMarker, gutterLineClass, hoverTooltip, ViewPlugin } from "@codemirror/view";

/** As gpulab/magics/marks.py sends it. */
export interface Mark {
  cell: string | null;
  path: string | null;
  line: number;
  text: string;
  occurrence: number;
  occurrences: number;
  is_warning: boolean;
  message: string;
}

export interface MarkSource {
  read(doc: Text): Mark[];
  /** It returns what ends the subscription. */
  subscribe(changed: () => void): () => void;
}

/** `at` is the line's first character that is no space. It is undefined while the line is not in the text. */
interface Placed {
  mark: Mark;
  at: number | undefined;
}

function squeeze(text: string): string {
  return text.replace(/[^!-~]/g, "");
}

function startOfText(doc: Text, position: number): number | undefined {
  const { from, text } = doc.lineAt(position);
  return text.trim() ? from + text.search(/\S/) : undefined;
}

/** The text may have been edited since it was compiled. No mark is better than one on a line that only looks alike. */
function locate(mark: Mark, doc: Text, trustsNumber: boolean): number | undefined {
  const alike = [...doc.iterLines()].flatMap((text, index) => (squeeze(text) === mark.text ? [index + 1] : []));
  const byNumber = trustsNumber && alike.includes(mark.line) ? mark.line : undefined;
  const number = alike.length === mark.occurrences ? alike[mark.occurrence] : byNumber;
  return number === undefined ? undefined : startOfText(doc, doc.line(number).from);
}

/** A line keeps its mark while any of it is left. It gets it back when it returns, by undo or by paste. */
function move({ mark, at }: Placed, changes: ChangeSet, before: Text, after: Text): Placed {
  if (at === undefined) return { mark, at: locate(mark, after, false) };
  const end = at + before.sliceString(at, before.lineAt(at).to).trimEnd().length;
  let kept: number | undefined;
  changes.iterGaps((old, now, length) => {
    if (kept === undefined && old < end && old + length > at) kept = now + Math.max(0, at - old);
  });
  return { mark, at: kept === undefined ? locate(mark, after, false) : startOfText(after, kept) };
}

const setMarks = StateEffect.define<Mark[]>();

const placed = StateField.define<Placed[]>({
  create: () => [],
  update(old, { docChanged, changes, startState, newDoc, effects }) {
    const moved = docChanged ? old.map((each) => move(each, changes, startState.doc, newDoc)) : old;
    const given = effects.find((effect) => effect.is(setMarks))?.value as Mark[] | undefined;
    const known = new Map(given ? moved.map((each) => [JSON.stringify(each.mark), each]) : []);
    return given?.map((mark) => known.get(JSON.stringify(mark)) ?? { mark, at: locate(mark, newDoc, true) }) ?? moved;
  },
});

/** By the start of each line. */
function markedLines(all: Placed[], doc: Text): Map<number, Mark[]> {
  const lines = new Map<number, Mark[]>();
  for (const { mark, at } of all) {
    if (at !== undefined) lines.set(doc.lineAt(at).from, [...(lines.get(doc.lineAt(at).from) ?? []), mark]);
  }
  return lines;
}

function className(marks: Mark[]): string {
  return marks.every((mark) => mark.is_warning) ? "gpulab-warning" : "gpulab-error";
}

class NumberClass extends GutterMarker {
  constructor(override readonly elementClass: string) {
    super();
  }
}

const tints = EditorView.decorations.compute([placed], (state) => {
  const lines = [...markedLines(state.field(placed), state.doc)];
  const ranges = lines.map(([from, marks]) => Decoration.line({ class: className(marks) }).range(from));
  return Decoration.set(ranges, true);
});

const numbers = gutterLineClass.compute([placed], (state) => {
  const lines = [...markedLines(state.field(placed), state.doc)];
  const ranges = lines.map(([from, marks]) => new NumberClass(className(marks)).range(from));
  return RangeSet.of(ranges, true);
});

const hover = hoverTooltip(
  ({ state }, position) => {
    const { from, to } = state.doc.lineAt(position);
    const marks = markedLines(state.field(placed), state.doc).get(from);
    if (!marks) return null;
    const dom = document.createElement("div");
    dom.className = "gpulab-message";
    dom.textContent = marks.map((mark) => mark.message).join("\n\n");
    return { pos: from, end: to, create: () => ({ dom }) };
  },
  { hideOnChange: true },
);

function tint(colour: string) {
  return {
    line: { backgroundColor: `color-mix(in srgb, ${colour} 16%, transparent)`, boxShadow: `inset 3px 0 ${colour}` },
    number: { color: "var(--jp-content-font-color0)", fontWeight: "bold" },
  };
}

const ERROR = tint("var(--jp-error-color1)");
const WARNING = tint("var(--jp-warn-color1)");

const look = EditorView.baseTheme({
  ".cm-line.gpulab-error": ERROR.line,
  ".cm-line.gpulab-warning": WARNING.line,
  ".cm-gutterElement.gpulab-error": ERROR.number,
  ".cm-gutterElement.gpulab-warning": WARNING.number,
  ".gpulab-message": {
    boxSizing: "border-box",
    maxWidth: "min(110ch, 85vw)",
    maxHeight: "22em",
    overflow: "auto",
    padding: "6px 10px",
    whiteSpace: "pre-wrap",
    font: "var(--jp-code-font-size) / var(--jp-code-line-height) var(--jp-code-font-family)",
    color: "var(--jp-content-font-color1)",
    background: "var(--jp-layout-color1)",
    boxShadow: "var(--jp-elevation-z4)",
  },
});

export function showMarks(source: MarkSource): Extension {
  const listener = ViewPlugin.define((view) => {
    let isAlive = true;
    const refresh = () => {
      const marks = isAlive ? source.read(view.state.doc) : [];
      if (isAlive && (marks.length || view.state.field(placed).length)) view.dispatch({ effects: setMarks.of(marks) });
    };
    queueMicrotask(refresh); // A view takes no transaction while it is being made.
    const unsubscribe = source.subscribe(refresh);
    return {
      destroy() {
        isAlive = false;
        unsubscribe();
      },
    };
  });
  return [placed, tints, numbers, hover, look, listener];
}
