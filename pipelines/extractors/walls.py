"""Pages that answer 200 but may stand in for the real one: a soft 404, a sign-in page or a block page.

Words only raise the suspicion, since a novel may be called "Forbidden". The crawl confirms it by what the site does,
unless the page has nothing to say beyond the notice.
"""

import re
from typing import Literal, NamedTuple

from pipelines.extractors import documents
from pipelines.extractors.content import Content
from pipelines.extractors.stop_words import STOP_WORDS

Wall = Literal["missing", "login", "blocked"]


class Notice(NamedTuple):
    wall: Wall
    is_bare: bool  # It has no name or words of its own, so nothing is lost with it.


_MOST_TEXT = 800  # Characters. A longer page is about its subject.
_TERSE = 300
_MISSING = r"""(?:(?:http )?(?:error|fehler|erreur|errore|erro|ошибка) )?404(?: error| page)?
|(?:(?:http )?(?:error |fehler |erreur )?404 (?:error )?)?(?:
 (?:(?:the|this|that) )?(?:requested )?(?:(?:page|file|document|article|product|item|content|resource|url|post) )?
  (?:(?:you requested|you (?:are|re|were) looking for) )?(?:(?:was|is) )?
  (?:not found|(?:could not|couldn t|cannot|can t) be found|(?:does not|doesn t) exist|no longer (?:exists|available))
  (?: on this server)?
 |no such (?:page|file|document|article|product)|nothing (?:was )?found|page (?:not available|missing)
 |we (?:can t|cannot|couldn t|could not) find (?:that|the|this) page(?: you (?:are|re|were) looking for| you requested)?
 |(?:die )?(?:seite |datei )?(?:wurde |konnte )?(?:leider )?nicht gefunden(?: werden)?|(?:diese )?seite existiert nicht
 |page (?:non trouvée|introuvable)|cette page n existe pas|p[áa]gina (?:no|não) encontrada|pagina non trovata
 |pagina niet gevonden|sidan (?:hittades inte|kunde inte hittas)|siden (?:blev ikke fundet|ble ikke funnet)
 |sivua ei löy(?:dy|tynyt)|nie znaleziono strony|strona nie (?:istnieje|została znaleziona)|stránka nenalezena
 |sayfa bulunamadı|страница не (?:найдена|существует)|сторінку не знайдено|الصفحة غير موجودة|הדף לא נמצא
 |(?:お探しの)?ページ[がは]見つかりません(?:でした)?
|页面(?:未找到|不存在)|找不到(?:页面|网页|網頁|頁面)|페이지를 찾을 수 없습니다
)(?: (?:error )?404)?"""
_LOGIN = r"""(?:please |you (?:must|need to) |(?:user|member|staff|account|secure) )?(?:log|sign) ?(?:in|on)
 (?: (?:required|page|to \w+(?: \w+){0,3}|or register|with \w+(?: \w+){0,3}))?
|(?:authentication|authori[sz]ation|password) required|(?:your )?session (?:has )?(?:expired|timed out)|members only
|central authentication service|single sign on|password protected
|(?:bitte )?(?:anmelden|einloggen)|anmeldung(?: erforderlich)?|connexion|se connecter|connectez vous|identification
|iniciar sesión|inicio de sesión|acceso|accedi|entrar|iniciar sessão|inloggen|aanmelden|logga in|log ind|logg inn
|kirjaudu(?: sisään)?|zaloguj się|logowanie|přihlášení|giriş(?: yap)?|вход|войти|авторизация|вхід|تسجيل الدخول
|התחברות|ログイン|登录|登入|로그인"""
_BLOCKED = r"""(?:(?:error )?(?:401|403|429|50[0234]) )?(?:access (?:denied|blocked|forbidden)|forbidden|unauthori[sz]ed
 |too many requests|rate limit(?:ed| exceeded)|service (?:temporarily )?unavailable|internal server error|bad gateway)
|access to this page has been denied|(?:your )?request (?:was |has been )?(?:blocked|rejected)|you have been blocked
|just a moment|attention required|one more step|pardon our interruption|checking your browser(?: \w+){0,6}
|(?:security|bot|robot) check|captcha(?: required| challenge)?|(?:human|bot) verification|are you (?:a )?(?:robot|human)
|(?:please )?(?:verify|confirm|prove) (?:that )?you (?:are|re) (?:a )?(?:human|not a (?:ro)?bot)
|making sure you re not a bot
|(?:(?:the |this |our )?(?:web)?site |we |service )?(?:(?:is|are|re) )?(?:currently |temporarily |briefly )?
 (?:(?:down|offline|closed|unavailable) for|under|undergoing) (?:scheduled )?maintenance
|(?:(?:web)?site )?(?:maintenance (?:mode|in progress)|temporarily (?:unavailable|offline))
|we ll be (?:right )?back(?: soon| shortly)?
|error establishing a database connection|zugriff verweigert|wartungsmodus|accès (?:refusé|interdit)|site en maintenance
|acceso denegado|sitio en mantenimiento|accesso negato|sito in manutenzione|acesso negado|site em manutenção
|toegang geweigerd|odmowa dostępu|erişim engellendi|доступ (?:запрещ[её]н|ограничен)|сайт на обслуживании|вы не робот
|تم رفض الوصول|アクセスが拒否されました|(?:ただいま)?メンテナンス中(?:です)?
|访问被拒绝|拒绝访问|(?:网站|系统)维护中|접근이 거부되었습니다"""


