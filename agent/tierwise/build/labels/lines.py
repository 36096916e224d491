"""Labels in plain text, one a line, with or without numbers."""

import re
from typing import NamedTuple

from tierwise.build.labels.numbered import numbered
from tierwise.errors import TierwiseError

NUMBERED_LINE = re.compile(r"([0-9]+)(\s*[:,;=|\t]\s*|[.)]\s+|\s+-\s+(?=\D)|\s+|$)(.*)")
SYNSET_LINE = re.compile(r"n\d{8}[\s:,]+(.+)")
HEADING = re.compile(r"""(?i)#.*|"?(id|idx|index|(class|label)[ _]?(id|index)?)"?[\s:,;|].*""")
PLACEHOLDER = re.compile(r"(?i)\W+|n/?a|none|unknown|unused|background")
MOSTLY = 0.75


class Line(NamedTuple):
    number: str
    separator: str
    name: str


def from_lines(text: str, where: str) -> tuple[str, ...]:
    lines = tuple(line.strip() for line in text.rstrip().split("\n"))
    # A spreadsheet writes its empty rows as separators.
    filled = [line for line in lines if line.strip(",;") and not HEADING.fullmatch(line)]
    matches = {line: NUMBERED_LINE.fullmatch(line) for line in filled}
    parsed = [Line(*match.groups()) for line in filled if (match := matches[line])]
    if _are_class_numbers(parsed):
        if len(parsed) == len(filled):
            labels = numbered(((line.number, _unquoted(line)) for line in parsed), where)
            if len(parsed) == len(lines) and all(line.separator == " " for line in parsed):
                labels.lines = lines
            return labels
        if len(parsed) > len(filled) / 2 and not parsed[0].number.strip("0"):
            odd = next(line for line in filled if not matches[line])
            problem = f'Line {lines.index(odd) + 1} of {where}, "{odd:.40}", has no class number.'
            raise TierwiseError("bad_file", f"{problem} Number every line, or none.")
    if "" in lines:
        problem = f"Line {lines.index('') + 1} of {where} is blank."
        cure = "If it stands for a class, give it a name, such as N/A. Otherwise remove it."
        raise TierwiseError("bad_file", f"{problem} {cure}")
    synsets = [SYNSET_LINE.fullmatch(line) for line in lines]
    return tuple(match[1] if match else line for match, line in zip(synsets, lines, strict=True))


def _are_class_numbers(lines: list[Line]) -> bool:
    """Whether the numbers count classes, or begin names such as "10 euro" and "16:9"."""
    named = [line for line in lines if line.name]
    if len(named) <= len(lines) / 2:
        return False
    numbers = [float(line.number) for line in lines]
    least, most, are_unique = min(numbers), max(numbers), len(set(numbers)) == len(numbers)
    if all(
        line.separator.strip(" ") in (":", "\t") and line.separator[-1].isspace() for line in named
    ):
        return True
    is_a_count = are_unique and least <= 1 and most - least == len(numbers) - 1
    names = [_singular(line.name) for line in named if not PLACEHOLDER.fullmatch(line.name)]
    units = set(names) if is_a_count else {name.partition(" ")[0] for name in names}
    if len(names) > 1 and (len(units) == 1 or len(set(names)) <= len(names) * MOSTLY):
        return False  # the same few words follow the numbers
    if is_a_count:
        return len(lines) > 1 or least == 0
    if sum(line.name[0].isdecimal() for line in named) > len(named) / 2:
        return False  # times, ratios and decimals
    if all(line.separator.strip() == ":" for line in named):
        return True
    return least == 0 or (least == 1 and are_unique and most < 2 * len(numbers))


def _singular(name: str) -> str:
    return re.sub(r"s\b", "", name.casefold())


def _unquoted(line: Line) -> str:
    """Lines of a spreadsheet or of a Python table quote their names."""
    match = re.fullmatch(r"""(["'])(.*)\1,?""", line.name)
    name = match[2].replace('""', '"') if match else line.name
    return synset[1] if (synset := SYNSET_LINE.fullmatch(name)) else name
