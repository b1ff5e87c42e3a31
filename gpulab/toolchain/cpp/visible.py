"""The names that C++ text has declared and can still see at its end. The text may stop anywhere, and need not parse."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gpulab.toolchain.cpp.scanner import bare, split_at_commas

_CLAUSE = re.compile(r"\s*((?:for\s*\((?:[^{};]*;){1,2})?[^{};]*)([{};]|\Z)")
_WORDS = r"(?:[A-Za-z_][\w:]*+(?:\s*<[^;(){}=]{0,200}>)?+[\s*&]++){1,12}"
_DECLARATOR = re.compile(rf"\s*(?:(?:public|private):\s*)?({_WORDS})([A-Za-z_]\w*+)\s*(?=[=,:()\[>]|\Z)")
_NOT_A_TYPE = re.compile(r"(?:return|else|do|case|goto|delete|new|throw|using\s+namespace)\b")
_TEMPLATE = re.compile(r"template\s*<([^<>]*)>\s*")
_ATTRIBUTE = re.compile(r"\b(?:__launch_bounds__|__cluster_dims__|__align__|alignas)\s*\([^()]*\)")
_TYPE = re.compile(r"(?:typedef|using|struct|class|union|enum|namespace|typename)\b")
_RECORD = re.compile(r"\b(?:struct|class|union|namespace|enum(?:\s+class)?)\b\s*(\w*)[^()=]*$")
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(\()?", re.MULTILINE)

NameKind = Literal["function", "class", "param", "instance"]


class OwnName(NamedTuple):
    name: str
    kind: NameKind
    type: str
    """What is written before the name."""
    start: int
    end: int
    """These two are around its declaration, without any body."""


class _Clause(NamedTuple):
    """What lies between two of `;`, `{` and `}`."""

    text: str
    start: int
    role: Literal["statement", "heading", "enumerators"] = "statement"
    """In a heading, what counts is what the block after it can see: parameters, or a loop's variable."""


class VisibleNames:
    def __init__(self, text: str) -> None:
        """`text` has its comments and literals blanked."""
        self._text = text
        self._members: dict[str, list[_Clause]] = {}
        scopes: list[list[_Clause]] = [[]]
        for found in _CLAUSE.finditer(bare(text)):
            clause, sign = _Clause(found[1], found.start(1)), found[2]
            if len(scopes) > 1 and "__global__" in clause.text:  # A kernel lies in no function, whatever was left open.
                while len(scopes) > 1:
                    self._close(scopes)
                if "(" in (unfinished := clause.text.rpartition("__global__")[0]):
                    clause = _Clause(clause.text[len(unfinished) :], clause.start + len(unfinished))
            if sign == "}" and len(scopes) > 1:
                if re.search(r"\benum\b", scopes[-1][0].text):
                    scopes[-1].append(clause._replace(role="enumerators"))
                self._close(scopes)
            elif sign == "{":
                scopes[-1].append(clause)
                scopes.append([clause._replace(role="heading")])
            elif sign:
                scopes[-1].append(clause)
            elif clause.text:
                scopes[-1] += [clause._replace(text=f"{clause.text}."), clause._replace(role="heading")]
        self._clauses = [clause for scope in scopes for clause in scope]

    def _close(self, scopes: list[list[_Clause]]) -> None:
        heading, *inside = scopes.pop()
        if record := _RECORD.search(heading.text[-200:]):
            self._members.setdefault(record[1], []).extend(inside)
        if re.match(r"(?:typedef\s+)?enum\b(?!\s+class)|namespace\b|extern\s*$", heading.text):
            scopes[-1] += inside

    def starting_with(self, prefix: str) -> dict[str, OwnName]:
        """An inner declaration hides an outer one. Case is ignored."""
        found = list(self._latest_first(re.compile(rf"\b{prefix}", re.IGNORECASE)))
        return {each.name: each for each in reversed(found) if each.name.lower().startswith(prefix.lower())}

    def find(self, name: str) -> OwnName | None:
        return next((each for each in self._latest_first(re.compile(rf"{name}\b")) if each.name == name), None)

    def _latest_first(self, mention: re.Pattern[str]) -> Iterator[OwnName]:
        """Only the clauses that have a mention are read, which saves most of the time."""
        for clause in reversed(self._clauses):
            if mention.search(clause.text):
                yield from reversed(list(_declared(clause)))
        for found in _MACRO.finditer(self._text):
            yield OwnName(found[1], "function" if found[2] else "instance", "#define", found.start(), found.end())

    def members_of(self, name: str) -> dict[str, OwnName]:
        """Those of a struct, an enumeration or a namespace."""
        return {each.name: each for clause in self._members.get(name, ()) for each in _declared(clause)}


def _declared(clause: _Clause) -> Iterator[OwnName]:
    text, start, end = clause.text, clause.start, clause.start + len(clause.text)
    if clause.role == "enumerators":
        yield from (OwnName(name, "instance", "enum", start, end) for name in re.findall(r"(?:^|,)\s*(\w+)", text))
        return
    template = _TEMPLATE.match(text)
    text = _ATTRIBUTE.sub(" ", text[template.end() :] if template else text)
    if clause.role == "heading":
        before, bracket, inside = text.partition("(")
        if bracket and before.strip() == "for":
            yield from _declared(_Clause(inside.partition(";")[0], start + clause.text.index("(") + 1))
            return
        parameters = split_at_commas(inside) if _DECLARATOR.match(text) else []
        for parameter in (*(split_at_commas(template[1]) if template else ()), *parameters):
            if found := _DECLARATOR.match(parameter):
                yield OwnName(found[2], "class" if _TYPE.match(found[1]) else "param", found[1], start, end)
    elif (found := _DECLARATOR.match(text)) and not _NOT_A_TYPE.match(found[1]):
        rest, kind = text[found.end() :], found[1]
        if _TYPE.match(kind) and (kind.startswith("typedef") or len(kind.split()) == 1 or "class" in kind):
            yield OwnName(found[2], "class", kind, start, end)
        elif rest.startswith("(") and (re.match(r"\(\s*(?:void\s*)?\)", rest) or _DECLARATOR.match(rest, 1)):
            yield OwnName(found[2], "function", kind, start, end)
        else:
            yield OwnName(found[2], "instance", kind, start, end)
            for other in split_at_commas(rest)[1:] if "," in rest else ():
                if name := re.match(r"[\s*&]*([A-Za-z_]\w*)", other):
                    yield OwnName(name[1], "instance", kind, start, end)
