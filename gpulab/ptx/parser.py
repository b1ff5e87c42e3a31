"""PTX text to a tree, in linear time and with no recursion.

The parser knows the shape of statements, not the instruction set: judging that is the assembler's job.
"""

import contextlib
import re
from dataclasses import replace

from gpulab.errors import CompileError
from gpulab.ptx.tree import (
    Brackets,
    Directive,
    Expression,
    Function,
    Instruction,
    Item,
    Label,
    Name,
    Number,
    Operand,
    Scope,
    Section,
    Statement,
    Tree,
    Variable,
    integer,
)
from gpulab.text import blank_comments, check_limits, error_at

TOKEN = re.compile(
    r"""(?:[A-Za-z_$]|%(?=[\w$]))[\w$]*(?:(?:\.|::)[\w$]+)*  # a name, or an opcode with its modifiers
      | 0[xXfFdDbB][0-9a-fA-F]+U? | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?U?
      | \.[A-Za-z_][\w$]*(?:::\w+)*
      | "(?:[^"\\]|\\.)*+"?
      | << | >> | <= | >= | == | != | && | \|\| | \S""",
    re.VERBOSE | re.ASCII,
)
_NAME = re.compile(r"[A-Za-z_$]|%.")
_NUMBER = re.compile(r"\.?[0-9]")
_DIRECTIVE = re.compile(r"\.[A-Za-z_]")
_SELECTOR = re.compile(r"\.(?:[xyzw]|[bh]\d{1,4})")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_OPERATORS = frozenset("+ - * / % ! ~ & | ^ < > ? : = << >> <= >= == != && ||".split())
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_LINKAGE = frozenset({".visible", ".extern", ".weak", ".common"})
_SPACES = frozenset({".reg", ".param", ".local", ".shared", ".global", ".const", ".tex"})
_STARTS_ITEM = frozenset({".entry", ".func", ".file", ".section", ".alias", *_LINKAGE, *_SPACES})
_END = ""

UNTERMINATED = frozenset({"version", "target", "address_size", "file", "loc"})
"""Directives that end with no semicolon."""


def parse(text: str) -> Tree:
    """Parse a module, or raise a CompileError at the line that cannot be read."""
    check_limits(text)
    return _Parser(text).module()


