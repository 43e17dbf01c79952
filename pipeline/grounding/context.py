"""Whether a claim needs the lines above it to be understood, as "Shares rose 3%." needs its heading.

In doubt it does. A needless context shows a repeat again, but a missing one could fold news about something else.
"""

from functools import lru_cache

from pipeline.grounding.markup import plain, split_label
from pipeline.grounding.times import MONTHS, WEEKDAYS, compiled, is_relative


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CJK = "[\u3400-\u9fff\u3041-\u30ff\uac00-\ud7a3]"
_SCRIPTS = {"ja": "[\u3041-\u30ff]", "ko": "[\uac00-\ud7a3]", "zh": "[\u3400-\u9fff]", "ru": "[а-я]"}
_FREQUENT = {
    "en": _words("the of and to in on is are was were has have will by for with from that its said at after not than"),
    "es": _words("el la los las del de y es ha han fue fueron por para con una un al en que según se su"),
    "fr": _words("le la les l des du de et est ont été par pour dans sur une un au aux à pas selon en d"),
    "de": _words("in der die das den dem und ist hat haben wurde wurden wird von vom mit für am im auf ein eine laut"),
}
# Words that open a phrase before the subject, as in "On Monday, Acme ...".
_FRONTED = _words(
    "in on at for with from to by during across near over under against amid despite following since after before"
    " because if although when while as according yesterday today last im am laut nach en dans à au depuis après selon"
    " según tras desde durante в во на с по после"
)
_ENGLISH_VERB = (
    r"[a-z]+ed|is|are|was|were|has|have|had|will|would|may|might|can|could|should|must|said|says|plans|expects|warns"
    r"|beat|began|bought|built|cut|fell|found|gave|grew|held|hit|kept|led|left|lost|made|met|paid|put|rose|sold|set"
    r"|took|told|won|on|also|and"
)
# For text in lower case. Each branch starts at a word's edge, which makes the search several times quicker.
_POINTS_BACK = (
    r"\b(?:(?:^|(?<=, ))(?:it|its|he|his|she|her|they|their|that|both|er|sie|es|ihre?|seine?|il|ils|elles?"
    r"|son|sa|ses|leurs?|su|sus|él|ella|ellos|он|она|оно|они|его|е[её]|их)\b"
    r"|it(?<!said it)(?<!says it)(?<!that it)(?<!announced it)(?<!confirmed it)(?<!day it)(?<!after it)"
    r"(?<!because it)\b"
    r"|(?:him|them|such|there(?! (?:is|are|was|were))|the (?:same|former|latter)|dies|diese[rs]?(?! woche| jahr)"
    r"|cette(?! semaine| année)|cela|ces|est[ao]s?(?! semana)|это|этот|эта|эти)\b"
    r"|(?:this|these|those)\b(?! (?:week|month|year|quarter|morning))"
    r"|the (?:company|firm|group|bank|deal|move|bill|law|plan|proposal|offer|decision|ruling|case|report|drug|model"
    r"|product|project|stock|country|city|team|claims?|allegations?|agreement|merger|update|flaw|measure)\b(?! of))"
)
_POINTS_BACK_CJK = (
    r"[该其他她它]|此[举次前外]|这|同[社氏国行]|[こそ][のれ]|彼"
    r"|(?:^| )(?:그|이|해당|이번|같은|그는|그녀는|이는|이들은|회사는) "
)
# Subjects that belong to someone whom the sentence does not name.
_COMMON = _words(
    "revenue profit income net gross operating total overall annual quarterly adjusted stock share price growth demand"
    " output turnout inflation unemployment police trading traffic volume cash debt interest guidance spending funding"
    " attendance support approval power rain snow wind water work voting staff people core consumer retail average"
    " ceo cfo eps gdp cpi ebitda chief president prime parliament government new more most some many no all about"
    " nearly over there however meanwhile also then later now but and one two three four five six seven eight nine ten"
    " umsatz gewinn aktie aktien компания акции выручка прибыль банк цена цены инфляция правительство полиция власти"
    " президент суд продажи чистая сделка рост"
)
_COMMON_CJK = (
    r"股价|股票|营收|收入|利润|销量|销售|公司|价格|通胀|失业率|政府|警方|央行|同比|预计|宣布|[将已]|株価|売上|利益|価格|警察"
    r"|주가|매출|영업이익|순이익|가격|정부|경찰|회사"
)
_DETERMINERS = _words("the a an der die das ein eine le la les l un une el los las una")
# A heading made of these words sorts the news, and changes the meaning of no sentence.
_TOPICS = _words(
    "news story stories top key main major latest recent new other more breaking headline update development summary"
    " overview highlight roundup digest briefing brief daily weekly morning point takeaway detail background context"
    " what happened here following today week notable important general event announcement fact item elsewhere"
    " market stock business finance financial economy economic tech technology ai science health politics political"
    " policy world global international national local sport energy climate environment industry sector company"
    " companies corporate earning result deal merger acquisition regulation regulatory legal law court security"
    " cybersecurity trade bank banking rate product launch release research chip semiconductor software hardware auto"
    " crypto biotech pharma retail housing travel"
    " commodities equities job labor labour layoff inflation weather culture entertainment media education"
    " transport space defense defence diplomacy funding investment startup leadership people government election"
    " nachrichten aktuelles überblick wirtschaft politik märkte technik meldungen actualités résumé économie politique"
    " marchés technologie noticias resumen economía política mercados tecnología новости главное обзор экономика"
    " политика рынки технологии события"
)
_TOPICS_CJK = (
    r"新闻|要闻|最新|动态|摘要|要点|今日|市场|科技|财经|经济|政治|国际|政策|行业|主要|其他|进展|以下|ニュース|概要|市場|経済|国際"
    r"|動向|テクノロジー|뉴스|주요|최신|요약|시장|경제|정치|국제|기술|동향|소식|산업"
)
# Beside one of these topic words, the rest of a heading is a name ("Acme earnings", unlike "Monetary policy").
_ABOUT_A_NAME = _words("new update earning result stock today latest")
_FILLERS = _words("s is are of in on for from and to as about this some past last hours days de du des et y und и")
# A title that says whether, or by whose word, the lines under it hold.
_STANCE = (
    r"(?i)\b(?:rumou?r|unconfirmed|unverified|confirmed|den(?:y|ie)|false|true\b|myth|debunk|alleg|claim|plan(?:s|ned)?\b"
    r"|propos|predict|forecast|expect|outlook|upcoming|scheduled|completed|approved|rejected|cancel|scenario|correction"
    r"|retract|before|after|previous|said|says?\b|according|if\b|not\b|gerücht|geplant|prognose|rumeur|prévi|слух|прогноз"
    r"|план)|传闻|否认|计划|预测|辟谣|表示|噂|予定|予想|否定|소문|예정|전망|부인"
)


