"""A library whose pages the real model embeds."""

import secrets

from msgspec.structs import replace

from engine.index import bulk, reading
from engine.index.bulk import BulkWriter
from engine.semantic.embedding import Embedding
from tests.search.library import Library, page

TEXTS = {
    "cars": ("Cheap cars", "Low prices on used cars. Buy a budget hatchback and save money."),
    "bread": ("Sourdough", "Knead the dough, let it rise overnight, then bake the loaf in a hot oven."),
    "cakes": ("Pastry", "Whisk eggs, flour and sugar for a sponge; cook twenty minutes."),
    "stars": ("Telescopes", "Point the mirror at Saturn to see its rings on a clear night."),
    "dogs": ("Puppy training", "Teach your dog to sit, stay and walk on a lead."),
}
CARS = TEXTS["cars"][1]


def topics():
    return [page(name, body, title=title) for name, (title, body) in TEXTS.items()]


class Shelf(Library):
    def __init__(self, server_url, encoder, home):
        self.encoder, self.home = encoder, home
        super().__init__(server_url, f"test-{secrets.token_hex(5)}")

    def serve(self, show_private=False, **settings):
        return super().serve(show_private, **{"pardosa_semantic": True, "pardosa_home": str(self.home)} | settings)

    def embedding(self, **settings):
        return Embedding(BulkWriter(self.cluster), replace(self.config, **settings), self.encoder, threads=2)

    def embed(self, **settings):
        """Returns how many pages went through the model."""
        embedding = self.embedding(**settings)
        embedding.run()
        self.service = self.serve()
        return embedding.embedded

    def remove(self, url):
        BulkWriter(self.cluster).write([bulk.delete(self.cluster.index, url)])
        reading.refresh(self.cluster, self.cluster.index)

    def vectors(self):
        hits = self.cluster.request("POST", f"/{self.cluster.index}-vectors/_search", {"size": 1000})["hits"]["hits"]
        return {hit["_id"]: hit["_source"] for hit in hits}
