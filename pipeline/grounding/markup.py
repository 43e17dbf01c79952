"""The patterns of links and citation markers, and text without them.

No pattern here has a capturing group, so each can be part of a larger one, and each takes time linear in the text.
CITATION and MARK_SIGN also run inside DuckDB, so they keep to the syntax that RE2 shares with Python.
"""

import re
import unicodedata
from collections.abc import Iterator

ADDRESS = r"https?://(?:[^()\s]|\([^()\s]*\)){1,4000}+"
_TARGET = r"\((?:[^()\s]|\([^()\s]*\))*(?: \"[^\"\n]*\")?\)"
LINK = rf"\[[^\[\]\n]*\]{_TARGET}"
# Markers inside code are part of the code.
CODE = (
    r"```(?s:.*?)(?:```|\Z)|~~~(?s:.*?)(?:~~~|\Z)|``[^\n]{1,500}?``|`[^`\n]+`"
    r"|(?<=\n\n)(?:(?: {4}|\t)(?![ \t]*(?:[-*+]|\d+[.)]) )[^\n]*\n?)+"
)
# Positions in a numbered list of sources: [1], [1, 2], [^1], Perplexity's [web:1] and Qwen's [ref_1].
_NUMBER = r"(?:\^|web: ?|ref_)?[1-9]\d{0,2}"
NUMBERS = rf"\[{_NUMBER}(?:, ?{_NUMBER})*\]"
# A provider's own reference to something that the response does not hold. An answer may be cut off inside one.
# OpenAI's stand between two private-use characters.
OWN_MARK = (
    r"\[(?:cite|citation):(?: ?\d[^\[\]\n]*\]|[\d, ]*$)|\[cite_(?:start|end)\]|(?:file)?cite(?:turn\d+[a-z]+\d+)+"
    "|\ue200(?:[a-df-z]|entity_)(?:[^\ue200\ue201]*\ue201|[^\ue200\ue201 ]*$)"
    r"|【(?:\d{1,3}(?::\d{1,3})?†[^【】\n]*|turn\d+[a-z]+\d+)】|:contentReference\[oaicite:\d+\]\{index=\d+\}"
    r"|<grok:render [^<>]*>\s*(?:<argument [^<>]*>[^<>]*</argument>\s*)*</grok:render>"
)
# These wrap words that belong to the sentence, so only the wrapping is a mark.
_WRAPPING = (
    r"\ue200entity\ue202\[\"\w*\", ?\"|\"(?:,[^\ue200\ue201\]\n]{0,200})?\]\ue201|[\ue200-\ue206]"
    r"|<cite index=\"[\d, -]*\">|</cite>"
)
CITATION = (
    rf"[(（]{LINK}(?:[,;]? ?{LINK})*[)）]"
    rf"|\[(?:\[\d{{1,3}}\]|\d{{1,3}}|[\w.-]+\.[a-z]{{2,}}|[Ss]ource)\]{_TARGET}"
    rf"|{OWN_MARK}|{NUMBERS}|【\d{{1,3}}(?::[^【】\n]*)?】"
)
# Every text that holds a provider's own mark has one of these, and few others do.
MARK_SIGN = "\\[(?:cit[ea]|web:|ref_|oaicite)|citeturn|</?cite|<grok:|[\ue200-\ue206【]"
_CITATION = re.compile(CITATION)
_MARKS = re.compile(rf"{CODE}|(?P<mark>{OWN_MARK}|(?=\[(?:web:|ref_)){NUMBERS})|(?P<wrapping>{_WRAPPING})")
_MARK_SIGN = re.compile(MARK_SIGN)
_ADDRESS = re.compile(rf"(?<=\]){_TARGET}|<?https?://[!-(*-~]+")
_EMPHASIS = re.compile(r"(?<!\d)\*+|\*+(?![\d*])|`|\\(?=\W)|(?<!\w)_+|(?<!_)_+(?!\w)")
# NFKC would also turn 10² into 102.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2019: 0x27, 0x2212: 0x2D}
_WIDE = re.compile("[\uff01-\uff5e\u2019\u2212]")
_LABEL = re.compile(
    r"(?:\*\*([^*\n]{1,80}?)(?:[:：]\*\*|\*\* ?[:：]|\*\* [-–—] )|([^\W\d_][\w &'-]{0,30})(?:: |：))\s*(?=\S)"
)


def marks(text: str) -> Iterator[tuple[int, int]]:
    """The spans of providers' own marks, such as `[cite: 2]`, in order. Each includes the spaces that lead to it."""
    if not _MARK_SIGN.search(text):
        return
    floor = 0
    for found in _MARKS.finditer(text):
        start, end = found.span()
        if found["mark"] and not text[end : end + 1].isalnum():
            start = floor + len(text[floor:start].rstrip(" \t"))
        if found.lastgroup:
            yield start, end
        floor = end


def without_marks(text: str) -> str:
    """The text for people to read. Links and `[1]` stay, since they name sources that can be listed."""
    if text.isascii() and not ("cite" in text or "[" in text or "<" in text):
        return text
    edges = [0, *(edge for span in marks(text) for edge in span), len(text)]
    return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def plain(text: str) -> str:
    """The words that a reader sees, without citations."""
    text = without_marks(text)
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
