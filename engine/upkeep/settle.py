"""The pass that looks at all pages together. It runs after any change, once, however many crawlers there are."""

from collections import Counter

from engine.frontier.copies import FOLDED, LINK_PASS
from engine.frontier.tables import facts
from engine.index import reading
from engine.index.documents import linked_alias
from engine.upkeep import folding, link_pass, refining
from engine.upkeep.graph import Graph
from engine.upkeep.stores import UPKEEP, Stores

RERANKED = "rewritten by the link pass"


def is_needed(stores: Stores) -> bool:
    return stores.database.fact(LINK_PASS) != "current"


def settle(stores: Stores) -> Counter[str]:
    database, cluster = stores.database, stores.cluster
    with database.exclusive(UPKEEP):
        if not is_needed(stores):
            return Counter()
        with database.write() as connection:
            database.set_fact(connection, LINK_PASS, "running")
        refining.refine_early_pages(stores)
        graph = Graph(database)
        counts = Counter({FOLDED: folding.fold(stores, graph)})
        # One deletion in a segment makes its norms sparse, and the node then takes twice as long to write it.
        reading.refresh(cluster, cluster.index)
        counts[RERANKED] = link_pass.run(stores, graph)
        reading.refresh(cluster, f"{cluster.index},{linked_alias(cluster.index)}")
        running = (facts.c.name == LINK_PASS) & (facts.c.value == "running")
        database.execute(facts.update().where(running).values(value="current"))
    return +counts
