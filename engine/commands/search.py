"""Search the crawled pages."""

import argparse
import json
import sys

from engine.commands._results import add_output_arguments, operator_service, show
from engine.commands._terminal import plain
from engine.config import Config
from engine.query.tree import QueryError
from engine.search.messages import SearchRequest

_VERBOSE_FIELDS = ("headings", "weighty_words", "first_lines")
_CONTEXT = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Quote the whole query for the shell. If it starts with a minus, put -- before it."
    parser.add_argument("query", nargs="+", metavar="QUERY", help='words, "phrases", AND, OR, NOT, NEAR, title: ...')
    add_output_arguments(parser)
    option = parser.add_argument
    option("--page", type=int, default=1, help="which page of results")
    option("--any", action="store_true", help="rank pages that have any of the words")
    option("--sort", choices=["relevance", "date"], default="relevance")
    option("--match-case", action="store_true", default=None, help="a capitalised word matches only that case")
    option("--linked", action="store_const", const="include", default="exclude", help="add URLs that were not visited")
    option("--only-linked", action="store_const", const="only", dest="linked", help="search only those URLs")
    option("--verbose", action="store_true", help="add each page's outline, weighty words and first lines")
    option("--fields", default="", metavar="A,B", help="add these fields of the record")
    option("--related", action="store_true", help="offer words that narrow the search")
    option("--best-bets", action="store_true", help="add the pages that the top results link to")
    option("--facets", action="store_true", help="count the results by site, type, language and date")
    option("--explain", action="store_true", help="print the named parts of each score")
    option("--dsl", action="store_true", help="print the request body for curl or Kibana, and stop")


def run(arguments: argparse.Namespace, config: Config) -> int:
    request = SearchRequest(
        " ".join(arguments.query),
        n=arguments.n,
        page=arguments.page,
        match="any" if arguments.any else "all",
        sort=arguments.sort,
        fields=(*arguments.fields.replace(",", " ").split(), *(_VERBOSE_FIELDS if arguments.verbose else ())),
        linked=arguments.linked,
        match_case=arguments.match_case,
        snippets=not arguments.terse,
        facets=arguments.facets,
        related=arguments.related,
        best_bets=arguments.best_bets,
        explain=arguments.explain,
    )
    service = operator_service(config)
    try:
        if arguments.dsl:
            print(json.dumps(service.request_body(request), indent=2))
        else:
            show(service.search(request), arguments, first=(request.page - 1) * request.n + 1)
    except QueryError as error:
        start = max(0, error.position - _CONTEXT)
        print(plain(request.query[start : error.position + _CONTEXT]), file=sys.stderr)
        print(" " * (error.position - start) + "^", file=sys.stderr)
        raise
    return 0
