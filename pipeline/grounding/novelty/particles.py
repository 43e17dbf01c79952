"""Japanese and Korean mark a phrase's role with a particle, so phrases of distinct roles may come in any order."""

import re

from pipeline.grounding.novelty.tokens import HAN, compiled

_TIME = {
    "ja": r"(?:#\S+|.曜日|[今昨本] 日|明 日|[今先来] [週月]|[今昨去来] 年"
    r"|(?:\d+ 年 )?\d+ 月|\d+ [年日])(?: に(?! [はも]))?",
    "ko": r"(?:지난 )?(?:#\S+|.요일|오늘|어제|내일|올해|지난해|작년|내년|지난달"
    r"|(?:\d+ 년 )?\d+ (?:월|분기)|\d+ [년일])(?: ?에)?",
}
_NOT_A_TIME = r"(?! (?:の|か ら|ま で|以|間|ぶ り|連 続|比|末|に|부터|까지|이후|이전|대비|동안|만에|연속|의) )"
_PHRASE = {
    "ja": r"(?P<noun>(?:[^ ,@ぁ-ゖ]+ (?:[のとや] )?)+?)"
    r"(?P<role>に よ っ て|に よ り|に よ る と|た め|か ら|ま で|[はがをにでへ])"
    r" (?:, |(?![ぁ-ゖ])|(?<=を ))",
    "ko": r"(?P<noun>(?:[^ ,@]+ )*?[^ ,@]*?)"
    r"(?P<role>에 의해|에 따르면|에서|에게|부터|까지|으로|[이가은는을를에로]) (?:, )?",
}
_ROLES = {
    **dict.fromkeys(["は", "が", "이", "가", "은", "는"], "subject"),
    **dict.fromkeys(["を", "을", "를"], "object"),
    **dict.fromkeys(["に よ っ て", "に よ り", "에 의해"], "agent"),
    **dict.fromkeys(["に", "에", "에게"], "to"),
    "으로": "로",
}
_PASSIVE = rf"((?:[{HAN}] )+)さ れ (た|ま し た) |(\w+)(됐다|되었다|당했다) "
# With other verbs, に and 에 name a recipient: "sold to".
_TAKES_AGENT = r"買 収|逮 捕|提 訴|起 訴|批 判|承 認|인수|체포|기소"


def in_role_order(line: str, name: str) -> str:
    """The line with each run of marked phrases sorted by role, and made active where it names an agent."""
    line = compiled(rf"(?<= )({_TIME[name]})(?= ){_NOT_A_TIME}(?: ,)?").sub(
        lambda found: "@" + re.sub(r" |[に에]$", "", found[1]), line
    )
    pattern = compiled(rf"(?P<time>@\S+) |{_PHRASE[name]}")
    out: list[str] = []
    at = 1
    while at < len(line):
        run: list[tuple[str, str]] = []
        start = at
        while found := pattern.match(line, at):
            role = "time" if found["time"] else _ROLES.get(found["role"], found["role"])
            run.append((role, found["time"] or found["noun"].strip()))
            at = found.end()
        roles = dict(run)
        agent = "to" if "agent" not in roles and compiled(_TAKES_AGENT).match(line, at) else "agent"
        # A phrase that follows a modifier is its head, and stays with it.
        pinned = int(start > 1 and line[start - 2] != ",")
        passive = compiled(_PASSIVE).fullmatch(line, at)
        if len(roles) < len(run):
            pinned = len(run)
        elif passive and not pinned and {"subject", agent} <= roles.keys() and "object" not in roles:
            run = [({"subject": "object", agent: "subject"}.get(role, role), noun) for role, noun in run]
            line = line[:at] + (f"{passive[1]}し {passive[2]} " if passive[1] else f"{passive[3]}했다 ")
        out += [f"{noun} <{role}>" for role, noun in run[:pinned] + sorted(run[pinned:])]
        end = line.find(" ", at) + 1 or len(line)
        out.append(line[at:end])
        at = end
    return " ".join(out).replace("し ま し た", "し た").replace("하였다", "했다").replace("했습니다", "했다")
