"""Links, citation markers and emphasis change from night to night, so nothing that is compared holds them."""

import re
import unicodedata

_TARGET = r"\((?:[^()\s]|\([^()\s]*\))*(?: \"[^\"\n]*\")?\)"
_LINK = rf"\[[^\[\]\n]*\]{_TARGET}"
CITATION = (
    rf"[(（]{_LINK}(?:[,;]? ?{_LINK})*[)）]"
    rf"|\[(?:\[\d{{1,3}}\]|\d{{1,3}}|[\w.-]+\.[a-z]{{2,}}|[Ss]ource)\]{_TARGET}"
    r"|\[(?:\^|cite: ?)?\d{1,3}(?:, ?\d{1,3})*\]|【\d{1,3}(?:[:†][^【】\n]*)?】"
)
_CITATION = re.compile(CITATION)
_ADDRESS = re.compile(rf"(?<=\]){_TARGET}|<?https?://[!-(*-~]+")
_EMPHASIS = re.compile(r"(?<!\d)\*+|\*+(?![\d*])|`|\\(?=\W)|(?<!\w)_+|(?<!_)_+(?!\w)")
# NFKC would also turn 10² into 102.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2019: 0x27, 0x2212: 0x2D}
_WIDE = re.compile("[\uff01-\uff5e\u2019\u2212]")
_LABEL = re.compile(
    r"(?:\*\*([^*\n]{1,80}?)(?:[:：]\*\*|\*\* ?[:：]|\*\* [-–—] )|([^\W\d_][\w &'-]{0,30})(?:: |：))\s*(?=\S)"
)


def plain(text: str) -> str:
    """The words that a reader sees, without citations."""
    if "[" in text or "【" in text or "://" in text:
        text = _ADDRESS.sub("", _CITATION.sub(" ", text))
    text = text.replace("**", "")
    if "*" in text or "_" in text or "`" in text or "\\" in text:
        text = _EMPHASIS.sub("", text)
    if not text.isascii():
        text = _WIDE.sub(lambda wide: wide[0].translate(_NARROW), unicodedata.normalize("NFC", text))
    return text.strip()


def split_label(text: str) -> tuple[str, str]:
    """Part "**Label:** statement" into the two; the label is "" if there is none."""
    found = _LABEL.match(text)
    return (found[1] or found[2], text[found.end() :]) if found else ("", text)
