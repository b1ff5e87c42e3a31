// What the two languages scan alike: the magic's line, comments, strings and the preprocessor.

import type { StringStream } from "@codemirror/language";
import { type Block, TOP } from "./indentation";

export interface State {
  block: Block;
  /** There has been more than blank lines and magics. */
  hasCode: boolean;
  /** What goes on from the token or the line before. */
  inside?: "magic" | "comment" | "directive" | undefined;
}

export const START: State = { block: TOP, hasCode: false };

/** A tag of @lezer/highlight, by name, or null for plain text. JupyterLab's themes have a colour for each. */
export type Style = string | null;

export function words(text: string): Set<string> {
  return new Set(text.trim().split(/\s+/));
}

export const STRING = /^"(?:[^"\\]|\\.)*"?/;

/** Take a token that has no bearing on indentation. Undefined if the stream is at none. */
export function scanAside(stream: StringStream, state: State): Style | undefined {
  if (stream.sol() && state.inside === "magic") state.inside = undefined;
  if (stream.eatSpace()) return null;
  if (state.inside === "magic") return scanFlag(stream);
  if (!state.hasCode && stream.match(/^%%\w+/)) {
    state.inside = "magic";
    return "meta";
  }
  state.hasCode = true;
  if (state.inside === "comment" || stream.match("/*")) {
    state.inside = stream.match(/^.*?\*\//) ? undefined : "comment";
    if (state.inside) stream.skipToEnd();
    return "comment";
  }
  if (stream.match(/^\/\/.*/)) return "comment";
  if (state.inside === "directive" || (stream.peek() === "#" && !stream.string.slice(0, stream.pos).trim())) {
    stream.match(/^(?:"(?:[^"\\]|\\.)*"|[^/]|\/(?![/*]))+/);
    state.inside = stream.current().endsWith("\\") ? "directive" : undefined;
    return "meta";
  }
  return undefined;
}

function scanFlag(stream: StringStream): Style {
  if (stream.match(/^#.*/)) return "comment";
  if (stream.match(STRING)) return "string";
  if (stream.match(/^--?[a-zA-Z][\w-]*/)) return "meta";
  stream.match(/^\S+/);
  return null;
}
