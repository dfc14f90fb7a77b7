"""A site that changes from day to day as its seed dictates, and knows what a search engine should have of it."""

import random
import time
from email.utils import formatdate

from tests.support.sites import Reply, Site, page, prose, redirect

NOINDEX = "<meta name=robots content=noindex>"
PARKED = "<title>Acme Hosting</title><p>This domain may be for sale. Ask us today about {path} and about others.</p>"
ACCIDENTS = {
    "noindex": lambda path, reply: Reply(NOINDEX + reply.body, reply.status, reply.headers),
    "not found": lambda path, reply: Reply("no such page", 404),
    "parked": lambda path, reply: Reply(PARKED.format(path=path)),
    "sent home": lambda path, reply: reply if path == "/" else redirect("/"),
    "down": lambda path, reply: Reply(status=503),
}


class LivingSite(Site):
    def __init__(self, size, seed):
        super().__init__({})
        self.otherwise = self._answer
        self._seed, self.chance = seed, random.Random(seed)
        self.accident = None
        self.texts = {}  # For each live path, each text that it has had.
        self.departed = {}  # The replies of paths that were live.
        self._ages, self._names = {}, iter(range(10**6))
        for _ in range(size - 1):
            self.add()

    def add(self, text=None):
        path = f"/p{next(self._names)}"
        self.texts[path] = [text or prose(f"{self._seed}{path}")]
        # Ages of up to 70 days give first intervals of 1 to 7 days.
        self._ages[path] = formatdate(time.time() - self.chance.uniform(1, 70) * 86400, usegmt=True)
        return path

    def live_a_day(self):
        path, event = self.chance.choice(sorted(self.texts)), self.chance.random()
        if event < 0.3:
            self.add()
        elif event < 0.6:
            self.texts[path].append(prose(f"{self._seed}{path} edit {len(self.texts[path])}"))
        elif event < 0.7:
            self.departed[path] = redirect(self.add(self.texts.pop(path)[-1]))
        elif event < 0.8 and len(self.texts) > 5:
            del self.texts[path]
            self.departed[path] = Reply(status=self.chance.choice([404, 410]))

    def _answer(self, request):
        path = request.path
        if path == "/":
            reply = Reply(page("home", *self.texts, text=prose(self._seed)))
        elif path in self.texts:
            text = self.texts[path][-1]
            reply = Reply(page(text[:14], text=text), headers={"Last-Modified": self._ages[path]})
        else:
            reply = self.departed.get(path, Reply("no such page", 404))
        return ACCIDENTS[self.accident](path, reply) if self.accident and path != "/robots.txt" else reply
