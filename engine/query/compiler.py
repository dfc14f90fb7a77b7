"""A tree to the query that decides which pages match. It adds nothing to their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from engine.query import analysis, filters
from engine.query.dsl import Json, all_of, any_of, multi_match, none_of
from engine.query.fields import PAGE_FIELDS, STEMMED_SECTIONS
from engine.query.forgiving import is_little
from engine.query.proximity import Analyse, Vocabulary, positional, stems_in_section
from engine.query.tree import And, AtLeast, Filter, Group, Near, Node, Not, Or, Required, Term, is_plain, wanted_terms


@dataclass(frozen=True)
class Compiler:
    languages: Sequence[str] = ()  # The keys under `stems` that the index has pages for.
    match_any: bool = False
    match_case: bool = False
    vocabulary: Vocabulary = field(default_factory=dict)
    analyse: Analyse | None = None
    menus: bool = False  # Whether plain words match in menus too. Other terms always do.
    negated: bool = False

    def compile(self, node: Node) -> Json:
        match node:
            case Filter():
                return filters.clause(node, copies=not self.negated)
            case Term() | Near():
                found = self._near(node) if isinstance(node, Near) else self._term(node)
                return all_of([found, _capitals(node)]) if self.match_case else found
            case Not((child,)):
                return none_of(replace(self, negated=not self.negated).compile(child))
            case AtLeast(children, count):
                enough = {"should": [self.compile(child) for child in children], "minimum_should_match": count}
                return {"bool": enough} if count else {"match_all": {}}
            case Or(children):
                return any_of([self.compile(child) for child in children])
            case Group(children) if self.match_any:
                return self._any(children)
        return all_of([self.compile(child) for child in dict.fromkeys(node.children)])

    def _any(self, parts: Sequence[Node]) -> Json:
        """Filters and exclusions always hold. Beside a +part, the others only add to the score."""
        optional = [part for part in parts if not isinstance(part, Required) and any(wanted_terms(part))]
        clauses = [self.compile(part) for part in parts if part not in optional]
        if optional and not any(isinstance(part, Required) and any(wanted_terms(part)) for part in parts):
            choices = [piece for part in optional for piece in loosened(part)]
            choices = [part for part in choices if not is_little(part)] or choices
            distinct = {(part.text if isinstance(part, Term) and is_plain(part) else part): part for part in choices}
            clauses.append(any_of([self.compile(part) for part in distinct.values()]))
        return all_of(clauses)

    def _near(self, near: Near) -> Json:
        return positional(near, self.languages, self.vocabulary, self.analyse)

    def _term(self, term: Term) -> Json:
        exact = [term.field] if term.field else PAGE_FIELDS
        if term.loose and not self.menus:
            exact = [*(name for name in PAGE_FIELDS if name != "boilerplate"), "asides"]
        if term.kind == "prefix":
            if len(analysis.exact_split(term.text)) > 1:
                return positional(term, (), self.vocabulary)
            return multi_match("bool_prefix", term.text, exact)
        if term.kind == "address":
            written = multi_match("phrase", term.text.split("://")[-1].partition("#")[0], exact)
            if term.field not in (None, "url_words"):
                return written
            return any_of([filters.at_address(filters.spellings(term.text)), written])
        if term.kind == "phrase":
            return multi_match("phrase", term.text, exact)
        if "_" in term.text:
            # An identifier has no endings, but it may be the start of a longer one.
            spellings = dict.fromkeys([term.text, " ".join(analysis.exact_split(term.text)).removesuffix("_") + "_"])
            return any_of([multi_match("phrase", text, exact) for text in spellings])
        if term.loose:
            fields = plain_fields(self.languages, menus=self.menus)
            # These have no positions, and so take no phrase.
            fields += ["years", "compounds"] if len(analysis.exact_split(term.text)) == 1 else []
            return any_of([multi_match("phrase", text, fields) for text in analysis.with_particles(term.text)])
        return any_of([self._stemmed(text, term.field) for text in analysis.with_particles(term.text)])

    def _stemmed(self, text: str, section: str | None) -> Json:
        own = [f"stems.{language}" for language in self.languages]
        if section is None:
            return multi_match("phrase", text, stem_fields(self.languages))
        fenced = [
            {"intervals": {name: stems_in_section(text, name, section)}} for name in own if section in STEMMED_SECTIONS
        ]
        return any_of([multi_match("phrase", text, [f"{section}.stem"]), *fenced])


def stem_fields(languages: Sequence[str]) -> list[str]:
    return [*(f"{name}.stem" for name in PAGE_FIELDS), *(f"stems.{language}" for language in languages)]


def plain_fields(languages: Sequence[str], *, menus: bool) -> list[str]:
    return [*(name for name in stem_fields(languages) if menus or name != "boilerplate.stem"), "asides", "joined"]


def loosened(part: Node) -> list[Node]:
    """Where any word may match, a run of text without spaces stands for each of its pairs of characters."""
    if not isinstance(part, Term) or part.kind != "word":
        return [part]
    return [replace(part, text=piece) for piece in analysis.pieces(part.text)]


def _capitals(node: Node) -> Json:
    """AltaVista's rule: the page must have each word with a capital just as it was typed."""
    match node:
        case Term(text, kind) if kind != "address" and text != text.lower():
            method = "bool_prefix" if kind == "prefix" else "best_fields"
            return multi_match(method, text, ["capitals"], operator="and", zero_terms_query="all")
        case Near(children) | And(children):
            return all_of([_capitals(child) for child in children])
        case Or(children):
            return any_of([_capitals(child) for child in children])
    return {"match_all": {}}
