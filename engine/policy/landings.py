"""A seed's scope follows the seed's own redirects. It only ever grows that way, so an outage cannot narrow it."""

from msgspec.structs import replace

from engine import urls
from engine.policy.admission import MAX_REDIRECTS
from engine.policy.outcomes import Outcome
from engine.policy.scope import Seed


def after_redirect(seed: Seed, source: str, target: str, outcome: Outcome, *, had_page: bool) -> Seed | None:
    """The widened seed, or None if it stays as it is."""
    starts = [urls.identity(start) for start in seed.starts]
    if urls.identity(target) in starts or len(seed.landings) >= MAX_REDIRECTS:
        return None
    # A site that worked and now sends us elsewhere for the time being is behind a login or a notice.
    went_elsewhere = starts[-1] != source and urls.authority(target) not in map(urls.authority, starts)
    if outcome is Outcome.REDIRECTED and (had_page or went_elsewhere):
        return None
    return replace(seed, landings=(*seed.landings, urls.identity(target)))