def points_back(statement: str) -> bool:
    """Whether a plain sentence holds a pronoun or the like whose meaning lies before it."""
    found = compiled(_POINTS_BACK).search(statement.lower())
    return bool(found or (not statement.isascii() and compiled(_POINTS_BACK_CJK).search(statement)))


def _language(statement: str) -> str | None:
    """By its script, or else by its most frequent words. None for a language that these rules do not know."""
    if not statement.isascii():
        for name, script in _SCRIPTS.items():
            if compiled(script).search(statement):
                return name
    said = set(compiled(r"\w+").findall(statement.lower()))
    votes = {name: len(said & frequent) for name, frequent in _FREQUENT.items()}
    votes["en"] += statement.isascii() and any(word.endswith("ed") for word in said)
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


@lru_cache(maxsize=4096)
def stands_alone(statement: str) -> bool:
    """Whether a plain sentence names its own subject."""
    language = _language(statement)
    if not language or points_back(statement):
        return False
    if language in ("zh", "ja", "ko"):
        subject = compiled(r"^(?:[\d\s年月日号년월일,、に]|周.|[今昨].|.曜日)*").sub("", statement)
        marked = language == "zh" or compiled(r"^[^,、を]{1,16}(?:[はが]|[이가은는] )").match(subject)
        return (
            len(subject) >= 10
            and bool(marked)
            and not compiled(rf"(?:第.季度|净|純|営業)?(?:{_COMMON_CJK})").match(subject)
        )
    opener, comma, rest = statement.partition(", ")
    first = opener.partition(" ")[0].lower()
    fronted = first in _FRONTED
    tokens = compiled(r"\w+").findall(rest if comma and fronted else statement)
    if len(tokens) < 4 or (fronted and not comma):
        return False
    determined = tokens[0].lower() in _DETERMINERS
    head, following = tokens[determined : determined + 2]
    if following in ("of", "at") and _is_name(tokens[determined + 2]):
        return True
    if not _is_name(head):
        return False
    if not head[1:].islower():
        return True
    if determined or (comma and fronted):
        # German capitalises every noun.
        return language != "de"
    # Every sentence starts with a capital, so the first word counts as a name only if what follows suits one.
    if following == "s" or _is_name(following):
        return True
    is_whole_subject = language != "en" or compiled(_ENGLISH_VERB).fullmatch(following)
    return bool(is_whole_subject) and not head.endswith(("s", "tion", "ment", "ing", "ity", "ly", "ed"))