def _phrases(pattern: str) -> re.Pattern[str]:
    apology = "(?:(?:oops|whoops|sorry|we re sorry|error|uh oh) )*"
    return re.compile(apology + "(?:" + re.sub(r"\n *", "", pattern) + ")")


_SAYS: dict[Wall, re.Pattern[str]] = {
    "missing": _phrases(_MISSING),
    "blocked": _phrases(_BLOCKED),
    "login": _phrases(_LOGIN),
}
_ADVICE = """oops whoops sorry again try later back go return home homepage search check address link moved removed
deleted looking find exist nothing contact administrator permission server browser accessing enable javascript cookies
continue wait seconds login user username name email e mail password submit remember forgot benutzername passwort
identifiant mot passe usuario contraseña логин пароль"""
_WORD = re.compile(r"[^\W\d_]+")
_STOCK_WORDS = frozenset(_WORD.findall(f"{_MISSING} {_BLOCKED} {_LOGIN} {_ADVICE}"))
_FUNCTION_WORDS = frozenset[str]().union(*STOP_WORDS.values())
_OWN_SHARE = 0.25
_CLAUSE_END = re.compile(r"\s[-|–—·:»]+\s|[|:.!?…。！]")
_SITE_NAME_GAP = re.compile(r"\s[-–—·»]+\s|\|")
_NOT_WORD = re.compile(r"\W+")


def notice_in(content: Content) -> Notice | None:
    lines = content.lines
    if content.listed is not None or len(lines) > 60 or (size := sum(map(len, lines))) > _MOST_TEXT:
        return None
    if content.content_type in documents.TYPES:
        return None
    terse = lines[:4] if size < _TERSE else ()
    # A login box beside other text has a heading too, but not the page's first.
    opening = _clauses(content.title, *content.headings[:1], *terse[:2])
    said = opening | _clauses(*content.headings[:2], *terse)
    walls = (wall for wall, says in _SAYS.items() if any(map(says.fullmatch, opening if wall == "login" else said)))
    wall, titles = next(walls, None), _SITE_NAME_GAP.split(content.title)
    if content.has_password_field and wall in (None, "login"):
        # A sign-in form may explain itself at length.
        names = (_NOT_WORD.sub(" ", name.lower()).strip() for name in (*titles, *content.headings[:1]))
        is_bare = _is_stock(*lines) or any(map(_SAYS["login"].fullmatch, names))
        return Notice("login", is_bare) if wall or is_bare else None
    if wall is None or (wall == "login" and not terse):
        return None
    return Notice(wall, any(not _words(name)[0] for name in content.headings[:1] or titles) and _is_stock(*lines))


def _clauses(*claims: str) -> set[str]:
    return {_NOT_WORD.sub(" ", part).strip() for claim in claims for part in _CLAUSE_END.split(claim.lower())} - {""}


def _words(*texts: str) -> tuple[int, int]:
    """How many words are the text's own, and how many any notice might have."""
    own = stock = 0
    for clause in _clauses(*texts):
        is_phrase = any(says.fullmatch(clause) for says in _SAYS.values())
        for word in _WORD.findall(clause):
            if word not in _FUNCTION_WORDS:
                is_stock = is_phrase or word in _STOCK_WORDS
                own, stock = own + (not is_stock), stock + is_stock
    return own, stock


def _is_stock(*texts: str) -> bool:
    own, stock = _words(*texts)
    return own <= _OWN_SHARE * (own + stock)
