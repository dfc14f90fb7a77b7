"""Signing in and out, and the guard that stands before each of the operator's pages."""

from collections.abc import Callable, Mapping

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from engine.web import templating
from engine.web.access import CHALLENGE, COOKIE, SESSION_SECONDS, posted_form
from engine.web.site import site_of


def guarded(path: str, view: Callable[[Request], Response]) -> Route:
    def answer(request: Request) -> Response:
        if site_of(request).access.is_operator(request):
            return view(request)
        return _ask_for_token(request, then=f"{path}?{request.url.query}".rstrip("?"))

    return Route(path, answer)


def guarded_form(path: str, act: Callable[[Request, Mapping[str, str]], Response]) -> Route:
    async def answer(request: Request) -> Response:
        access = site_of(request).access
        if not access.is_operator(request):
            return _ask_for_token(request)
        form = await posted_form(request)
        if not access.may_act(request, form.get("form_key", "")):
            raise HTTPException(403, "this form is out of date, or came from another site. Load the page again")
        return await run_in_threadpool(act, request, form)

    return Route(path, answer, methods=["POST"])


async def sign_in(request: Request) -> Response:
    if request.method != "POST":
        return _ask_for_token(request)
    site, form = site_of(request), await posted_form(request)
    then = form["then"] if form.get("then", "").startswith("/operator") else "/operator"
    if not (cookie := site.access.sign_in(request, form.get("token", ""))):
        return _ask_for_token(request, then, wrong=True)
    response = RedirectResponse(site.root + then, 303)
    secure = request.url.scheme == "https" or (site.public_url or "").startswith(f"https://{request.url.netloc}")
    response.set_cookie(
        COOKIE, cookie, SESSION_SECONDS, path=f"{site.root}/", secure=secure, httponly=True, samesite="strict"
    )
    return response


def sign_out(request: Request, _: Mapping[str, str]) -> Response:
    site = site_of(request)
    site.access.sign_out(request)
    response = RedirectResponse(f"{site.root}/", 303)
    response.delete_cookie(COOKIE, path=f"{site.root}/")
    return response


def _ask_for_token(request: Request, then: str = "/operator", *, wrong: bool = False) -> Response:
    response = templating.page(request, "operator/sign_in.html", 401, then=then, wrong=wrong)
    response.headers.update(CHALLENGE)
    return response


ROUTES = [Route("/operator/sign-in", sign_in, methods=["GET", "POST"]), guarded_form("/operator/sign-out", sign_out)]
