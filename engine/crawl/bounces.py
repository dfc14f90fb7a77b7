"""Cookie checks: a URL redirects to itself, or by way of other URLs on its host and back, to set a cookie.

Each hop is a request in the host's turn. If the hops do not come back, the first answer stands as an ordinary redirect.
A page that turns us away is also tried with the cookies that the seed's page set.
"""

from scrapy.http import Response

from engine import urls
from engine.crawl.context import Crawl
from engine.crawl.cookies import Cookies, names_set_by
from engine.crawl.headers import redirect_target
from engine.crawl.jobs import Job, Jobs
from engine.crawl.logins import Headers
from engine.frontier import queue, redirects
from engine.policy import landings
from engine.policy.outcomes import Outcome, Result
from engine.policy.scope import Seed

_MAX_HOPS = 5
_MAX_MISSES = 10  # In a row. A host with so many redirects that lead elsewhere is not checking cookies.
_MAX_TRIES = 3  # In a row, with cookies that did not help.
_PERMANENT = (301, 308)
_SERVED = (200, 304)
_TURNED_AWAY = (302, 303, 307, 401, 403)


class Bounces:
    def __init__(self, crawl: Crawl, cookies: Cookies, jobs: Jobs) -> None:
        self._crawl = crawl
        self._cookies = cookies
        self._jobs = jobs
        self._misses = 0
        self._front: Response | None = None  # The headers of a seed's page, if they set cookies.
        self._has_asked_front = False
        self._tries = 0

    def next_hop(self, job: Job, answer: Response) -> Job | None:
        if answer.status in _SERVED and not job.via and job.known.url not in self._crawl.scope.starts:
            return None
        if isinstance(login := self._crawl.logins.for_page(job.address), Result):
            return None
        if answer.status not in _SERVED:
            return self._redirected(job, answer, login) or self._with_front_cookies(job, answer, login)
        served = Response(answer.url, headers=answer.headers)
        if job.is_away:  # The hops have not come back, but a page that we had may only lack their cookies.
            return self._try_with(job, (*job.via, served)) if job.known.has_copy else None
        if job.via:
            self._cookies.keep((*job.via, served), login)
            self._misses = self._tries = 0
        elif names_set_by([served]):
            self._front = served
        return None

    def _with_front_cookies(self, job: Job, answer: Response, login: Headers) -> Job | None:
        if job.via or answer.status not in _TURNED_AWAY or job.known.url in self._crawl.scope.starts:
            return None
        if self._front and self._crawl.logins.for_page(self._front.url) == login:
            return self._try_with(job, (answer, self._front))
        if job.known.has_copy and not self._has_asked_front:
            seed, self._has_asked_front = self._crawl.scope.decide(job.known.url), True
            if isinstance(seed, Seed) and self._may_ask(seed.starts[-1], job.address):
                return job._replace(address=seed.starts[-1], via=(answer,))
        return None

    def _try_with(self, job: Job, via: tuple[Response, ...]) -> Job | None:
        if self._tries >= _MAX_TRIES or not names_set_by(via):
            return None
        self._tries += 1
        return job._replace(address=via[0].url, via=via)

    def _redirected(self, job: Job, answer: Response, login: Headers) -> Job | None:
        via, target = (*job.via, answer), redirect_target(answer)
        if not target or len(via) > _MAX_HOPS or not self._may_ask(target, job.address):
            return None
        if urls.key(target) == urls.key(via[0].url):
            earlier = () if job.is_away else job.via
            if not names_set_by(via) - names_set_by(earlier):
                return None
            self._cookies.keep(via, login)  # Already, since a slow host's lease may end before the next request.
        elif not job.is_away:
            if job.via or not self._is_a_check(job, answer, target, login):
                return None
            self._misses += 1
        return job._replace(address=target, via=via)

    def _may_ask(self, target: str, source: str) -> bool:
        crawl = self._crawl
        if urls.origin(target) != urls.origin(source) or crawl.logins.for_page(target) != crawl.logins.for_page(source):
            return False
        refusal = crawl.scope.decide(urls.identity(target))
        return not (isinstance(refusal, Result) and (refusal.outcome is Outcome.BANNED or "exclude" in refusal.detail))

    def _is_a_check(self, job: Job, answer: Response, target: str, login: Headers) -> bool:
        """An ordinary redirect is left to the frontier, so that its target is asked for once."""
        sets_cookie, database = bool(names_set_by([answer])), self._crawl.database
        if answer.status in _PERMANENT and not sets_cookie and "cookie" not in target.lower():
            return False
        known_hops = redirects.chain(database, urls.key(target))
        if sets_cookie and job.known.hops and any(hop.target_id == job.known.id for hop in known_hops):
            # This URL is itself the check, to which its target has sent us with no sign of what it was.
            self._cookies.keep([answer], login)
            queue.bring_forward_ids(database, [urls.key(target)])
            self._jobs.look_again()
            return False
        if self._misses >= _MAX_MISSES:
            return False
        if "cookie" in target.lower() or landings.names_a_way_back(target):
            return True
        is_a_hop = bool(known_hops) and known_hops[0].outcome == Outcome.REDIRECTED
        return answer.status not in _PERMANENT and (sets_cookie or is_a_hop or job.known.has_copy)
