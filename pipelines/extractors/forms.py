"""The search forms of a page. A form that might change anything, or that asks who we are, is never one of them."""

import re
from collections.abc import Iterator

from msgspec import Struct
from turbohtml import Element, parse

from pipelines import urls
from pipelines.extractors.decoding import decode
from pipelines.extractors.html.hyperlinks import Resolver

_MAX_FORMS = 10
_MAX_MENUS = 5
_MAX_OPTIONS = 300
_HARMLESS = frozenset(
    {"text", "search", "hidden", "submit", "button", "reset", "image", "checkbox", "radio", "number", "date"}
)
_CHANGES_STATE = re.compile(
    r"(?<![a-z])(?:log ?(?:in|on|out|off)|sign ?(?:in|on|up|out)|register|(?:un)?subscribe|newsletter|delete|remove|add"
    r"|create|edit|update|save|send|post|comment|vote|rate|buy|cart|basket|checkout|purchase"
    r"|place order|order now|pay|donate|cancel|confirm|reserve|renew|approve|upload|reset"
    r"|csrf\w*|xsrf|nonce|token|passw\w*|pwd"
    r"|user ?name|e ?mail|anmelden|abmelden|löschen|senden|speichern|bestellen"
    r"|supprimer|envoyer|connexion|eliminar|enviar)(?![a-z])"
)
_SEARCHES = re.compile(
    r"search|find|query|keyword|look ?up|browse|filter|catalog|such|recherch|cherch|busca|búsq|cerca|pesquis|zoek"
    r"|s[öø]k|szuk|hled|поиск|найти|検索|搜索|검색|(?<![a-z])(?:q|s|kw|terms?|go|show|list|view|results?)(?![a-z])"
)
_QUERY_FIELD = re.compile(r"^(?:q|s|kw)$|search|query|keyword|term|word|text|title", re.IGNORECASE)
_PRESENTATION = re.compile(r"sort|order|format|view|display", re.IGNORECASE)
_PAGE_SIZE = re.compile(r"per.?page|size|limit|rows|rpp|count|num|max|results", re.IGNORECASE)


class Form(Struct, frozen=True):
    action: str
    encoding: str
    defaults: dict[str, str]  # What a browser would send if nothing were touched.
    text_field: str | None
    menus: dict[str, tuple[str, ...]]  # The other options of each.

    @property
    def varied(self) -> list[str]:
        return [*filter(None, [self.text_field]), *self.menus]


def search_forms(url: str, body: bytes, content_type: str) -> list[Form]:
    if not re.search(rb"(?i)<form", body):
        return []
    markup, encoding = decode(url, body, content_type)
    document = parse(markup)
    resolver = Resolver(url, document, encoding)
    forms = []
    for element in document.select("form")[:_MAX_FORMS]:
        action = resolver.resolve(reference) if (reference := (element.attr("action") or "").strip()) else url
        if action and urls.authority(action) == urls.authority(url) and _only_searches(element, action):
            forms.append(_read(element, action.partition("?")[0], "utf-8" if encoding.startswith("utf") else encoding))
    return [form for form in forms if form.varied]


def _only_searches(form: Element, action: str) -> bool:
    controls = form.select("input, button, select, textarea")
    methods = [form.attr("method"), *(each.attr("formmethod") for each in controls)]
    if any((method or "get").strip().lower() != "get" for method in methods) or form.select("textarea"):
        return False
    if any(_type(each) not in _HARMLESS for each in form.select("input")):
        return False
    words = " ".join(filter(None, (urls.path_and_query(action), *_labels(form, controls))))
    words = re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", words).lower()
    return bool(_SEARCHES.search(words)) and not _CHANGES_STATE.search(words)


def _labels(form: Element, controls: list[Element]) -> Iterator[str | None]:
    yield from (form.attr(name) for name in ("id", "name", "role"))
    for control in controls:
        kind = _type(control)
        if kind != "reset":
            yield from (control.attr("name"), "search" if kind == "search" else None)
        if kind in ("submit", "hidden", "image") or (control.tag == "button" and kind != "reset"):
            yield from (control.attr("value"), control.attr("alt"), control.text)
        if (control.attr("name") or "").lower() in ("action", "do", "cmd", "op"):
            yield from (each.attr("value") or each.text for each in (control, *control.select("option")))


def _read(form: Element, action: str, encoding: str) -> Form:
    defaults: dict[str, str] = {}
    choices: dict[str, list[str]] = {}
    texts, buttons = [], []
    for control in form.select("input[name]:not([disabled]), select[name]:not([disabled]), button[name]"):
        name, kind, value = control.attr("name") or "", _type(control), control.attr("value") or ""
        if control.tag == "select":
            options = control.select("option:not([disabled])")
            choices[name] = [_value(each) for each in options]
            if chosen := control.select("option[selected]") or options:
                defaults[name] = _value(chosen[0])
        elif kind in ("radio", "checkbox"):
            choices.setdefault(name, []).extend([value] * (kind == "radio"))
            defaults |= {name: value or "on"} if control.attr("checked") is not None else {}
        elif kind == "submit" or control.tag == "button":
            buttons.append((name, value))
        elif kind not in ("reset", "button", "image"):
            defaults[name] = "" if kind in ("text", "search") else value
            texts += [name] * (kind in ("text", "search"))
    menus = {}
    for name, values in choices.items():
        if _PAGE_SIZE.search(name) and values and all(value.isdecimal() and len(value) < 6 for value in values):
            defaults[name] = max(values, key=int)
        elif not _PRESENTATION.search(name) and len(values) > 1:
            menus[name] = tuple(value for value in dict.fromkeys(values) if value != defaults.get(name))[:_MAX_OPTIONS]
    text_field = next(filter(_QUERY_FIELD.search, texts), next(iter(texts), None))
    return Form(action, encoding, defaults | dict(buttons[:1]), text_field, dict(list(menus.items())[:_MAX_MENUS]))


def _type(control: Element) -> str:
    return (control.attr("type") or "text").strip().lower()


def _value(option: Element) -> str:
    value = option.attr("value")
    return " ".join(option.text.split()) if value is None else value
