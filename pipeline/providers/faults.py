"""The one classification of errors: Google's shape, OpenAI's, Anthropic's and gateways' shapes, and HTML pages.

Structured details decide first, then the message (gateways drop details and remap statuses), then the status.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

from pipeline.core.faults import Action, Fault
from pipeline.core.text import one_line
from pipeline.providers.decode import loads

LOGIN_CURE = "Run `gcloud auth application-default login`, or name a key file in GOOGLE_APPLICATION_CREDENTIALS."
# Each kind has one action. A kind that stops the run comes with its cure.
CURES = {
    "bad_key": "Check the key, and that it belongs to this endpoint; `citewell check` tests it.",
    "login": LOGIN_CURE,
    "permission": "Give the key's project access to this API and model, or use another key.",
    "unknown_model": "Choose another model with --model, and check --base-url.",
    "location": "The service is not offered where this machine is. Run from elsewhere, or use a gateway (--base-url).",
    "no_credit": "Add credit to the account.",
    "spending_cap": "Raise the account's spending cap.",
    "daily_quota": "Continue after the reset, or add --wait-for-quota to sleep until then.",
    "no_quota": "This key has no allowance for the model, or for search (free keys have none). "
    "Turn on billing, or choose another --model.",
    "bad_settings": "Change the setting that the service names.",
    "bad_url": "Check --base-url. Redirects are not followed, so that the key goes nowhere else.",
    "proxy": "Check the proxy settings in the environment (HTTPS_PROXY, NO_PROXY).",
    "certificate": "Check --base-url, or name your organisation's certificates in SSL_CERT_FILE.",
}
_ACTIONS = {
    **dict.fromkeys(CURES, Action.STOP),
    **dict.fromkeys(("rate_limit", "throttled"), Action.WAIT),
    **dict.fromkeys(("search_refused",), Action.FALL_BACK),
    **dict.fromkeys(("too_long", "bad_request", "too_large"), Action.FAIL),
    **dict.fromkeys(("server_error", "timeout", "network", "bad_response", "empty", "search_error"), Action.RETRY),
}
# Google's ErrorInfo.reason, Anthropic's details.error_code, and the `code` or `type` of other services.
_CODES = {
    "api_key_invalid": "bad_key",
    "invalid_api_key": "bad_key",
    "service_disabled": "permission",
    "api_key_service_blocked": "permission",
    "billing_disabled": "no_credit",
    "insufficient_user_quota": "no_credit",
    "insufficient_quota": "no_credit",
    "model_not_found": "unknown_model",
    "context_length_exceeded": "too_long",
    "credit_balance_exhausted": "no_credit",
    "billing_error": "no_credit",
    "billing_not_active": "no_credit",
    "billing_hard_limit_reached": "spending_cap",
    "organization_spend_limit_exceeded": "spending_cap",
    "organization_usage_limit_exceeded": "spending_cap",
    "project_spend_limit_exceeded": "spending_cap",
    "contract_spend_limit_reached": "spending_cap",
    "enforced_spend_limit_reached": "spending_cap",
    "organization_on_hold": "permission",
    "invalid_model": "unknown_model",
    # These refuse one question, whatever their status.
    "invalid_prompt": "bad_request",
    "bio_policy": "bad_request",
    "content_policy_violation": "bad_request",
}
_PHRASES = [
    (kind, re.compile(pattern, re.IGNORECASE))
    for kind, pattern in [
        ("bad_key", r"api key (not valid|expired|was reported)|unregistered callers|multiple authentication"),
        ("no_credit", r"credits are depleted|credit balance is too low|额度不足|余额不足"),
        ("spending_cap", r"spending cap|reached your specified.{0,12} api usage limits|key limit exceeded"),
        ("permission", r"organization has been disabled"),
        ("bad_request", r"your input was flagged"),
        ("location", r"location is not supported|country, region, or territory not supported"),
        ("unknown_model", r"no available channel|无可用渠道|no longer available|model name format|not found for api"),
        ("unknown_model", r"is not a valid model id"),
        ("bad_url", r"not enabled for api version"),
        ("search_refused", r"search.{0,40}(not enabled|not supported|unsupported)"),
        ("search_refused", r"(unknown|unrecognized|unsupported|not support).{0,40}web_search|that support tool use"),
        # OpenAI's 429 for a request that is larger than a whole minute's quota: waiting cannot help.
        ("too_long", r"request too large for"),
        ("too_long", r"token count.{0,20} exceeds|prompt is too long|maximum context length"),
    ]
]
_BAD_SETTING = re.compile(
    r"unknown name|invalid json payload|invalid time range|granularity of nano|thinking|multiple candidates"
    r"|supported range|(is|are) (unsupported|not supported)|generation_?config"
    r"|(unknown|unsupported|unrecognized) (parameter|value|request argument)|incompatible request argument"
    r"|invalid (value|type)( for|:)|extra inputs are not permitted|input should be|max_tokens: |not support the effort",
    re.IGNORECASE,
)
_THROTTLED = re.compile(
    r"exceeded your current quota|resource has been exhausted|quota exceeded|rate limit (reached|exceeded)|负载已饱和",
    re.IGNORECASE,
)
_STATUSES = {
    401: "bad_key",
    402: "no_credit",
    403: "permission",
    404: "unknown_model",
    405: "bad_url",
    407: "proxy",
    408: "timeout",
    409: "server_error",
    413: "too_long",
    499: "server_error",
}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|h|m|s)")
_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PER_DAY = re.compile(r"per[ _-]?day", re.IGNORECASE)
_PER_MINUTE = re.compile(r"per[ _]?min", re.IGNORECASE)
_STATED_RPM = re.compile(r"\(RPM\): Limit (\d{1,9})\b|\b(\d[\d,]{0,11}) requests per minute")
# The headers that give what is left of a quota, and when it is full again.
_QUOTA_HEADERS = [
    *((f"x-ratelimit-remaining-{unit}", f"x-ratelimit-reset-{unit}") for unit in ("requests", "tokens")),
    *(
        (f"anthropic-ratelimit-{unit}-remaining", f"anthropic-ratelimit-{unit}-reset")
        for unit in ("requests", "input-tokens", "output-tokens")
    ),
]


def fault(kind: str, message: str, delay: float | None = None, requests_per_minute: int | None = None) -> Fault:
    return Fault(kind, _ACTIONS[kind], one_line(message, 600), delay, requests_per_minute)


def classify(status: int, headers: Mapping[str, str], body: bytes) -> Fault:
    """`status` may be 200, for an error that a gateway sent as a success."""
    error, is_json = _envelope(body)
    if status == 200 and isinstance(error.get("code"), int):
        status = error["code"]
    listed = _as_list(error.get("details")) or [error.get("details")]
    details = [detail for detail in listed if isinstance(detail, dict)]
    said = " ".join([str(error.get("message") or ""), *(str(each["detail"]) for each in details if "detail" in each)])
    # OpenRouter says only "Provider returned error", and keeps that error here.
    if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
        said += f": {metadata['raw']}"
    message = f"HTTP {status}: {said}" if said.strip() else f"HTTP {status}"
    delay = _delay(details, said, headers)

    quotas = _quotas(details)
    if quotas:
        return _quota_fault(quotas, message, delay)
    codes = [*(each.get("reason") or each.get("error_code") for each in details), error.get("code"), error.get("type")]
    kind = next((_CODES[code] for code in (str(code).lower() for code in codes) if code in _CODES), None)
    if is_json:
        kind = kind or next((kind for kind, phrase in _PHRASES if phrase.search(said)), None)
    if kind is None and (status == 429 or _THROTTLED.search(said)):
        return _quota_fault([], message, delay)
    return fault(kind or _by_status(status, said, is_json), message, delay)


def seconds(text: str) -> float | None:
    """Reads `48s`, `8h26m7.5s` or `20ms`."""
    parts = _DURATION.findall(text)
    return sum(float(number) * _UNITS[unit] for number, unit in parts) if parts else None


def quota_wait(headers: Mapping[str, str]) -> float | None:
    """Seconds until the quotas that the headers show as used up are back. At most a minute: they refill steadily."""
    waits = []
    for remaining, reset in _QUOTA_HEADERS:
        if headers.get(remaining) == "0" and (stated := headers.get(reset)):
            with suppress(ValueError, OverflowError):
                if (wait := seconds(stated)) is None:
                    # The service's own clock, since ours may be off.
                    now = parsedate_to_datetime(headers["Date"]).timestamp() if "Date" in headers else time.time()
                    wait = datetime.fromisoformat(stated).timestamp() - now
                waits.append(min(max(wait, 0), 60))
    return max(waits, default=None)


def _by_status(status: int, said: str, is_json: bool) -> str:
    if 300 <= status < 400 or (status == 404 and not is_json):
        return "bad_url"
    if status in _STATUSES:
        return _STATUSES[status]
    if 400 <= status < 500:
        return "bad_settings" if _BAD_SETTING.search(said) else "bad_request"
    return "server_error" if status >= 500 else "bad_response"


def _envelope(body: bytes) -> tuple[dict[str, Any], bool]:
    try:
        document = loads(body)
    except ValueError:
        page = body[:4000].decode(errors="replace")
        title = re.search(r"<title>([^<]*)", page, re.IGNORECASE)
        return {"message": title[1] if title else re.sub(r"<[^<>]*>", " ", page)}, False
    error = document.get("error", document) if isinstance(document, dict) else document
    return (error if isinstance(error, dict) else {"message": error}), True


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _quotas(details: list[dict[str, Any]]) -> list[tuple[str, int | None]]:
    """The name and limit of each quota that the details say was exceeded."""
    named = []
    for detail in details:
        for violation in _as_list(detail.get("violations")):
            if isinstance(violation, dict) and violation.get("quotaId"):
                named.append((violation["quotaId"], violation.get("quotaValue")))
        if isinstance(metadata := detail.get("metadata"), dict) and "quota_limit" in metadata:
            named.append((metadata["quota_limit"], metadata.get("quota_limit_value")))
    return [(str(name), int(str(value)) if str(value).isdecimal() else None) for name, value in named]


def _quota_fault(quotas: list[tuple[str, int | None]], message: str, delay: float | None) -> Fault:
    daily = [limit for name, limit in quotas if _PER_DAY.search(name)]
    minute = [(name, limit) for name, limit in quotas if _PER_MINUTE.search(name)]
    # Zero values are left out on the wire, so no allowance looks like every quota exceeded with no limit.
    all_unset = daily and minute and all(limit is None for _, limit in quotas)
    if all_unset or any(limit == 0 for _, limit in quotas) or re.search(r"\blimit: 0\b(?!\.\d)", message):
        return fault("no_quota", message)
    if daily or (not quotas and _PER_DAY.search(message)):
        return fault("daily_quota", message, delay)
    limits = [limit for name, limit in minute if limit and "token" not in name.lower()]
    if stated := _STATED_RPM.search(message):
        limits.append(int((stated[1] or stated[2]).replace(",", "")))
    if delay is None and not quotas:
        return fault("throttled", message)
    return fault("rate_limit", message, delay, min(limits, default=None) or None)


def _delay(details: list[dict[str, Any]], said: str, headers: Mapping[str, str]) -> float | None:
    for detail in details:
        if (stated := seconds(str(detail.get("retryDelay", "")))) is not None:
            return stated + 1  # The field is rounded down.
    if re.fullmatch(r"\d{1,12}(\.\d+)?", header := headers.get("retry-after-ms", "")):
        return float(header) / 1000
    if header := headers.get("Retry-After", "").strip():
        if re.fullmatch(r"\d{1,9}(\.\d+)?", header):
            return float(header)
        with suppress(ValueError, OverflowError):
            return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    found = re.search(r"(?:retry|try again) in ([\d.hms]+)", said)
    return seconds(found[1]) if found else quota_wait(headers)