def _is_name(word: str) -> bool:
    lower = word.lower()
    is_time = lower in MONTHS or lower in WEEKDAYS or compiled(r"[qh]\d|fy\d*").fullmatch(lower)
    return word != lower and lower not in _COMMON and not is_time


def governs(title: str, statement: str) -> bool:
    """Whether a heading, label or lead-in can change what the plain sentence under it means."""
    title = plain(title)
    bare, topics = compiled(_TOPICS_CJK).subn(" ", title)
    fields = topics
    lower = statement.lower()
    said = set(compiled(r"\w+").findall(lower))
    own, dates, shared = [], [], False
    for word in compiled(r"\w+").findall(bare):
        key = word.lower()
        if key in _DETERMINERS or key in _FILLERS:
            continue
        if key in said or (compiled(_CJK).match(key) and key in lower):
            shared = True
        elif key in MONTHS or key in WEEKDAYS or compiled(r"[\d年月日년월일]+|\d+(?:st|nd|rd|th)").fullmatch(key):
            dates.append(word)
        elif key in _TOPICS or key.removesuffix("s") in _TOPICS:
            topics += key != "today"
            fields += key.removesuffix("s") not in _ABOUT_A_NAME
        else:
            own.append(word)
    if not own:
        # A date alone dates the lines under it; "News for 5 May" only dates the page.
        return not topics and (bool(dates) or is_relative(title))
    if compiled(_STANCE).search(" ".join(own)) and (len(own) <= 3 or title.endswith(":")):
        return True
    is_name = not (fields or shared) and len(own) <= 3 and all(word != word.lower() or word >= "\u3000" for word in own)
    return is_name or not stands_alone(statement)


def statement_of(text: str) -> str:
    """A claim's plain words, without its label and its full stop."""
    return " ".join(plain(split_label(text)[1]).rstrip(".。 ").split()).replace(" ,", ",")


def wording(text: str, context: str) -> str:
    """Equal for two claims with the same words in the same context, whatever their links, emphasis and labels."""
    lines = []
    for line in (*context.splitlines(), text):
        label, statement = split_label(line)[0], statement_of(line)
        lines.append(f"{plain(label)}: {statement}" if label and governs(label, statement) else statement)
    return "\n".join(lines)


def needs_question(text: str, context: str) -> bool:
    """Whether only the question may say what the claim is about, as with "Shares rose 3%." and nothing above it."""
    return not any(stands_alone(statement_of(line)) for line in (text, *context.splitlines()))
