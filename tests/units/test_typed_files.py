import re
from pathlib import Path

import pytest

from engine import config as configuration
from engine.errors import PardosaError
from engine.schedule import seed_input

SEEDS = ["https://example.org/café/", "http://example.com/a,b?c=1"]
RESOLVED = ["https://example.org/caf%C3%A9/", "http://example.com/a,b?c=1"]
DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "layout",
    ["{}\n{}", "# ours\r\n\r\n  {}  # old\r\n{}\r\n", "{}\r{}\r", 'URL\r\n"{}"\r\n"{}"\r\n', "<{}>\n{},\n"],
)
def test_a_seeds_file_reads_the_same_however_it_was_saved(encoding, layout):
    Path("seeds.txt").write_bytes(layout.format(*SEEDS).encode(encoding))
    assert seed_input.read_arguments(["seeds.txt"]) == RESOLVED


def test_a_comma_parts_seeds_only_where_another_starts():
    assert seed_input.read_arguments([",".join(reversed(SEEDS))]) == RESOLVED[::-1]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b"http://example.org/\nour library\n", "line 2: 'our library'"),
        (b"\nhttp://example.org/caf\xe9", "line 2: not UTF"),
    ],
)
def test_a_bad_line_in_a_seeds_file_is_named(text, complaint):
    Path("seeds.txt").write_bytes(text)
    with pytest.raises(PardosaError, match=complaint):
        seed_input.read_arguments(["seeds.txt"])


def test_the_option_beats_the_environment_which_beats_the_file(monkeypatch):
    Path("pardosa.toml").write_text("DOWNLOAD_DELAY = 3\nRETRY_TIMES = 3\ndepth_limit = 3")
    monkeypatch.setenv("DOWNLOAD_DELAY", "2")
    monkeypatch.setenv("RETRY_TIMES", "2")
    config = configuration.load({"DOWNLOAD_DELAY": "1"})
    assert (config.download_delay, config.retry_times, config.depth_limit) == (1, 2, 3)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("DOWNLOAD_DELY = 1", "nearest known one is DOWNLOAD_DELAY"),
        ('[[site]]\nseeds = "example.org"\nDOWNLOAD_DELAY = 1', "Move it above the first"),
        ('USER_AGENT = "ours\\nCookie: a"', "one line of ASCII"),
        ("DOWNLOAD_DELAY = -1", "DOWNLOAD_DELAY: Expected float >= 0"),
        ('ELASTICSEARCH_PASSWORD = { env = "NOT_SET_ANYWHERE" }', "NOT_SET_ANYWHERE, which is not set"),
        ("\nUSER_AGENT = “ours”", "line 2"),
    ],
)
def test_a_mistake_in_the_settings_file_is_named(text, complaint):
    Path("pardosa.toml").write_text(text, "utf-8")
    with pytest.raises(PardosaError, match=complaint):
        configuration.load()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[[site]]\nseeds = "a.org"\nexclud = "/a"', "site 1: unknown key exclud. The nearest known one is exclude"),
        ('[site]\nseeds = "example.org"', "with two brackets"),
        ('[[site]]\nseeds = "example.org"\nscope = "site"', "scope is one of folder, host, domain, web"),
    ],
)
def test_a_mistake_in_a_site_table_is_kept_for_the_crawl_to_report(text, complaint):
    Path("pardosa.toml").write_text(text, "utf-8")
    config = configuration.load()
    assert not config.sites and complaint in config.site_faults[0]


def test_an_unset_variable_is_an_error_only_where_its_secret_is_used():
    Path("pardosa.toml").write_text('PARDOSA_OPERATOR_TOKEN = { env = "NOT_SET_ANYWHERE" }')
    config = configuration.load()
    assert "PARDOSA_OPERATOR_TOKEN" not in configuration.as_environment(config)
    with pytest.raises(PardosaError, match="NOT_SET_ANYWHERE, which is not set"):
        assert config.pardosa_operator_token.text


def test_a_secret_comes_from_its_variable_and_is_never_printed(monkeypatch):
    monkeypatch.setenv("VAULT", "hunter2")
    Path("pardosa.toml").write_text('ELASTICSEARCH_PASSWORD = { env = "VAULT" }')
    config = configuration.load()
    assert config.elasticsearch_password.text == "hunter2"
    assert "hunter2" not in repr(config)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_manuals_example_loads_when_saved_on_windows(encoding):
    example = re.search(r"```toml\n(.*?)```", (DOCS / "crawling.md").read_text("utf-8"), re.DOTALL)[1]
    Path("pardosa.toml").write_text(example, encoding, newline="\r\n")
    assert [(site.scope, site.content) for site in configuration.load().sites] == [("host", None), ("folder", "main")]


def test_the_manual_names_every_setting():
    manual = "".join(path.read_text("utf-8") for path in DOCS.glob("*.md"))
    named = set(re.findall(r"[A-Z_]{4,}", manual))
    named |= {f"ELASTICSEARCH{name}" for name in named}
    assert configuration.SETTINGS - named == set()
