"""Whether a value stands in a claim. Only case, accents, spacing, punctuation and a figure's spelling may differ."""

import re
import unicodedata
from decimal import Decimal
from functools import cached_property
from itertools import accumulate, pairwise

from pipeline.grounding.dates import Dated, find_dates
from pipeline.grounding.figures import Figure, digits_of, find_figures, spelled_out, without
from pipeline.grounding.markup import CITATION, plain
from pipeline.grounding.notation import Notation

# Thai, Chinese, Japanese and Korean put no space after a word, so a value may start and end at any character.
_UNSPACED = "\u0e00-\u0eff\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Python's \w leaves out the vowel signs of Indian scripts.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])"
# Unlike punctuation, these change what a text says. The bar parts a table's cells.
_SIGNS = "$€£¥₹₩₽%+#<>≤≥★|"
_FINAL_MINUS = rf"(?<={_LETTER})-(?![\w⟨-])"
_TOKEN = re.compile(rf"⟨[^⟨⟩]*⟩|[{_UNSPACED}]|{_LETTER}+|[{_SIGNS}]|{_FINAL_MINUS}")
# "profit" does not stand in "non-profit", nor "C" in "C++", "AA" in "AA-" or "acme.com" in "acme.com.au".
_JOINED_BEFORE = re.compile(rf"(?<={_LETTER}|⟩)|(?<={_LETTER}[-‿.&@])|(?<=\bo')")
_JOINED_AFTER = re.compile(rf"{_LETTER}|[⟨+#‿]|[.&@]{_LETTER}|{_FINAL_MINUS}")
_HYPHEN = re.compile(rf"(?<={_LETTER})[-‐‑](?=([\w⟨]))")
_SPACED = re.compile(rf"{_LETTER}|⟨")
_ACCENTS = {**dict.fromkeys(range(0x300, 0x370)), **str.maketrans("øłđı’‐‑", "oldi'--")}
_ADDRESS = re.compile(r"https?://[^\s<>()\[\]*`\"]+")
_DIGIT = re.compile(r"\d")
_CITATION = re.compile(rf" ?(?:{CITATION})")


def uncited(text: str) -> str:
    """A claim as a reader gets it: on one line, with its own links, and without citation markers and bold type."""
    return " ".join(_CITATION.sub("", text).replace("**", "").split())


def _bare_address(text: str) -> str:
    return re.sub(r"^(?:https?://)?(?:www\.)?", "", text.lower()).rstrip("/.,;")


class Passage:
    """A claim or a value, in Markdown. What it holds is worked out when it is first asked for."""

    def __init__(self, text: str, notation: Notation) -> None:
        self._marked_up = text
        self._notation = notation
        self.text = " ".join(plain(text).split())

    @cached_property
    def dates(self) -> list[Dated]:
        return list(find_dates(self.text, self._notation)) if _DIGIT.search(self.text) else []

    @cached_property
    def figures(self) -> list[Figure]:
        """Those outside its dates."""
        return find_figures(without(self.text, self.dates), self._notation)

    @cached_property
    def spelling(self) -> str:
        """The same for two texts that differ only in case, accents, spacing, punctuation or how figures are written."""
        return "".join(self.words)

    @cached_property
    def words(self) -> list[str]:
        return [token[0] for token in self._tokens]

    @cached_property
    def measures(self) -> list[str]:
        """Its figures outside dates, in order, with its signs and the word after each figure, which may be a unit."""
        words = Passage(without(self.text, self.dates), self._notation).words
        return [word for last, word in pairwise(["", *words]) if word[0] in f"⟨{_SIGNS}" or last.startswith("⟨")]

    @cached_property
    def _tokens(self) -> list[re.Match[str]]:
        """Its words in lower case without accents, and each figure as one token, such as ⟨12400⟩."""
        text = self.text
        for start, end, value, scaled in reversed(find_figures(text, self._notation) if _DIGIT.search(text) else []):
            # Zeros count in a text: version 3.10 is not 3.1, and the postcode 02139 is not 2139.
            figure = text[start:end]
            if value is not None and (scaled or figure[0] != "0"):
                figure = digits_of(value) if scaled else f"{value:f}"
            text = f"{text[:start]}⟨{figure}⟩{text[end:]}"
        # "London" stands in "London-based", but a hyphen before a capital or a digit ties one name: "Smith-Jones".
        text = _HYPHEN.sub(lambda found: "-" if found[1].islower() else "‿", text).casefold()
        if not text.isascii():
            text = unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).translate(_ACCENTS))
        return list(_TOKEN.finditer(text))

    def has_text(self, value: str) -> bool:
        """Whether the value stands here as whole words, or is one of its web addresses."""
        addresses = _ADDRESS.findall(uncited(self._marked_up)) if "://" in self._marked_up else []
        if _bare_address(value) in map(_bare_address, addresses):
            return True
        if "://" in value or value.startswith("www."):
            return self._has_words(_bare_address(value)) or self._has_words(f"www.{_bare_address(value)}")
        return self._has_words(value)

    def _has_words(self, value: str) -> bool:
        sought, tokens = Passage(value, self._notation).spelling, self._tokens
        if not sought or sought not in self.spelling:
            return False
        # In lower case, "US" and "IT" are other words.
        if re.fullmatch("[A-Z]{1,2}", value) and value not in re.findall("[A-Z]+", self.text.replace(".", "")):
            return False
        edges = {edge: index for index, edge in enumerate(accumulate(map(len, self.words), initial=0))}
        for edge, index in edges.items():
            if edge + len(sought) in edges and self.spelling.startswith(sought, edge):
                first, last = tokens[index], tokens[edges[edge + len(sought)] - 1]
                cut_before = _SPACED.match(first[0]) and _JOINED_BEFORE.match(first.string, first.start())
                cut_after = _SPACED.match(last[0]) and _JOINED_AFTER.match(last.string, last.end())
                if not (cut_before or cut_after):
                    return True
        return False

    def has_number(self, value: Decimal, power: int = 0) -> bool:
        """`power` is 6 for a value that is counted in millions. It then stands as `2,500` or as `2.5 billion`."""
        whole = value.scaleb(power)
        if any(each.value == whole or (each.value == value and not each.scaled) for each in self.figures):
            return True
        if any(each.year == whole for each in self.dates):
            return True
        return whole in spelled_out(without(self.text, [*self.dates, *self.figures]), self._notation)

    def has_date(self, value: str) -> bool:
        """`value` is `2026-07-14`, `2026-07` or `2026`. A month or a year also stands in a fuller date."""
        years = (self.text[each.start : each.end] for each in self.figures if each.value and not each.scaled)
        return any(str(each).startswith(value) for each in self.dates) or (len(value) == 4 and value in years)
