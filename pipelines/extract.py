"""Stage 1: a fetched response becomes a visit, with the page's Lycos record if it is new or has changed."""

import logging

from engine.crawl import twins
from engine.crawl.interpret import Fetched, interpret
from engine.errors import UnreadableError
from engine.frontier.visits import Visit
from engine.policy.admission import Role
from engine.policy.outcomes import Outcome, Result

logger = logging.getLogger(__name__)


class ExtractStage:
    async def process_item(self, item: Fetched) -> Visit:
        try:
            return twins.recognise(item) or await interpret(item)
        except UnreadableError as error:
            reason = str(error)
        except Exception as error:  # One bad page costs one page.
            logger.info("Reading %r failed", item.known.url, exc_info=True)
            reason = f"{type(error).__name__} while reading it"
        return item.visit(Result(Outcome.NO_SITEMAP if item.known.role == Role.GUESS else Outcome.UNREADABLE, reason))
