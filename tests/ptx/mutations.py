"""Seeded one-token mutations of the course's PTX. `python -m tests.ptx.mutations [COUNT [SEED]]` prints the rates."""

import json
import random
import re
import sys
from typing import NamedTuple

import gpulab
from gpulab.text import blank_comments
from tests.support import ROOT

TOKEN = re.compile(r"%?[A-Za-z_$][\w$]*|\.[A-Za-z_]\w*|\d[\w.]*|\S")
LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789"


def assembles(text):
    try:
        gpulab.compile_ptx(text)
    except gpulab.CompileError:
        return False
    return True


def course():
    cells = [
        "".join(cell["source"])
        for path in sorted(ROOT.glob("notebooks/*.ipynb"))
        for cell in json.loads(path.read_text("utf-8"))["cells"]
        if cell["cell_type"] == "code"
    ]
    for path in sorted(ROOT.glob("notebooks/solutions/*.md")):
        cells += re.findall(r"```\w+\n(.*?)\n```", path.read_text("utf-8"), re.DOTALL)
    return list(filter(assembles, (cell.partition("\n")[2] for cell in cells if cell.startswith("%%ptx"))))


def sort_of(token):
    return token[0] if token[0] in ".%" else "number" if token[0].isdigit() else token[0].isalpha()


def mutate(text, every_token, draw):
    """Delete, repeat, misspell, replace or swap one token. Return the text and that token's line."""
    tokens = list(TOKEN.finditer(blank_comments(text)))
    token = tokens[index := draw.randrange(len(tokens) - 1)]
    word, end, following = token[0], token.end(), tokens[index + 1]
    how = draw.choice(["delete", "repeat", "misspell", "replace", "replace alike", "swap"])
    if how == "delete":
        new = ""
    elif how == "repeat":
        new = f"{word} {word}"
    elif how == "misspell" and len(word) > 1:
        at = draw.randrange(1, len(word))
        new = word[:at] + draw.choice(["", draw.choice(LETTERS), word[at] * 2]) + word[at + 1 :]
    elif how == "swap" and "\n" not in text[end : following.start()]:
        new, end = following[0] + text[end : following.start()] + word, following.end()
    else:
        new = draw.choice([each for each in every_token if how == "replace" or sort_of(each) == sort_of(word)])
    return text[: token.start()] + new + text[end:], text.count("\n", 0, token.start()) + 1


class Refusal(NamedTuple):
    text: str
    line: int
    error: gpulab.CompileError

    @property
    def first(self):
        return re.split(r"\n(?=line \d+: )", str(self.error))[0]

    @property
    def has_cause(self):
        """Neither ptxas's words alone, nor the parser's last resort."""
        reason = self.first.partition("\n")[0].partition(": ")[2]
        return bool(reason) and reason.partition("; ")[0] not in self.error.log and not reason.startswith("Expected ")

    @property
    def is_at_line(self):
        return self.has_cause and self.error.line == self.line

    @property
    def names_line(self):
        """A changed declaration is valid, and only its uses are refused."""
        return self.has_cause and bool(re.search(rf"(?i)\bline {self.line}\b", self.first.partition("ptxas:")[0]))

    def followed(self):
        """The text with what the only cause says to write, if the line holds nothing else."""
        rows = self.text.split("\n")
        advice = re.search(r"\nWrite:  (.*(?:\n {8}.*)*)", self.first)
        if not advice or self.first != str(self.error) or rows[self.error.line - 1].count(";") > 1:
            return None
        rows[self.error.line - 1] = advice[1].replace("\n", " ")
        return "\n".join(rows)


def refusals(count, seed, texts=None):
    draw, texts = random.Random(seed), texts or course()
    every_token = sorted({token for text in texts for token in TOKEN.findall(blank_comments(text))})
    for _ in range(count):
        text, line = mutate(draw.choice(texts), every_token, draw)
        try:
            gpulab.compile_ptx(text)
        except gpulab.CompileError as error:
            yield Refusal(text, line, error)


if __name__ == "__main__":
    found = list(refusals(*map(int, [*sys.argv[1:], *"1000 1".split()[len(sys.argv) - 1 :]])))
    followed = list(filter(None, (each.followed() for each in found)))
    print(f"{len(found)} refusals")
    print(f"a cause at the mutated line: {sum(each.is_at_line for each in found) / len(found):.1%}")
    print(f"or one that names that line: {sum(each.names_line for each in found) / len(found):.1%}")
    print(f"{len(followed)} say what to write, and {sum(map(assembles, followed))} of those then assemble")
