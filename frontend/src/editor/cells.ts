// Gives a code cell the language that its magic names, for as long as it has that magic.

import type { Language } from "@codemirror/language";
import { Compartment, EditorState, type Extension, Prec, Text } from "@codemirror/state";
import { lineNumbers } from "@codemirror/view";
import { contrast } from "./contrast";
import { cuda } from "./cuda";
import { ptx } from "./ptx";

export const LANGUAGES = [
  { language: ptx, name: "PTX", magic: "ptx", mime: "text/x-ptx", extensions: ["ptx"] },
  { language: cuda, name: "CUDA C++", magic: "cuda", mime: "text/x-cuda", extensions: ["cu", "cuh"] },
];

/** These run the rest of the cell, which may start with a magic of its own. */
const WRAPPER = /^%%(?:time|capture)(?:\s|$)/;

interface Magic {
  language: Language;
  /** Of the magic's line. */
  end: number;
  /** What `%%writefile` writes. */
  path?: string;
}

export function findMagic(doc: Text): Magic | undefined {
  for (let number = 1; number <= doc.lines; number++) {
    const { text, to: end } = doc.line(number);
    if (!text.trim() || WRAPPER.test(text.trim())) continue;
    const name = /^\s*%%(\w+)(?:\s|$)/.exec(text)?.[1];
    const [, path, suffix] = /^\s*%%(?:writefile|file)\s+(?:-\S+\s+)*["']?(.+\.(\w+))["']?\s*$/.exec(text) ?? [];
    const found = LANGUAGES.find(({ magic, extensions }) => magic === name || extensions.includes(suffix ?? ""));
    return found && { language: found.language, end, path };
  }
  return undefined;
}

/** The magic's line is Python's. A `#` there turns the cell off, and Ctrl+/ then takes it away again. */
const commentsMagic = EditorState.languageData.of((state) => {
  const magic = findMagic(state.doc);
  return magic && state.selection.main.from <= magic.end ? [{ commentTokens: { line: "#" } }] : [];
});

/** `more` is on together with the language. JupyterLab's own language stays in place, and is only outranked. */
export function followMagic(source: string, more: Extension): Extension {
  const slot = new Compartment();
  const support = (language?: Language): Extension =>
    language ? [Prec.highest([commentsMagic, language]), contrast, lineNumbers(), more] : [];
  return [
    slot.of(support(findMagic(Text.of(source.split("\n")))?.language)),
    EditorState.transactionExtender.of(({ docChanged, startState, newDoc }) => {
      if (!docChanged) return null;
      const language = findMagic(newDoc)?.language;
      return language === findMagic(startState.doc)?.language ? null : { effects: slot.reconfigure(support(language)) };
    }),
  ];
}
