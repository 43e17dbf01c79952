"""The digest's own words. A language that is not here gets English, around answers in the language asked for."""

import re
from datetime import date

_ENGLISH = {
    "contents": "Contents",
    "archive": "All digests",
    "feed": "Feed",
    "empty": "No digests yet.",
    "simulated": "Simulated: these answers and sources are fiction from the built-in simulator.",
    "simulated_tag": "Simulated",
    "window": "Asked for news from {0} to {1} ({2}). Freshness was requested, not verified.",
    "caution": "Written by a model. A citation shows what the provider attributed; the source was not checked.",
    "questions": "{0:,} question|{0:,} questions",
    "with_news": "{0:,} with news",
    "new": "{0:,} new",
    "folded": "{0:,} repeat folded|{0:,} repeats folded",
    "gaps": "{0:,} gap|{0:,} gaps",
    "nothing_new": "Nothing new",
    "earlier": "Seen before",
    "first_seen": "first seen {0}",
    "published": "published {0}",
    "retrieved": "retrieved {0}",
    "unnamed": "Source with no name or link",
    "unplaced": "Sources not tied to a sentence",
    "uncited": "{0:,} search result that the answer does not cite|{0:,} search results that the answer does not cite",
    "suggestions": "Google Search Suggestions",
    "sample": "answer {0}",
    "stopped": "The run stopped early: {0}",
    "running": "The run is still going, so this digest is incomplete.",
    "rerun": "To ask again:",
    "more": "{0:,} more question is in the full digest.|{0:,} more questions are in the full digest.",
    "and_more": "and {0:,} more",
    "full": "Full digest",
    "updated": "Updated",
    "ungrounded": "No sources: the model could search but cited nothing, so this answer is unchecked.",
    "found_nothing": "The model searched and cited no sources.",
    "unsearched": "No sources: the model reported no search, so there may be news that it missed.",
    "fallback": "No sources: search was unavailable, so the model answered from memory and may be out of date.",
    "truncated": "Cut short: this answer ends before the model had finished.",
    "failed": "Failed: no answer came.",
    "blocked": "Blocked: the model's filters refused this question.",
    "pending": "Pending: this question has no answer yet.",
    "ungrounded_tag": "no sources",
    "unsearched_tag": "no search",
    "fallback_tag": "no search",
    "truncated_tag": "cut short",
    "failed_tag": "failed",
    "blocked_tag": "blocked",
    "pending_tag": "pending",
}
_CHINESE = {
    "contents": "目录",
    "archive": "往期简报",
    "feed": "订阅",
    "empty": "还没有简报。",
    "simulated": "模拟结果：以下回答和来源均为内置模拟器虚构。",
    "simulated_tag": "模拟",
    "window": "请求的新闻时段为 {0} 至 {1}（{2}）。时效仅为请求条件，未经核实。",
    "caution": "内容由模型撰写。引用仅表示服务商标注的出处，来源未经核对。",
    "questions": "{0:,} 个问题",
    "with_news": "{0:,} 个有新消息",
    "new": "{0:,} 条新消息",
    "folded": "已折叠 {0:,} 条重复内容",
    "gaps": "{0:,} 处缺漏",
    "nothing_new": "没有新消息",
    "earlier": "此前已出现",
    "first_seen": "首见于 {0}",
    "published": "发布于 {0}",
    "retrieved": "检索于 {0}",
    "unnamed": "没有名称和链接的来源",
    "unplaced": "未对应到具体句子的来源",
    "uncited": "{0:,} 条未被引用的搜索结果",
    "suggestions": "Google 搜索建议",
    "sample": "回答 {0}",
    "stopped": "本次运行提前停止：{0}",
    "running": "运行尚未结束，本期简报不完整。",
    "rerun": "重新提问：",
    "more": "另有 {0:,} 个问题，见完整简报。",
    "and_more": "另有 {0:,} 处",
    "full": "完整简报",
    "updated": "已更新",
    "ungrounded": "没有来源：模型可以搜索，但未引用任何来源，此回答未经查证。",
    "found_nothing": "模型已搜索，未引用任何来源。",
    "unsearched": "没有来源：模型未报告任何搜索，可能遗漏了新消息。",
    "fallback": "没有来源：搜索不可用，模型凭记忆作答，内容可能已过时。",
    "truncated": "回答不完整：模型尚未写完即被截断。",
    "failed": "失败：未收到回答。",
    "blocked": "已拦截：模型的过滤器拒绝了这个问题。",
    "pending": "待处理：这个问题还没有回答。",
    "ungrounded_tag": "没有来源",
    "unsearched_tag": "未搜索",
    "fallback_tag": "未搜索",
    "truncated_tag": "不完整",
    "failed_tag": "失败",
    "blocked_tag": "已拦截",
    "pending_tag": "待处理",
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
        forms = (_CHINESE if self._chinese else _ENGLISH)[key].split("|")
        return forms[0 if values == (1,) else -1].format(*values)

    def day(self, day: date) -> str:
        if self._chinese:
            return f"{day.year}年{day.month}月{day.day}日 星期{'一二三四五六日'[day.weekday()]}"
        return f"{_WEEKDAYS.split()[day.weekday()]}, {day.day} {_MONTHS.split()[day.month - 1]} {day.year}"
