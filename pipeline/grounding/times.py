"""Words such as "today" name another time on another day, so the same sentence can be a new fact."""

import re
from datetime import date
from functools import cache, lru_cache

# Most of these patterns are large, and `--help` needs none of them.
compiled = cache(re.compile)


def _numbered(*rows: str) -> dict[str, int]:
    return {word: n for row in rows for n, forms in enumerate(row.split(), 1) for word in forms.split("/")}


MONTHS = _numbered(
    "january/jan february/feb march/mar april/apr may june/jun july/jul august/aug september/sep/sept october/oct"
    " november/nov december/dec",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "января/январе февраля/феврале марта/марте апреля/апреле мая/мае июня/июне июля/июле августа/августе"
    " сентября/сентябре октября/октябре ноября/ноябре декабря/декабре",
)
WEEKDAYS = _numbered(
    "monday tuesday wednesday thursday friday saturday sunday",
    "montag dienstag mittwoch donnerstag freitag samstag sonntag",
    "lundi mardi mercredi jeudi vendredi samedi dimanche",
    "lunes martes miércoles jueves viernes sábado domingo",
    "понедельник вторник среду четверг пятницу субботу воскресенье",
    "周一/星期一 周二/星期二 周三/星期三 周四/星期四 周五/星期五 周六/星期六 周日/星期日",
    "月曜日 火曜日 水曜日 木曜日 金曜日 土曜日 日曜日",
    "월요일 화요일 수요일 목요일 금요일 토요일 일요일",
)

_DAY = (
    r"\b(?:today|tonight|yesterday|tomorrow|overnight|this (?:morning|afternoon|evening)|last night"
    r"|(?:minute|hour|day)s? ago|(?:past|last|next|in|within) \w+ (?:hours|days)|heute|gestern|morgen|aujourd|hier"
    r"|demain|ce (?:matin|soir)|hoy|ayer|anoche|mañana|сегодня|вчера|завтра|сутки|oggi|ieri|domani|hoje|ontem|amanhã"
    r"|vandaag|gisteren|dziś|dzisiaj|wczoraj|jutro|сьогодні|вчора|bugün|dün|yarın|idag|igår|hari ini|kemarin|besok"
    r"|hôm nay|hôm qua|σήμερα|χθες|dnes|včera|tänään)\b"
    r"|[今昨明][天日晚早朝夜]|本日|きょう|きのう|오늘|어제|내일|이날|전날|اليوم|أمس|غدا|امروز|دیروز|היום|אתמול|आज|कल\s|আজ|วันนี้|เมื่อวาน"
)
_SHIFT = r"this|last|next|dies|letzt|nächst|vergangen|cette|ce|est[ae]|próxim|эт|прошл|следующ"


def _period(names: str, signs: str) -> str:
    return rf"\b(?:{_SHIFT})\w* (?:{names})|\b(?:{names}) (?:derni|prochain|pasad)|{signs}"


_PERIODS = (
    (_DAY, "%F"),
    (_period("week|woche|semaine|semana|недел", r"[本上下这今先来][周週]|(?:이번|지난|다음) ?주"), "%G-%V"),
    (_period("month|quarter|monat|mois|mes|месяц", r"[本上下这今先来]个?月|(?:이번|지난|다음) ?달"), "%Y-%m"),
    (_period("year|jahr|année|año|год", r"[今去明昨来]年|올해|지난해|작년|내년"), "%Y"),
)
# "On Friday", said on Thursday and again on Saturday, is one day. After this many days it may be the next Friday.
_WEEKDAY_GAP = 4


def is_relative(text: str) -> bool:
    """Whether the text names a day by its distance from today."""
    return bool(compiled(_DAY).search(text.lower()))


@lru_cache(maxsize=64)
def _outdated(seen: date, today: date) -> list[str]:
    return [pattern for pattern, period in _PERIODS if f"{seen:{period}}" != f"{today:{period}}"]


def same_time(text: str, seen: date, today: date) -> bool:
    """Whether the text's words for times meant on `seen` what they mean `today`."""
    text = text.lower()
    if any(compiled(pattern).search(text) for pattern in _outdated(seen, today)):
        return False
    gap = (today - seen).days
    if gap < _WEEKDAY_GAP:
        return True
    passed = {(seen.weekday() + days) % 7 + 1 for days in range(1, gap + 1)}
    undated = compiled(rf"({'|'.join(WEEKDAYS)})(?!,? (?:\w+\.? \d\d?\b(?![.,]?\d|%)|\d\d? \w))").findall(text)
    return passed.isdisjoint(WEEKDAYS[name] for name in undated)
