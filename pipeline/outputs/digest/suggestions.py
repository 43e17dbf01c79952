"""Google's Search Suggestions, with their look and links kept and everything that could run or load removed."""

import html
import re
from functools import cache, lru_cache

import nh3

from pipeline.outputs.citing import web_address

# Larger Suggestions than this are dropped, since cleaning them is slow. Real ones are about 5 KB, with some 40 tags.
_MAX_LENGTH, _MAX_TAGS = 100_000, 1000
_STYLE = re.compile(r"<style>([^<]*)</style>")
_LOADS = re.compile(r"\\|url|src|@import|image", re.IGNORECASE)
_CHIP = re.compile(r'<a [^<>]*?href="([^"]*)"[^<>]*>([^<]+)</a>')
_HEAD = (
    """<!doctype html><meta http-equiv="Content-Security-Policy" content="default-src 'none'; """
    """style-src 'unsafe-inline'"><meta name="color-scheme" content="light dark">"""
    "<style>body{margin:1px;overflow:hidden;font:14px sans-serif}</style>"
)


def frame(suggestions: str | None) -> str | None:
    """The document for a sandboxed frame."""
    if not suggestions or not (body := _body(suggestions)):
        return None
    return _HEAD + "".join(map(_style, _STYLE.findall(suggestions))) + body


def chips(suggestions: str | None) -> list[tuple[str, str]]:
    """The text and address of each suggestion, for mail and feeds, which allow no frames."""
    return [(html.unescape(text), html.unescape(href)) for href, text in _CHIP.findall(_body(suggestions or ""))]


def _body(suggestions: str) -> str:
    if len(suggestions) > _MAX_LENGTH or suggestions.count("<") > _MAX_TAGS:
        return ""
    return _cleaner().clean(suggestions).strip()


@lru_cache(maxsize=8)
def _style(css: str) -> str:
    return "" if _LOADS.search(css) else f"<style>{' '.join(css.split())}</style>"


def _attribute(tag: str, name: str, value: str) -> str | None:
    if name == "href":
        return web_address(value)
    return None if name == "fill" and _LOADS.search(value) else value


@cache
def _cleaner() -> nh3.Cleaner:
    return nh3.Cleaner(
        tags={"div", "span", "a", "svg", "path", "circle"},
        attributes={
            "*": {"class"},
            "a": {"href"},
            "svg": {"width", "height", "viewBox", "fill"},
            "path": {"d", "fill", "fill-rule", "clip-rule"},
            "circle": {"cx", "cy", "r", "fill"},
        },
        attribute_filter=_attribute,
        set_tag_attribute_values={"a": {"target": "_blank"}},
        url_schemes={"http", "https"},
    )
