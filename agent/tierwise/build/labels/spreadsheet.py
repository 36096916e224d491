"""Labels in a CSV file whose columns have headings."""

import csv
import io
import re

from tierwise.build.labels.numbered import numbered
from tierwise.errors import TierwiseError

NUMBER_HEADING = re.compile(r"((class|label|category)_?)?(id|idx|index|number)")
# Best first.
NAME_HEADINGS = ("display_name", "class_name", "label_name", "name", "label", "class", "category")


def from_spreadsheet(text: str, where: str) -> tuple[str, ...]:
    """Nothing, where no row heads one column of numbers and one of names."""
    for delimiter in ",;\t|":
        try:
            rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            continue
        for place, row in enumerate(rows[:10]):
            headings = ["_".join(cell.lower().split()) for cell in row]
            numbers = [heading for heading in headings if NUMBER_HEADING.fullmatch(heading)]
            names = [heading for heading in NAME_HEADINGS if heading in headings]
            if numbers and names:
                columns = headings.index(numbers[0]), headings.index(names[0])
                filled = (row for row in rows[place + 1 :] if "".join(row).strip())
                return numbered((_pair(row, columns, where) for row in filled), where)
    return ()


def _pair(row: list[str], columns: tuple[int, int], where: str) -> tuple[str, str]:
    number, name = (
        " ".join(row[column].split()) if column < len(row) else "" for column in columns
    )
    if not (number := number.removesuffix(".0")).isdecimal():
        problem = f'The row "{",".join(row):.40}" of {where} has no class number.'
        raise TierwiseError("bad_file", f"{problem} Give it one, or remove it.")
    return number, name
