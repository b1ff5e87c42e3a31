// CUDA C++'s colours and indentation.

import { StreamLanguage, type StringStream } from "@codemirror/language";
import { type Block, follow, indentation } from "./indentation";
import { START, STRING, type State, type Style, scanAside, words } from "./scanning";

const KEYWORDS = words(`
  alignas alignof asm auto break case catch class concept const const_cast consteval constexpr continue decltype default
  delete do dynamic_cast else enum explicit extern false for friend goto if inline mutable namespace new noexcept nullptr
  operator override private protected public register reinterpret_cast requires return sizeof static static_assert
  static_cast struct switch template this throw true try typedef typename union using virtual volatile while`);
const BUILT_INS = words("threadIdx blockIdx blockDim gridDim warpSize");
const TYPE =
  /^(?:void|bool|signed|unsigned|dim3|size_t|ptrdiff_t|u?int(?:\d+|ptr)_t|cuda\w+_t|(?:char|short|int|long|float|double)|(?:u?(?:char|short|int|long|longlong)|float|double)[1-4]|(?:__)?(?:half|nv_bfloat16)2?)$/;
const QUALIFIER = /^__\w+__$/;
const INTRINSIC = /^(?:__\w+|atomic[A-Z]\w*|cuda[A-Z]\w*)$/;
const LABEL = /^(?:case\b(?:[^:]|::)*|default\s*|public|protected|private):(?!:)/;
const NUMBER = /^\.?\d(?:[eEpP][-+]|'\w|[\w.])*/;

interface CudaState extends State {
  previous: string;
  /** Where the latest `if`, `for` or `while` stands, until its condition has been closed. */
  controlDepth: number | undefined;
  /** The next line belongs to this one, as after `if (i < n)` or `x =`. */
  hangs: boolean;
  /** What will end the raw string that is open. */
  rawEnd: string | undefined;
  /** How far a `case` or a `public:` has been read. */
  isInLabel: boolean;
}

function depth(block: Block): number {
  return block.parent ? 1 + depth(block.parent) : 0;
}

function scanRawString(stream: StringStream, state: CudaState): boolean {
  const opening = !state.rawEnd && stream.match(/^R"(\w*)\(/);
  if (Array.isArray(opening)) state.rawEnd = `)${opening[1]}"`;
  if (!state.rawEnd) return false;
  const end = stream.string.indexOf(state.rawEnd, stream.pos);
  stream.pos = end < 0 ? stream.string.length : end + state.rawEnd.length;
  if (end >= 0) state.rawEnd = undefined;
  return true;
}

function scan(stream: StringStream, state: CudaState): Style {
  if (scanRawString(stream, state) || stream.match(STRING) || stream.match(/^'(?:[^'\\]|\\.)*'?/)) return "string";
  if (stream.match(NUMBER)) return "number";
  if (stream.match(/^\w+/)) {
    const name = stream.current();
    if (KEYWORDS.has(name)) return "keyword";
    if (TYPE.test(name)) return "variableName.standard";
    if (QUALIFIER.test(name)) return "meta";
    if (BUILT_INS.has(name)) {
      stream.match(/^\.[xyz]\b/);
      return "atom";
    }
    if (INTRINSIC.test(name)) return "atom";
    return !state.block.closer && stream.match(/^\s*\(/, false) ? "variableName.definition" : null;
  }
  if (stream.match("::") || stream.match("->")) return null;
  if (stream.match(/^(?:[-+*%&|^~!<>=?]|\/(?![/*]))+/)) return "operator";
  stream.next();
  return null;
}

function followToken(stream: StringStream, state: CudaState, style: Style): void {
  const token = stream.current();
  state.isInLabel ||= style === "keyword" && LABEL.test(stream.string.slice(stream.start));
  state.block = follow(state.block, stream, state.isInLabel);
  const endsLabel = state.isInLabel && token === ":";
  const endsCondition = token === ")" && state.controlDepth === depth(state.block);
  if (endsLabel) state.isInLabel = false;
  if (endsCondition) state.controlDepth = undefined;
  if (["if", "for", "while"].includes(token)) state.controlDepth = depth(state.block);
  const wantsOperand = style === "operator" && state.block.closer === "}" && !/(?:>|\+\+|--)$/.test(token);
  state.hangs = endsLabel || endsCondition || wantsOperand || token === "else" || token === "do";
  state.previous = token;
}

export const cuda = StreamLanguage.define<CudaState>({
  name: "cuda",
  startState: () => ({
    ...START,
    previous: "",
    controlDepth: undefined,
    hangs: false,
    rawEnd: undefined,
    isInLabel: false,
  }),
  copyState: (state) => ({ ...state }),
  token(stream, state) {
    const aside = state.rawEnd ? undefined : scanAside(stream, state);
    if (aside !== undefined) return aside;
    const style = scan(stream, state);
    followToken(stream, state, style);
    return style;
  },
  indent({ block, inside, hangs, previous, rawEnd }, text, { unit }) {
    if (inside === "comment" || inside === "directive" || rawEnd) return null;
    if (LABEL.test(text) && !text.startsWith("p")) return block.label ?? indentation(block, text, unit);
    if (LABEL.test(text)) return block.label ?? block.outer;
    if (!hangs || text.startsWith("}")) return indentation(block, text, unit);
    if (text.startsWith("{")) return block.line;
    const isOperand = !/^(?:[):]|else|do)$/.test(previous);
    return (isOperand ? Math.max(block.inner ?? 0, block.line - unit) : block.line) + unit;
  },
  languageData: {
    commentTokens: { line: "//", block: { open: "/*", close: "*/" } },
    indentOnInput: /^\s*(?:[{})]|case .*:|(?:default|public|protected|private):)$/,
  },
});
