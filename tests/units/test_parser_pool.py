import asyncio
import signal

import psutil

from engine.visits import parser_pool
from pipelines.extractors import formats

HEAD = (
    '<meta name="robots" content="noarchive"><meta property="article:modified_time" content="2020-03-02T10:00+01:00">'
)


def source(number):
    body = f'<title>Wölfe {number}</title>{HEAD}<p>狼 &#xD800; <a href="{number}" rel="nofollow">more</a>'
    return formats.identify(f"http://example.org/{number}/", body.encode(), "text/html")


def test_the_worker_reads_pages_as_the_crawl_would_and_its_death_loses_none(monkeypatch):
    monkeypatch.setattr(parser_pool, "_BUSY_SECONDS", -1)
    sources = [source(number) for number in range(80)]
    others = set(psutil.Process().children())

    async def read_twice():
        reader = parser_pool.ParserPool()
        await reader.read(sources[0])
        await asyncio.sleep(0.1)
        (worker,) = set(psutil.Process().children()) - others
        first = await asyncio.gather(*map(reader.read, sources))
        worker.send_signal(signal.SIGSTOP)
        pending = asyncio.gather(*map(reader.read, sources))
        await asyncio.sleep(0.1)
        assert not pending.done()
        worker.kill()
        return first, await pending

    first, second = asyncio.run(read_twice())
    assert first == second == [formats.read(each) for each in sources]