def parse_prototypes(text: str) -> list[Function]:
    """The kernels' names and parameters, for text that cannot be parsed as a whole."""
    found: list[Function] = []
    for prototype in re.findall(r"\.entry\s+[\w$%]+\s*\([^()]*\)", blank_comments(text, literals=True)):
        with contextlib.suppress(CompileError):
            found += [item for item in parse(f"{prototype};").items if isinstance(item, Function)]
    return found


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[str] = []
        self.lines: list[int] = []
        self.position = 0
        for number, line in enumerate(blank_comments(text).split("\n"), 1):
            found = [] if "@@DWARF" in line else TOKEN.findall(line)  # Debug data, before PTX 2.0.
            self.tokens += found
            self.lines += [number] * len(found)
        self.tokens.append(_END)
        self.lines.append(self.lines[-1] if self.lines else 1)

    def peek(self) -> str:
        return self.tokens[self.position]

    def line(self) -> int:
        return self.lines[self.position]

    def take(self, pattern: re.Pattern[str] | None = None, expected: str = "more") -> str:
        token = self.tokens[self.position]
        unclosed = token[:1] == '"' and not _STRING.fullmatch(token)
        if token == _END or unclosed or (pattern and not pattern.match(token)):
            raise self.unexpected(expected)
        self.position += 1
        return token

    def accept(self, token: str) -> bool:
        found = self.tokens[self.position] == token
        self.position += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            # A missing semicolon belongs to the line before the token that gave it away.
            raise self.unexpected(f"'{token}'", self.lines[self.position - 1] if token == ";" else None)

    def unexpected(self, expected: str, line: int | None = None) -> CompileError:
        found = "the end of the text" if self.peek() == _END else f"'{self.peek()[:40]}'"
        return error_at(self.text, line or self.line(), f"expected {expected}, but found {found}")

    def module(self) -> Tree:
        items: list[Item] = []
        while self.peek() != _END:
            line, linkage = self.line(), self.linkage()
            if self.peek() in (".entry", ".func"):
                items.append(self.function(linkage, line))
            elif self.peek() in _SPACES:
                items += self.variables(linkage)
            elif linkage:
                raise self.unexpected("'.entry', '.func' or a variable")
            elif self.peek() == ".section":
                items.append(self.section())
            elif not self.accept(";"):
                items.append(self.directive())
        return Tree(tuple(items))

    def linkage(self) -> tuple[str, ...]:
        words = []
        while self.peek() in _LINKAGE:
            words.append(self.take()[1:])
        return tuple(words)

    def directive(self) -> Directive:
        line, name = self.line(), self.take(_DIRECTIVE, "a directive such as '.entry'")[1:]
        tokens = []
        if name in UNTERMINATED:
            if name == "target":
                tokens.append(self.take(_NAME, "a target such as sm_90"))
            tokens += self.literals()
        else:
            while not self.accept(";"):
                if self.peek() in ("{", "}"):
                    raise self.unexpected("';'")
                tokens.append(self.take(expected="';'"))
        return Directive(name, tuple(tokens), line)

    def literals(self) -> list[str]:
        """The arguments of a directive with no semicolon: literals, and names that a comma announces."""
        tokens = []
        while True:
            if _NUMBER.match(self.peek()) or self.peek()[:1] == '"' or self.peek() == "+":
                tokens.append(self.take(expected="a closed string"))
            elif self.accept(","):
                tokens += [",", self.take()]
                if tokens[-1] == "function_name":
                    tokens.append(self.take())
            else:
                return tokens

    def section(self) -> Section:
        line = self.line()
        self.take()
        name = self.take(expected="a section name")
        self.expect("{")
        rows: dict[int, list[str]] = {}
        while not self.accept("}"):
            rows.setdefault(self.line(), []).append(self.take(expected="'}'"))
        return Section(name, tuple(map(tuple, rows.values())), line)

    def function(self, linkage: tuple[str, ...], line: int) -> Function:
        kind = self.take()[1:]
        attributes = self.qualifiers()
        returns = self.parameters()
        name = self.take(_NAME, "the function's name")
        parameters = self.parameters()
        directives = []
        while _DIRECTIVE.match(self.peek()) and self.peek() not in _STARTS_ITEM:
            at = self.line()
            if self.peek() == ".pragma":
                directives.append(self.directive())
            else:
                directives.append(Directive(self.take()[1:], tuple(self.literals()), at))
        # A device function's prototype may end with no semicolon, as nvcc once wrote it.
        is_prototype = self.accept(";") or (kind == "func" and self.peek() in (*_STARTS_ITEM, _END))
        body = None if is_prototype else self.body()
        return Function(kind, name, parameters, returns, tuple(directives), body, linkage, attributes, line)

    def parameters(self) -> tuple[Variable, ...]:
        if not self.accept("(") or self.accept(")"):
            return ()
        found = []
        while True:
            if self.peek() not in (".param", ".reg"):
                raise self.unexpected("a parameter such as '.param .u64 x'")
            found.append(self.declarator(self.take()[1:], self.qualifiers(), ()))
            if not self.accept(","):
                self.expect(")")
                return tuple(found)

    def qualifiers(self) -> tuple[str, ...]:
        tokens = []
        while _DIRECTIVE.match(self.peek()):
            tokens.append(self.take())
            if tokens[-1] == ".align":
                tokens.append(self.take(_NUMBER, "an alignment"))
            elif tokens[-1] == ".attribute":
                self.expect("(")
                tokens.append("(")
                depth = 1
                while depth:
                    tokens.append(self.take(expected="')'"))
                    depth += (tokens[-1] == "(") - (tokens[-1] == ")")
        return tuple(tokens)

    def variables(self, linkage: tuple[str, ...]) -> list[Variable]:
        space, qualifiers = self.take()[1:], self.qualifiers()
        found = [self.declarator(space, qualifiers, linkage)]
        while self.accept(","):
            found.append(self.declarator(space, qualifiers, linkage))
        self.expect(";")
        return found

    def declarator(self, space: str, qualifiers: tuple[str, ...], linkage: tuple[str, ...]) -> Variable:
        line, name = self.line(), self.take(_NAME, "a name")
        count = None
        if self.accept("<"):
            count = integer(self.peek())
            if count is None:
                raise self.unexpected("a number of registers")
            self.take()
            self.expect(">")
        dimensions = []
        while self.accept("["):
            dimensions.append(None if self.peek() == "]" else self.operand())
            self.expect("]")
        initializer = self.operand() if self.accept("=") else None
        return Variable(space, name, qualifiers, tuple(dimensions), count, initializer, linkage, line)

    def body(self) -> Scope:
        line = self.line()
        self.expect("{")
        stack: list[tuple[list[Statement], int]] = [([], line)]
        while True:
            token, line, statements = self.peek(), self.line(), stack[-1][0]
            if _NAME.match(token) or token == "@":
                statements.append(self.instruction_or_label(line))
            elif self.accept("{"):
                stack.append(([], line))
            elif self.accept("}"):
                scope = Scope(tuple(statements), stack.pop()[1])
                if not stack:
                    return scope
                stack[-1][0].append(scope)
            elif token in _SPACES or token in _LINKAGE:
                linkage = self.linkage()
                if self.peek() not in _SPACES:
                    raise self.unexpected("a variable, or '}' before the next function")
                statements += self.variables(linkage)
            elif _DIRECTIVE.match(token) and token not in (".entry", ".func"):
                statements.append(self.directive())
            elif not self.accept(";"):
                raise self.unexpected("an instruction or '}'")

    def instruction_or_label(self, line: int) -> Instruction | Label:
        if self.accept("@"):
            negated = self.accept("!")
            guard = self.take(_NAME, "a predicate")
            return replace(self.instruction(self.take(_NAME, "an opcode"), line), guard=guard, negated=negated)
        word = self.take()
        return Label(word, line) if self.accept(":") else self.instruction(word, line)

    def instruction(self, word: str, line: int) -> Instruction:
        while _DIRECTIVE.match(self.peek()):
            word += self.take()
        operands = []
        if not self.accept(";"):
            operands.append(self.operand())
            while self.accept(","):
                operands.append(self.operand())
            self.expect(";")
        opcode, *modifiers = word.split(".")
        return Instruction(opcode, tuple(modifiers), tuple(operands), line=line)

    def operand(self) -> Operand:
        parts: list[Operand | str] = []
        stack: list[tuple[str, list[Operand], list[Operand | str]]] = []
        while True:
            token = self.tokens[self.position]
            last = parts[-1] if parts else ""
            # A value starts an operand, or follows an operator or a cast such as (.s64).
            open_for_value = isinstance(last, str) or (isinstance(last, Brackets) and last.opener == "(")
            if open_for_value and (_NAME.match(token) or (stack and _DIRECTIVE.match(token))):
                parts.append(Name(token))
            elif open_for_value and _NUMBER.match(token):
                parts.append(Number(token))
            elif token in _OPERATORS and (parts or token != ":"):
                parts.append(token)
            elif token in _CLOSERS and (token != "{" or isinstance(last, str)):
                stack.append((token, [], parts))
                parts = []
            elif _DIRECTIVE.match(token) and isinstance(last, Brackets) and last.opener == "[":
                parts.append(token)  # [address].unified
            elif isinstance(last, Name) and _SELECTOR.fullmatch(token):
                parts[-1] = Name(last.text + token)
            elif not stack:
                return self.join(parts)
            elif token == ",":
                stack[-1][1].append(self.join(parts))
                parts = []
            elif token == _CLOSERS[stack[-1][0]]:
                opener, items, outer = stack.pop()
                if parts or items:
                    items.append(self.join(parts))
                outer.append(Brackets(opener, tuple(items)))
                parts = outer
            else:
                raise self.unexpected(f"'{_CLOSERS[stack[-1][0]]}'")
            self.position += 1

    def join(self, parts: list[Operand | str]) -> Operand:
        if not parts or (isinstance(parts[-1], str) and parts[-1] in _OPERATORS):
            raise self.unexpected("an operand")
        return parts[0] if len(parts) == 1 and not isinstance(parts[0], str) else Expression(tuple(parts))
