// Where the next line starts. It follows the lines above, so code that is indented in another style stays in it.

import type { StringStream } from "@codemirror/language";

const CLOSERS = new Map(Object.entries({ "{": "}", "(": ")", "[": "]" }));

/** The inside of a pair of brackets, or the top level. Its numbers are columns. */
export interface Block {
  readonly parent?: Block;
  readonly closer?: string;
  /** Of the line that opened it, and so of its closing bracket. */
  readonly outer: number;
  /** Of the latest line that started in it. */
  readonly line: number;
  /** Of its latest statement, or of what follows its opening bracket. */
  readonly inner?: number;
  /** Of its latest label. */
  readonly label?: number;
  /** A statement has begun, and has not ended. */
  readonly isOpen?: boolean;
}

export const TOP: Block = { outer: 0, line: 0, inner: 0 };

/** Call this for each token but comments, once the stream has passed it. */
export function follow(before: Block, stream: StringStream, isLabel = false): Block {
  const token = stream.current();
  const startsLine = stream.string.slice(0, stream.start).trim() === "";
  let block = before;
  if (token === "}") {
    while (block.parent && block.closer !== "}") block = block.parent; // A bracket that is still to be closed.
    return { ...(block.parent ?? block), isOpen: false };
  }
  if (block.parent && token === block.closer) return block.parent;
  if (isLabel) return { ...block, line: stream.indentation(), label: stream.indentation(), isOpen: false };
  if (startsLine) {
    const continues = block.isOpen && block.closer === "}";
    block = { ...block, line: stream.indentation(), inner: continues ? block.inner : stream.indentation() };
  } else if (block.inner === undefined) {
    block = { ...block, inner: stream.column() };
  }
  block = { ...block, isOpen: token !== ";" };
  const closer = CLOSERS.get(token);
  return closer ? { parent: block, closer, outer: block.line, line: block.line } : block;
}

/** For a line that starts with `text`. */
export function indentation(block: Block, text: string, unit: number): number {
  return block.closer && text.startsWith(block.closer) ? block.outer : (block.inner ?? block.outer + unit);
}
