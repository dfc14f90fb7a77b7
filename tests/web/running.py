"""`pardosa serve` in a process of its own, and a visitor to it."""

import itertools
import json
from urllib.parse import urlencode

import lxml.html
import urllib3

from engine.config import as_environment
from tests.support.commands import start

TOKEN = "the operator's token"
_addresses = (f"2001:db8:{number:x}::1" for number in itertools.count(1))


class Server:
    def __init__(self, config, folder, *options, **settings):
        environment = as_environment(config) | {"PARDOSA_OPERATOR_TOKEN": TOKEN} | settings
        self.log = folder / f"serve-{id(self)}.log"
        with self.log.open("w") as log:
            self.process = start("pardosa", "serve", "--port", 0, *options, env=environment, cwd=folder, stderr=log)
        said = self.process.stdout.readline()
        assert said.startswith("Search at "), self.log.read_text()
        self.url = said.split()[-1].rstrip("/")

    def visitor(self, **headers):
        """Each comes through the proxy from an address of their own, and so has their own rate limits."""
        return Visitor(self.url, {"x-forwarded-for": next(_addresses)} | headers)

    def operator(self):
        return self.visitor(authorization=f"Bearer {TOKEN}")

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=60)
        assert "Traceback" not in self.log.read_text(), self.log.read_text()


class Visitor:
    def __init__(self, url, headers):
        self.url, self.headers = url, headers

    def send(self, method, path, body=None, headers=None):
        headers = self.headers | (headers or {})
        return Answer(urllib3.request(method, self.url + path, body=body, headers=headers, retries=False, timeout=90))

    def get(self, path, **parameters):
        return self.send("GET", f"{path}?{urlencode(parameters, doseq=True)}" if parameters else path)

    def post(self, path, headers=None, **fields):
        form = {"content-type": "application/x-www-form-urlencoded"}
        return self.send("POST", path, urlencode(fields), form | (headers or {}))

    def submit(self, url):
        return self.send("POST", "/api/submit", json.dumps({"url": url}), {"content-type": "application/json"})

    def click(self, url):
        return self.send("POST", f"/click?{urlencode({'url': url})}")

    def found(self, query, **options):
        return [result["url"] for result in self.get("/api/search", q=query, **options).json["results"]]

    def sign_in(self):
        """Returns the key that this session's forms carry."""
        self.headers["cookie"] = self.post("/operator/sign-in", token=TOKEN).headers["set-cookie"].partition(";")[0]
        return self.get("/operator").all("//input[@name='form_key']/@value")[0]


class Answer:
    def __init__(self, reply):
        self.status, self.headers, self.text = reply.status, reply.headers, reply.data.decode()

    @property
    def json(self):
        return json.loads(self.text)

    def all(self, xpath):
        found = lxml.html.fromstring(self.text).xpath(xpath)
        return [str(each) if isinstance(each, str) else " ".join(each.text_content().split()) for each in found]

    @property
    def words(self):
        return self.all("//main")[0]

    @property
    def results(self):
        return self.all("//li[@class='result']/h2/a/@href")
