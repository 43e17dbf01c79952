"""Where the sentences of a line of Markdown end. Claims and inferred citations both use this, so their edges agree."""

import re
from collections.abc import Container, Iterator

from pipeline.grounding.markup import CITATION

# These end a sentence whether or not a space follows.
FIRM_STOPS = "。！？।؟۔։።။"
STOPS = f".!?{FIRM_STOPS}"
# A pattern for the quotes, brackets and emphasis that may close after the stop.
CLOSERS = r"[*_\"'”’»」』)）]*"

_STOP = re.compile(
    # Testing the first character spares trying every branch at every place.
    rf"(?=[{STOPS}`\[(“「«\"])(?:"
    rf"(?P<stop>(?<![.!?])[.!?]+{CLOSERS}(?=\s|$|[\[【\ue200])|[{FIRM_STOPS}]+{CLOSERS})(?:[ \t]*(?:{CITATION}))*"
    # Code, links, asides and quotations are matched only to step over them: a full stop inside them ends nothing.
    r"|`[^`\n]+`|\[[^\[\]\n]*\]|\([^()\n]*[^().!?\n]\)"
    r"|[“「«][^“”「」«»\n]*(?=[.!?。！？][”」»])|[“「«][^“”「」«»\n]*[”」»]"
    r"|(?<![\w.,!?])\"[^\"\n]*?(?=[.!?]?\"))"
)
# A sentence never ends in one of these.
_TITLE = re.compile(
    r"(?<![\w.])(?:Mrs?|Ms|Dr|Prof|Sen|Rep|Gov|Gen|Lt|Col|Sgt|Capt|Rev|St|Mt|Sra?|Mme|vs?|e\.g|i\.e|bzw|ca|им|ул)\Z"
)
# A sentence may end in one of these, so what follows decides. The last kind is a German date: "am 5. März".
_ABBREVIATION = re.compile(
    r"(?:(?<![\w°&/-])(?:[^\W\d_]|Inc|Corp|Co|Ltd|Jr|Bros|No|Nr|Mio|Mrd|EE|UU|approx|etc|млн|млрд|тыс|руб"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)|(?i:\b(?:am|vom|zum|dem|den|der|im|bis|ab|seit) \d\d?))\Z"
)
_OPENER = re.compile(r"The|It|Its|This|That|These|They|He|She|In|On|But|However|Meanwhile|Der|Die|Das|El|La|Los|Las")
_NEXT = re.compile(r"(?P<gap>\s*)[*_]*(?P<word>\w*)")
_REACH = 12


def sentences(text: str, start: int, end: int, cited_ends: Container[int] = ()) -> Iterator[tuple[int, int]]:
    """The spans of the sentences in `text[start:end]`, each with the citation markers that follow its stop.

    `cited_ends` are the places where the provider's citations end. They settle a doubtful stop, as after "U.S.".
    """
    for found in _STOP.finditer(text, start, end):
        if not found["stop"]:
            continue
        following = _NEXT.match(text, found.end(), end)
        assert following is not None
        cited = found.end("stop") in cited_ends
        if following.end("gap") < end and _goes_on(found, following["word"], cited):
            continue
        yield start, found.end("stop") if cited and found.end() not in cited_ends else found.end()
        start = following.end("gap")
    if start < end:
        yield start, end


def _goes_on(stop: re.Match[str], next_word: str, cited: bool) -> bool:
    if stop[0][-1] in "」』" and next_word.startswith("と"):
        return True
    if stop[0][0] in FIRM_STOPS:
        return False
    if next_word[:1].islower() and next_word.islower() and not cited:
        return True
    if stop[0] != ".":
        return False
    before = stop.string[max(stop.pos, stop.start() - _REACH) : stop.start()]
    if _TITLE.search(before):
        return True
    return bool(_ABBREVIATION.search(before)) and not (cited or _OPENER.fullmatch(next_word))
