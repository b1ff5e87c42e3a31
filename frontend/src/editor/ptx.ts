// PTX's colours and indentation. An opcode is known by its place in the statement, so there is no list to keep up.

import { StreamLanguage, type StringStream } from "@codemirror/language";
import { follow, indentation } from "./indentation";
import { START, STRING, type State, type Style, scanAside } from "./scanning";

const NAME = /^[%$a-zA-Z_][\w$]*/;
const LABEL = /^[$a-zA-Z_][\w$]*\s*:(?!:)/;
const NUMBER = /^(?:0[fdxb][\da-f]+|\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)u?/i;
const TYPE = /^\.(?:[bsuf]\d+|bf16|tf32|u?e\dm\d|pred)(?:x\d)?$/;
const SPECIAL_REGISTER =
  /^%(?:n?(?:tid|ctaid|warpid|smid|clusterid)|laneid|gridid|lanemask_\w\w|cluster_n?cta(?:id|rank)|is_explicit_cluster|clock(?:64|_hi)?|globaltimer(?:_lo|_hi)?|(?:total|dynamic|aggr)_smem_size|pm\d(?:_64)?|envreg\d+)$/;

interface PtxState extends State {
  /** The statement's first token, but for a guard. Empty until there is one. */
  head: "" | "opcode" | "directive";
}

function scan(stream: StringStream, state: PtxState): Style {
  // Some directives end with no semicolon, and a line that is being typed has none yet.
  const before = stream.string.slice(0, stream.start).trim();
  const isInBody = state.block.closer === "}" || !state.block.closer;
  if (isInBody && !before && (state.head === "directive" || stream.match(/^(?:@|[a-z]\w*\.)/, false))) state.head = "";

  if (!state.head && stream.match(LABEL)) return "labelName";
  if (stream.match(/^@!?[%$\w]+/)) return "labelName";
  if (stream.match(STRING)) return "string";
  if (stream.match(NUMBER)) return "number";
  if (stream.match(/^\.\w+(?:::\w+)*/)) {
    state.head ||= "directive";
    return state.head === "opcode" || TYPE.test(stream.current()) ? "variableName.standard" : "meta";
  }
  if (stream.match(NAME)) {
    const name = stream.current();
    if (SPECIAL_REGISTER.test(name)) {
      stream.match(/^\.[xyzw]\b/);
      return "atom";
    }
    if (name.startsWith("%")) return "variableName.special";
    if (name.startsWith("$") || /\bbra(?:\.uni)?$/.test(before)) return "labelName";
    if (state.head) return !state.block.closer && stream.match(/^\s*\(/, false) ? "variableName.definition" : null;
    state.head = "opcode";
    return "keyword";
  }
  const mark = stream.next();
  if (mark === ";" || (state.head !== "opcode" && (mark === "{" || mark === "}"))) state.head = "";
  return null;
}

export const ptx = StreamLanguage.define<PtxState>({
  name: "ptx",
  startState: () => ({ ...START, head: "" }),
  copyState: (state) => ({ ...state }),
  token(stream, state) {
    const aside = scanAside(stream, state);
    if (aside !== undefined) return aside;
    const style = scan(stream, state);
    const isLabel = style === "labelName" && stream.current().endsWith(":");
    state.block = follow(state.block, stream, isLabel);
    if (isLabel && !stream.match(/^\s*(?:\/\/|$)/, false)) state.block = { ...state.block, isOpen: true };
    return style;
  },
  indent({ block, inside }, text, { unit }) {
    if (inside === "comment" || inside === "directive") return null;
    return LABEL.test(text) && block.closer === "}" ? (block.label ?? block.outer) : indentation(block, text, unit);
  },
  languageData: {
    commentTokens: { line: "//", block: { open: "/*", close: "*/" } },
    closeBrackets: { brackets: ["(", "[", "{", '"'] },
    indentOnInput: /^\s*(?:[{})]|[$\w]+:)$/,
  },
});
