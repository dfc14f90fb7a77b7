"""Pages that answer 200 but stand in for the real one. They are short, and their title or heading says so."""

import re
from typing import Literal

from pipelines.extractors import documents
from pipelines.extractors.content import Content

Wall = Literal["missing", "login", "blocked"]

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


_SAYS_MISSING, _SAYS_BLOCKED, _SAYS_LOGIN = map(_phrases, (_MISSING, _BLOCKED, _LOGIN))
_DEMAND = re.compile(r"required|expired|timed out|please|you must|you need|to continue|to your|erforderlich|bitte")
_FORM_WORDS = frozenset(
    re.findall(
        r"\w+",
        """user username name email e mail address or password log sign in login submit remember me forgot your
        benutzername passwort anmelden
        identifiant mot de passe connexion usuario contraseña entrar логин пароль войти""",
    )
)
_CLAUSE_END = re.compile(r"\s[-|–—·:»]+\s|[|:.!?…。！]")
_NOT_WORD = re.compile(r"\W+")
_EXPLAINS = re.compile(
    r"\b(?:status code|response code|means|indicates|is (?:returned|raised|thrown|sent)|how to|rfc \d+|for example)\b"
)


def looks_like(content: Content) -> Wall | None:
    lines = content.lines
    if content.listed is not None or len(lines) > 60 or (size := sum(map(len, lines))) > _MOST_TEXT:
        return None
    if content.content_type in documents.TYPES or _EXPLAINS.search(" ".join(lines).lower()):
        return None
    terse = lines[:4] if size < _TERSE else ()
    said = _clauses(content.title, *content.headings[:2], *terse)
    if any(map(_SAYS_MISSING.fullmatch, said)):
        return "missing"
    if any(map(_SAYS_BLOCKED.fullmatch, said)):
        return "blocked"
    # A login box beside other text has a heading too, but not the page's first.
    asked = list(filter(_SAYS_LOGIN.fullmatch, _clauses(content.title, *content.headings[:1], *terse[:2])))
    if content.has_password_field:
        return "login" if asked or (size < _TERSE and _is_only_a_form(lines)) else None
    return "login" if size < _TERSE and any(map(_DEMAND.search, asked)) else None


def _clauses(*claims: str) -> set[str]:
    return {_NOT_WORD.sub(" ", part).strip() for claim in claims for part in _CLAUSE_END.split(claim.lower())}


def _is_only_a_form(lines: tuple[str, ...]) -> bool:
    words = _NOT_WORD.sub(" ", " ".join(lines).lower()).split()
    others = [word for word in words if word not in _FORM_WORDS]
    return len(others) <= 2 and 2 * len(others) <= len(words)
