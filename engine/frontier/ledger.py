"""Every outcome goes here. One transaction stores a batch's outlinks, validators and next visits, or none of it."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import sqlalchemy as sql

from engine import urls as url_identity
from engine.frontier import copies, links, parts
from engine.frontier.database import Database, rerun_on_conflict
from engine.frontier.discovery import Sightings, discovery_for
from engine.frontier.proposals import REPLACED, REWRITTEN
from engine.frontier.queue import NAME_ONLY, Known
from engine.frontier.runs import Run
from engine.frontier.tables import outlinks, pages, proposals, urls
from engine.frontier.visits import Copy, Signals, Twin, Validators, Visit, with_event
from engine.model import LinkKind, Record
from engine.policy import order, removal, revisit
from engine.policy.admission import Admission, Found, Role
from engine.policy.outcomes import GOOD, Outcome

_MAX_REMEMBERED = 200_000
_NEVER_FOLLOWED = (LinkKind.IMAGE, LinkKind.NOFOLLOW)
_REFUSED_AT_ITS_TURN = frozenset({Outcome.TRAP, Outcome.BANNED})
_UPDATE_URL = (
    urls.update()
    .where(urls.c.id == sql.bindparam("key"), urls.c.due_at.is_not(None))
    .values(
        {
            it: sql.func.coalesce(sql.bindparam(f"new_{it.name}"), it)
            for it in (urls.c.added_at, urls.c.intact_at, urls.c.recipe)
        }
    )
)


class Ledger:
    def __init__(self, database: Database, run: Run, retire_after: float) -> None:
        self._database = database
        self._run = run
        self._retire_after = retire_after
        self._discovery = discovery_for(database)
        self.commits = 0

    def use(self, admission: Admission) -> None:
        self._admission = admission
        # URLs about which one more link says nothing. Menus make these the bulk of all links.
        self._settled: set[int] = set()
        self._refused: set[int] = set()  # Only a link that may be followed says more of these.

    @rerun_on_conflict
    def commit(self, visits: Sequence[Visit]) -> set[int]:
        """Returns the hosts that gained URLs. Visits made under leases that have since run out are dropped."""
        with self._database.write(alone=False) as connection:
            visits = [visit for visit in visits if visit.at >= self._run.term_from]
            visits = _still_valid(connection, visits)
            counts = Counter(str(visit.result.outcome) for visit in visits if _is_counted(visit))
            counts += Counter({copies.FOLDED: sum(1 for visit in visits if visit.twin)})
            if not (alive_until := self._run.renew(connection, counts)):
                return set()
            verdicts = [self._judge(visit) for visit in visits]
            if visits:
                connection.execute(_UPDATE_URL, list(map(_url_row, visits, verdicts)))
            self._store_copies(connection, visits)
            replaced = _replaced(connection, visits)
            self._store_proposals(connection, visits, verdicts, replaced)
            sightings = self._store_links(connection, visits, replaced)
            self._discovery.store(connection, sightings, self._admission.depth_limit)
            supplied_hosts = parts.store(self._database, connection, visits, _lost_listings(visits, verdicts))
        self._run.alive_until = alive_until
        self._run.tally(counts)
        self.commits += 1
        self._remember(visits, sightings)
        return supplied_hosts.union(sightings.hosts)

    def _judge(self, visit: Visit) -> removal.Verdict:
        known, outcome = visit.known, visit.result.outcome
        if outcome is Outcome.LISTING:
            interval = revisit.listing_interval(known.interval, changed=bool(visit.found))
            return removal.Verdict(removal.Standing(interval), interval, remove=True)
        is_as_it_was = outcome is Outcome.UNREADABLE and known.digest == NAME_ONLY
        verdict = removal.judge(
            known.standing,
            outcome,
            has_copy=known.has_copy,
            now=visit.at,
            retire_after=math.inf if is_as_it_was else self._retire_after,
            age=visit.age,
        )
        if _is_a_passed_check(visit) and known.interval:
            verdict = removal.Verdict(removal.Standing(known.interval), known.interval)
        if known.proposed_removal is not None:
            verdict = verdict._replace(wait=min(verdict.wait, revisit.DAY))
        expires_at = _expiry(visit.copy.record) if visit.copy else known.expires_at
        if expires_at and visit.at < expires_at < visit.at + verdict.wait:
            verdict = verdict._replace(wait=expires_at - visit.at)
        return verdict

    def _store_copies(self, connection: sql.Connection, visits: Sequence[Visit]) -> None:
        read = [(visit.known, visit.copy) for visit in visits if visit.copy]
        self._database.upsert(connection, pages, [_page_row(known, copy) for known, copy in read])
        self._database.upsert(connection, pages, [_twin_row(visit, visit.twin) for visit in visits if visit.twin])
        if rewritten := {known.id: copy.record for known, copy in read if known.has_copy and not copy.proposed}:
            copies.release_duplicates(connection, rewritten)
            copies.save_signals(self._database, connection, {key: Signals.of(it) for key, it in rewritten.items()})
        if any(visit.copy or visit.links is not None or visit.target_id for visit in visits):
            copies.mark_stale(connection)

    def _store_proposals(
        self,
        connection: sql.Connection,
        visits: Sequence[Visit],
        verdicts: Sequence[removal.Verdict],
        replaced: set[int],
    ) -> None:
        new, confirmed, withdrawn = [], [], []
        for visit, verdict in zip(visits, verdicts, strict=True):
            known, copy = visit.known, visit.copy
            row: dict[str, Any] = {
                "id": known.id,
                "host_id": known.host_id,
                "since": visit.at,
                "seen_at": visit.at,
                "held": False,
            }
            if copy and copy.proposed:
                reason = REPLACED if known.id in replaced else REWRITTEN
                new.append(row | {"record": msgspec.msgpack.encode(copy.record), "reason": reason})
            elif verdict.remove and known.has_copy and not known.proposed_removal:
                retired = "failing for too long: " if verdict.standing.failures else ""
                new.append(row | {"record": None, "reason": f"{retired}{visit.result}"})
            elif known.proposed_removal is None:
                continue
            elif verdict.remove or (not known.proposed_removal and visit.result.outcome is Outcome.UNCHANGED):
                confirmed.append(known.id)
            elif visit.result.outcome in GOOD:
                withdrawn.append(known.id)
        self._database.upsert(connection, proposals, new)
        if confirmed:
            connection.execute(proposals.update().where(proposals.c.id.in_(confirmed)).values(seen_at=visits[0].at))
        if withdrawn:
            connection.execute(proposals.delete().where(proposals.c.id.in_(withdrawn)))

    def _store_links(self, connection: sql.Connection, visits: Sequence[Visit], replaced: set[int]) -> Sightings:
        sightings = Sightings(self._admission, (found for visit in visits for found in visit.found))
        rows, settled = [], self._settled
        for visit in visits:
            if visit.links is None:
                continue
            source, depth = visit.known.id, visit.known.depth + 1
            keys = [url_identity.key(link.url) for link in visit.links]
            if source not in replaced:
                rows.append(links.pack(source, visit.links, keys))
            pairs = zip(keys, visit.links, strict=True)
            for key, address, kind in {(key, link.url, link.kind) for key, link in pairs if key not in settled}:
                if kind in _NEVER_FOLLOWED and key in self._refused:
                    continue
                role = Role.LISTING if kind is LinkKind.FEED else Role.PAGE
                sightings.add(key, Found(address, depth, source, kind, role, doubtful=visit.barren))
        self._database.upsert(connection, outlinks, rows)
        return sightings

    def _remember(self, visits: Sequence[Visit], sightings: Sightings) -> None:
        for remembered in (self._settled, self._refused):
            if len(remembered) > _MAX_REMEMBERED:
                remembered.clear()
        for key, row in sightings.rows.items():
            if row["due_at"] is None:
                (self._settled if row["outcome"] == Outcome.OUT_OF_SCOPE else self._refused).add(key)
        if not self._admission.depth_limit:
            self._settled.update(visit.known.id for visit in visits if visit.result.outcome is not Outcome.TRAP)


def _still_valid(connection: sql.Connection, visits: Sequence[Visit]) -> Sequence[Visit]:
    """A visit that relied on a copy which has gone meanwhile is dropped. Its URL is still due, and is read afresh."""
    relying = {visit.known.id for visit in visits if visit.known.has_copy and not visit.copy}
    void = relying and relying - set(connection.scalars(sql.select(pages.c.id).where(pages.c.id.in_(relying))))
    if twins := {visit.known.id: visit.twin.original for visit in visits if visit.twin}:
        originals = pages.c.id.in_([original.id for original in twins.values()]) & copies.STANDING
        standing = set(connection.execute(sql.select(pages.c.id, pages.c.version).where(originals)).tuples())
        void |= {key for key, original in twins.items() if (original.id, original.version) not in standing}
    return [visit for visit in visits if visit.known.id not in void]


def _is_a_rewrite(visit: Visit) -> bool:
    """Whether the text that it found waits for review."""
    return visit.copy.proposed if visit.copy else visit.known.proposed_removal is False


def _replaced(connection: sql.Connection, visits: Sequence[Visit]) -> set[int]:
    """The rewritten pages that have none of their old links. Those links stay until the review lets the new page in."""
    new = {visit.known.id: visit.links for visit in visits if visit.links is not None and _is_a_rewrite(visit)}
    stored = connection.execute(sql.select(outlinks).where(outlinks.c.id.in_(new))) if new else ()
    return {
        row.id
        for row in stored
        if row.kinds and set(links.targets(row)).isdisjoint(url_identity.key(link.url) for link in new[row.id])
    }


def _lost_listings(visits: Sequence[Visit], verdicts: Sequence[removal.Verdict]) -> list[int]:
    gone = (visit for visit, verdict in zip(visits, verdicts, strict=True) if verdict.remove)
    return [it.known.id for it in gone if it.known.role == Role.LISTING and it.result.outcome is not Outcome.LISTING]


def _url_row(visit: Visit, verdict: removal.Verdict) -> dict[str, Any]:
    known, (outcome, detail) = visit.known, visit.result
    validators = visit.validators or Validators(known.etag, known.last_modified, known.body_hash)
    # A record that is built from stored parts is only as new as they are.
    was_read = (outcome in GOOD or outcome is Outcome.LISTING) and (known.via or not known.is_in_hand)
    return {
        "new_added_at": visit.at if outcome is Outcome.ADDED and not known.has_copy else None,
        "new_intact_at": visit.at if outcome in GOOD and not _is_a_rewrite(visit) else None,
        "new_recipe": known.recipe if was_read else None,
        "key": known.id,
        "outcome": str(outcome),
        "detail": detail,
        "visited_at": visit.at,
        "due_at": None if outcome in _REFUSED_AT_ITS_TURN else visit.at + verdict.wait,
        "history": with_event(known.history, visit.at, visit.result),
        "target_id": visit.target_id,
        "role": int(Role.LISTING if outcome is Outcome.LISTING else Role.PAGE if visit.copy else known.role),
        **verdict.standing._asdict(),
        **validators._asdict(),
    }


def _page_row(known: Known, copy: Copy) -> dict[str, Any]:
    return {
        "id": known.id,
        "host_id": known.host_id,
        "version": copy.record.version,
        "canonical_id": copy.canonical_id,
        "private": copy.record.private,
        "learnt_from": copy.learnt_from,
        "merged_into": known.merged_into if copy.proposed else None,
        "expires_at": _expiry(copy.record),
        **copy.prints._asdict(),
    }


def _expiry(record: Record) -> float | None:
    return record.unavailable_after.timestamp() if record.unavailable_after else None


def _twin_row(visit: Visit, twin: Twin) -> dict[str, Any]:
    return {
        "id": visit.known.id,
        "host_id": visit.known.host_id,
        "version": visit.version,
        "canonical_id": twin.canonical_id,
        "private": twin.original.private,
        "merged_into": twin.original.id,
        **twin.original.prints._asdict(),
    }


def _is_counted(visit: Visit) -> bool:
    """A proposed rewrite counts when it is applied, and a guess at a sitemap only if it was right."""
    if visit.known.role == Role.GUESS:
        return visit.result.outcome is Outcome.LISTING
    return not (visit.copy and visit.copy.proposed) and not _is_a_passed_check(visit)


def _is_a_passed_check(visit: Visit) -> bool:
    """The page was visited before its time, for a review, and that it is unchanged says nothing of its own pace."""
    return visit.known.due_at == order.SAMPLE and visit.result.outcome is Outcome.UNCHANGED
