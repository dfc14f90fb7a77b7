import json
import shutil
from base64 import b64decode
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.config import Config
from engine.search.messages import SearchRequest
from engine.semantic import loading
from engine.semantic.embedding import passages
from engine.semantic.loading import ModelError, load_encoder
from pipelines import urls
from tests.search.library import SITE, names, page
from tests.semantic.shelf import CARS, topics

QUERY = "inexpensive automobile"
MODEL = Config().pardosa_semantic_model


@pytest.fixture
def folder(encoder, tmp_path):
    """A copy of the model, as a user might keep one."""
    files = loading.find(MODEL, print)
    (tmp_path / "model").mkdir()
    shutil.copy(files.weights, tmp_path / "model/model.onnx")
    shutil.copy(files.tokenizer, tmp_path / "model")
    return tmp_path / "model"


def mirror_of(shelf):
    from engine.semantic.mirror import Mirror

    mirror = Mirror(shelf.cluster, shelf.encoder, shelf.home)
    mirror.update()
    return mirror


def test_a_vector_is_stored_as_a_byte_to_a_dimension_with_the_models_name(new_shelf):
    shelf = new_shelf(topics()[0], page("empty"))
    stored = shelf.vectors()[urls.document_id(f"{SITE}cars")]
    assert (stored["model"], len(b64decode(stored["vectors"]))) == (MODEL, 384)
    assert shelf.ranked(QUERY) == ["cars"]


def test_only_changed_text_is_embedded_again(new_shelf):
    shelf = new_shelf(*topics())
    assert shelf.embed() == 0
    assert shelf.add(*(replace(record, rank=3.0, anchors=("new",)) for record in topics())).embed() == 0
    assert shelf.add(page("stars", CARS), page("cars", "Knitting patterns for winter.")).embed() == 2
    assert shelf.ranked(QUERY) == ["stars"]


def test_an_interrupted_pass_carries_on(new_shelf):
    shelf = new_shelf(topics()[0]).add(*(page(f"p{n}", f"text {n}") for n in range(50)))
    heard = []

    def interrupt(done, total):
        heard.append((done, total))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shelf.embedding().run(interrupt)
    assert heard == [(32, 50)]
    assert shelf.embed() == 18


def test_a_quick_look_notices_each_kind_of_change(new_shelf):
    shelf = new_shelf(*topics())
    embedding = shelf.embedding()
    for change in (
        lambda: shelf.add(page("cars", "other text")),
        lambda: shelf.remove(f"{SITE}dogs"),
        lambda: shelf.cluster.request("DELETE", f"/{shelf.cluster.index}-vectors-v1"),
    ):
        embedding.run()
        assert not embedding.may_have_work()
        change()
        assert embedding.may_have_work()


def test_a_removed_page_is_gone_at_once_and_its_vectors_after_the_next_pass(new_shelf):
    shelf = new_shelf(*topics())
    shelf.remove(f"{SITE}cars")
    assert shelf.search(QUERY).total == 0
    shelf.embed()
    assert len(shelf.vectors()) == len(mirror_of(shelf).neighbours) == 4


def test_another_model_embeds_everything_again_and_never_meets_the_old_vectors(new_shelf, folder):
    shelf = new_shelf(*topics())
    settings = {"pardosa_semantic_model": str(folder)}
    assert load_encoder(Config(**settings), print).space == shelf.encoder.space
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    assert shelf.serve(**settings).search(SearchRequest(QUERY)).total == 0

    shelf.encoder = load_encoder(Config(**settings), print)
    assert shelf.embed(**settings) == 5
    assert {source["model"] for source in shelf.vectors().values()} == {str(folder)}
    # With this pooling even unrelated texts have a high cosine, and the floor must allow for that.
    assert names(shelf.serve(**settings).search(SearchRequest(QUERY)).results) == ["cars"]
    assert shelf.search(QUERY).total == 0


def test_the_copy_follows_the_cluster_and_its_file_is_only_a_cache(new_shelf):
    shelf = new_shelf(*topics())
    mirror = mirror_of(shelf)
    (cache,) = (shelf.home / "vectors").iterdir()
    written = cache.stat().st_mtime_ns
    assert len(mirror_of(shelf).neighbours) == 5
    assert cache.stat().st_mtime_ns == written

    shelf.remove(f"{SITE}dogs")
    shelf.add(page("new", CARS), page("bread", "one"), page("cakes", "two"), page("stars", "three")).embed()
    mirror.update()
    assert mirror.neighbours.pages() == shelf.vectors().keys()
    assert not mirror.neighbours.needs_compacting()

    whole = cache.read_bytes()
    for damaged in (b"", whole[:-100], whole[:-100] + bytes(range(100))):
        cache.write_bytes(damaged)
        assert set(names(shelf.serve().search(SearchRequest(QUERY)).results)) == {"cars", "new"}

    shelf.cluster.request("DELETE", f"/{shelf.cluster.index}-vectors-v1")
    mirror.update()
    assert len(mirror.neighbours) == 0
    shelf.add(page("cars", "Knitting patterns for winter.")).embed()
    assert shelf.ranked(QUERY) == ["new"]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.onnx", None, "no model.onnx"),
        ("tokenizer.json", None, "no tokenizer.json"),
        ("model.onnx", "a pointer to the weights", "(?i)protobuf"),
        ("tokenizer.json", "{", "PARDOSA_SEMANTIC_MODEL"),
    ],
)
def test_a_broken_model_names_its_fault(folder, file, content, cause):
    (folder / file).unlink() if content is None else (folder / file).write_text(content)
    with pytest.raises(ModelError, match=cause):
        load_encoder(Config(pardosa_semantic_model=str(folder)), print)


def test_without_its_model_search_goes_by_words_and_says_so_once(new_shelf, caplog):
    service = new_shelf(*topics()).serve(pardosa_semantic_model="/no/such/folder")
    for _ in range(2):
        assert names(service.search(SearchRequest("hatchback")).results) == ["cars"]
    service.similar(f"{SITE}cars")
    (message,) = caplog.messages
    assert "/no/such/folder" in message


@given(st.text(max_size=300), st.lists(st.text(max_size=80), max_size=9), st.text(max_size=200), st.integers(1, 6))
def test_passages_are_few_and_short(title, headings, text, most):
    chosen = passages(title, headings, text * 40, most)
    assert len(chosen) <= most
    assert all(0 < len(passage.encode()) <= 1401 for passage in chosen)
    assert bool(chosen) == bool(f"{title}{text}".strip())


def test_a_page_of_a_few_passages_is_covered_whole_and_a_longer_one_gives_its_outline():
    words = [f"word{n}" for n in range(300)]
    assert " ".join(passages("", [], " ".join(words), 5)).split() == words
    headings = ["Engines", "Wheels", "Brakes", "Seats"]
    assert passages("Cars", headings, " ".join(words * 9), 5)[1] == "Cars\nEngines. Wheels. Brakes. Seats"
