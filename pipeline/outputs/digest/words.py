"""The digest's own words. A language that is not here gets English, around answers in the language asked for."""

import re
import tomllib
from datetime import date
from functools import cache
from pathlib import Path

# A page is shared, so it names a fault only by one of these groups. A provider's own text can hold a project number.
_CAUSES = {
    "busy": "rate_limit throttled",
    "down": "server_error outage network bad_response patience",
    "slow": "timeout",
    "quota": "daily_quota no_quota",
    "credit": "no_credit spending_cap",
    "budget": "budget",
    "access": "bad_key login permission location",
    "settings": "unknown_model bad_settings bad_url retired_endpoint proxy certificate wrong_kind",
    "search": "search_error search_refused search_unavailable search_ignored",
    "question": "too_long too_large bad_request",
    "empty": "empty",
    "reader": "invalid_reply bad_reader",
    "store": "store",
    "interrupted": "interrupted",
}
# `language` is free text for the model, so people write a name as often as a tag.
_TAGS = {
    "zh-Hant": "traditional|繁",
    "zh": "chinese|mandarin|中文|汉语|简体",
    "en": "english",
    "ja": "japanese|日本語",
    "ko": "korean|한국어",
    "de": "german|deutsch",
    "fr": "french|français",
    "es": "spanish|español",
    "pt": "portuguese|português",
    "it": "italian",
    "nl": "dutch|nederlands",
    "pl": "polish|polski",
    "sv": "swedish|svenska",
    "tr": "turkish|türkçe",
    "ru": "russian|русский",
    "uk": "ukrainian|українська",
    "ar": "arabic|العربية",
    "he": "hebrew|עברית",
    "fa": "persian|فارسی",
    "hi": "hindi|हिन्दी",
    "th": "thai|ไทย",
    "vi": "vietnamese|việt",
    "id": "indonesia",
}
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"


@cache
def _table() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


class Words:
    """`words("gaps", 2)` is "2 gaps". `lang` is the answers' language tag, empty if it is not known."""

    def __init__(self, language: str | None) -> None:
        name = (language or "en").strip()
        if re.fullmatch(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*", name):
            self.lang = name.replace("_", "-")
        else:
            self.lang = next((tag for tag, names in _TAGS.items() if re.search(names, name.lower())), "")
        self._chinese = self.lang.lower().split("-")[0] == "zh"

    def __call__(self, key: str, *values: object) -> str:
        forms = _table()[key][self._chinese].split("|")
        return forms[0 if values[:1] == (1,) else -1].format(*values)

    def cause(self, kind: str | None) -> str:
        """A sentence on what went wrong, or nothing for a kind of fault that has none."""
        return next((self(f"cause_{group}") for group, kinds in _CAUSES.items() if kind in kinds.split()), "")

    def period(self, last: date, days: int) -> str:
        """The date of a night, or with `days` that of a roll-up."""
        return self("roll_up", days, self.day(last)) if days else self.day(last)

    def short_day(self, day: date) -> str:
        return f"{day.month}月{day.day}日" if self._chinese else f"{day.day} {_MONTHS.split()[day.month - 1][:3]}"

    def month(self, day: date) -> str:
        return f"{day.year}年{day.month}月" if self._chinese else f"{_MONTHS.split()[day.month - 1]} {day.year}"

    def day(self, day: date) -> str:
        if self._chinese:
            return f"{day.year}年{day.month}月{day.day}日 星期{'一二三四五六日'[day.weekday()]}"
        return f"{_WEEKDAYS.split()[day.weekday()]}, {day.day} {_MONTHS.split()[day.month - 1]} {day.year}"
