"""What a host's failures lead to: a slower pace, another try, another spelling of the URL, or giving up for now."""

from scrapy.http import Response

from engine import urls
from engine.crawl.context import Crawl
from engine.crawl.gate import Gate
from engine.crawl.headers import header, location
from engine.crawl.jobs import Job, Jobs
from engine.policy import outcomes, politeness
from engine.policy.outcomes import REDIRECTS, TRANSIENT, Outcome, Result

_MAX_SPELLINGS = 2


class Retries:
    def __init__(self, crawl: Crawl, gate: Gate, jobs: Jobs) -> None:
        self._crawl = crawl
        self._gate = gate
        self._jobs = jobs
        self._strikes = 0
        self.given_up: Result | None = None  # The outcome of each URL that is left.

    def forgive(self) -> None:
        self._strikes, self.given_up = 0, None

    def reconsider(self, job: Job, answer: Response | Result) -> bool:
        """Sets the host's pace by the answer, and says whether the URL will be tried again."""
        result = answer if isinstance(answer, Result) else outcomes.of_status(answer.status)
        if result is None or result.outcome not in TRANSIENT:
            self._strikes = 0
            other = _other_spelling(job, answer, result) if result and job.attempt < _MAX_SPELLINGS else None
            if other:
                self._jobs.retry(job._replace(address=other), 0)
            return bool(other)
        self._strikes += job.attempt == 0
        self._gate.pause(politeness.backoff(self._gate.delay, 1 if job.attempt else self._strikes))
        if isinstance(answer, Response):
            self._gate.pause(politeness.retry_after(header(answer, b"Retry-After") or "", self._crawl.database.now()))
        if politeness.gives_up(result.outcome, self._strikes):
            self.given_up = result._replace(detail=f"not asked: the host keeps failing with {result.detail}")
        # A second wait for a page that never ends would only hold up the rest of its host.
        hopeless = self.given_up or self._gate.remaining() > politeness.PATIENCE or result.outcome is Outcome.TIMEOUT
        if job.attempt < self._crawl.config.retry_times and not hopeless:
            self._jobs.retry(job, politeness.backoff(self._gate.delay, job.attempt + 2))
            return True
        return False


def _other_spelling(job: Job, answer: Response | Result, result: Result) -> str | None:
    """The same URL with a session parameter that the server wants, or without one that it has forgotten."""
    if not isinstance(answer, Response) or job.is_away:
        return None
    target = location(answer) if result.outcome in REDIRECTS else None
    if target and urls.key(target) == job.known.id:
        return target if target != job.address else None
    is_stale = answer.status >= 400 or result.outcome is Outcome.REDIRECTED
    # A harvest or a form asks for quite another address at each visit, and reads the refusal itself.
    is_respelt = job.address != job.known.url and urls.key(job.address) == job.known.id
    return job.known.url if is_stale and not job.attempt and is_respelt else None
