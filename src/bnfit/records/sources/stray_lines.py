"""Lines at the two ends of a sheet that may be no record: notes, totals and a header.

A line that holds a state is a record. Of the others, a note is skipped and counted, and whatever
might be a record or not is refused by its number.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from bnfit.errors import BnfitError
from bnfit.network.static import Network
from bnfit.records.columns import Line, Sheet, Source, sheet_of
from bnfit.utils.labels import MARKERS, folded, number_in

_NOTE = re.compile(r"(?i)\W*((data )?sources?|(foot)?notes?|n\.?b\.?)\s*:|[*†‡]+\s*\w+\s+\w")
_SENTENCE = re.compile(r"(\S+\s+){3}\S|[^\W\d]\S*\s+.*\d")  # four words, or a word and a figure
_TOTAL = re.compile(r"((sub|grand )?totals?|sum|mean|median)\s*(:|\.|\(.*\))?")
_TOTAL_UNLESS_STATE = re.compile(r"(average|count):?")


class Doubt(NamedTuple):
    """Why a line is refused, unless records elsewhere in the input show one of its `cells`."""

    message: str
    cells: Mapping[str, str] = {}  # by node
    was_skipped: bool = False  # then it is refused if they do


def sift(sheet: Sheet, network: Network, nodes: Mapping[int, str], width: int) -> list[Doubt]:
    """Have the sheet skip its notes. `nodes` are those that are read, by position."""
    foot = sheet.foot()
    closing = _closing(foot, lambda at, text: _is_value(text, nodes.get(at), network))
    notes, sentences = _notes(foot, closing, width if 0 in nodes else None)
    is_declared = 0 in nodes and network.states(nodes[0])  # then a sentence is an unknown value
    doubts = [
        _doubt(line, "a note under the records", network, nodes)
        for line in sentences
        if not is_declared
    ]
    sheet.skip_foot(Counter("notes" if _label(line)[1] else "blank" for line in notes))
    doubts += [
        _doubt(line, "a row of sums of those above", network, nodes)
        for line in closing[: len(closing) - len(notes)]
        if _is_total(line, nodes)
    ]
    for doubt in doubts:
        if not doubt.cells:
            raise BnfitError(doubt.message)
    skipped = (_doubt(line, "a note, but other records hold it", network, nodes) for line in notes)
    return doubts + [each._replace(was_skipped=True) for each in skipped if each.cells]


def may_have_notes(source: Source) -> bool:
    """Whether some network would have a line skipped as a note."""
    foot = sheet.foot() if (sheet := sheet_of(source)) else []
    return bool(_notes(foot, _closing(foot, lambda _, text: _is_number_or_gap(text)), None)[0])


def doubt_header(line: Line, network: Network, nodes: Mapping[int, str]) -> list[Doubt]:
    """Of the first line of a file whose columns the caller has named."""
    cells = {node: line.cells[at].strip() for at, node in nodes.items()}
    if not cells or any(_is_value(text, node, network) for node, text in cells.items()):
        return []
    message = (
        f"{line.place[0].upper()}{line.place[1:]} looks like a header, and names= is for a file "
        "without one. To rename its columns, edit that line, or read the file into a data frame "
        "and rename them there."
    )
    if not cells.keys() <= set(network.undecided):
        raise BnfitError(f"{message} If it is a record, correct it.")
    return [Doubt(f"{message} If it is a record, declare the states.", cells)]


def _closing(foot: Sequence[Line], is_value: Callable[[int, str], bool]) -> list[Line]:
    """The last lines, for as long as each is blank or begins with a text of its own."""
    labels = Counter(map(_label, foot))

    def is_odd(line: Line) -> bool:
        at, text = _label(line)
        return not text or (labels[at, text] == 1 and not is_value(at, text))

    return [*takewhile(is_odd, foot[::-1])][::-1]


def _notes(
    foot: Sequence[Line], closing: Sequence[Line], width: int | None
) -> tuple[list[Line], list[Line]]:
    """The lines that are surely notes, and the sentences above them that may be. A line of this
    `width` could be a record that shows its first cell alone."""
    lone = [*takewhile(lambda line: not "".join(line.cells[1:]).strip(), closing[::-1])][::-1]
    texts = [_label(line)[1] for line in lone]
    are_usual = any(_SENTENCE.match(_label(line)[1]) for line in foot[: len(foot) - len(lone)])
    sentences: list[Line] = []
    for at, (line, text) in enumerate(zip(lone, texts, strict=True)):
        is_sentence = not are_usual and _SENTENCE.match(text)
        is_apart = at > 0 and not texts[at - 1]
        if _NOTE.match(text) or (is_sentence and is_apart and len(line.cells) != width):
            while at and not texts[at - 1]:
                at -= 1
            return lone[at:], sentences
        if is_sentence:
            sentences.append(line)
    return [], sentences


def _label(line: Line) -> tuple[int, str]:
    """Its first filled cell, and where that is."""
    return next(((at, cell.strip()) for at, cell in enumerate(line.cells) if cell.strip()), (0, ""))


def _is_number_or_gap(text: str) -> bool:
    return text in MARKERS or number_in(re.sub(r"[\s',.]", "", text)) is not None


def _is_value(text: str, node: str | None, network: Network) -> bool:
    is_state = node is not None and network.matcher(node).find(text) is not None
    return is_state or _is_number_or_gap(text)


def _is_total(line: Line, nodes: Mapping[int, str]) -> bool:
    at, text = _label(line)
    if at in nodes:
        return bool(_TOTAL.fullmatch(folded(text)))
    has_figures = re.search(r"\d", "".join(line.cells[at + 1 :]))
    return bool(has_figures) and any(
        words.fullmatch(folded(text)) for words in (_TOTAL, _TOTAL_UNLESS_STATE)
    )


def _doubt(line: Line, kind: str, network: Network, nodes: Mapping[int, str]) -> Doubt:
    at, text = _label(line)
    node = nodes.get(at, "")
    is_open = text and node in network.undecided
    cells = {node: text} if is_open else {}
    return Doubt(f"{text!r}, in {line.place}, looks like {kind}. {way_out(cells)}", cells)


def way_out(cells: Mapping[str, str]) -> str:
    states = (f"declare the states with nodes={{{node!r}: [...]}}" for node in cells)
    return f"Remove that line or, if it is a record, {next(states, 'move it up')}."
