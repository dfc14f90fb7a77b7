"""Add a URL. A stranger stays within the crawl's scope and a rate, and learns nothing of what lies behind a login."""

from anyio import to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from engine.errors import PardosaError
from engine.frontier import lookups, seeds
from engine.frontier.database import StateError
from engine.index.cluster import ClusterError
from engine.outcomes import Outcome
from engine.reports.url_report import likeliest
from engine.schedule.scope import Scope
from engine.schedule.submission import Submission, submit
from engine.stores import Stores
from engine.web import templating
from engine.web.access import client_of, posted_form, refuse_for
from engine.web.site import site_of
from pipelines import urls

_LONGEST = 8000


async def add(request: Request, typed: str, *, trusted: bool) -> Submission:
    site = site_of(request)
    if not 0 < len(typed.strip()) <= _LONGEST:
        raise PardosaError(f"give the page's URL, in up to {_LONGEST:,} characters")
    if trusted:
        return await to_thread.run_sync(_for_the_operator, site.stores, typed)
    refuse_for(site.submissions.take(client_of(request)), "URLs were added from your address")
    refuse_for(site.all_submissions.take(None), "URLs are being added")
    refuse_for(0 if site.submitting.available_tokens else 5, "URLs are being added")
    return await to_thread.run_sync(_for_a_stranger, site.stores, typed, limiter=site.submitting)


def _for_the_operator(stores: Stores, typed: str) -> Submission:
    return submit(stores, likeliest(stores.database, seeds.load_scope(stores.database), typed), trusted=True)


def _for_a_stranger(stores: Stores, typed: str) -> Submission:
    scope = seeds.load_scope(stores.database)
    url = likeliest(stores.database, scope, typed)
    # Fetching it would spend the operator's login on an address that a stranger chose.
    if _needs_login(scope, url) or not scope.seeds_on(urls.authority(url)):
        raise _not_covered(typed)
    submission = submit(stores, url)
    if any(_needs_login(scope, hop.url) for hop in lookups.redirect_chain(stores.database, urls.key(url))):
        raise _not_covered(typed)
    if submission.private or _needs_login(scope, submission.indexed_as or url):
        raise _not_covered(typed)
    return submission


def _needs_login(scope: Scope, url: str) -> bool:
    """A login goes to the whole of its seed's host, and not only to the seed's folder."""
    return any(seed.needs_login for seed in scope.seeds_on(urls.authority(url)))


def _not_covered(typed: str) -> PardosaError:
    return PardosaError(f"{typed.strip()[:200]} cannot be added: {Outcome.OUT_OF_SCOPE}")


async def page(request: Request) -> Response:
    if request.method != "POST":
        return templating.page(
            request, "add.html", url=request.query_params.get("url", ""), submission=None, fault=None
        )
    form = await posted_form(request)
    url, trusted = form.get("url", ""), site_of(request).access.may_act(request, form.get("form_key", ""))
    try:
        submission = await add(request, url, trusted=trusted)
    except (ClusterError, StateError):
        raise
    except PardosaError as error:
        return templating.page(request, "add.html", 400, url=url, submission=None, fault=str(error))
    except HTTPException as error:
        response = templating.page(request, "add.html", error.status_code, url=url, submission=None, fault=error.detail)
        response.headers.update(error.headers or {})
        return response
    return templating.page(request, "add.html", url="", submission=submission, fault=None)


ROUTES = [Route("/add", page, methods=["GET", "POST"])]
