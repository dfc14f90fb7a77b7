from datetime import UTC, datetime

import pytest

from pipelines.extractors.formats import check_selector
from tests.extractors.pages import NOW, learnt, page, paragraphs, prose, read, record

MENU = "".join(f"<li><a href='/{name}'>{name}</a>" for name in ("Home", "Pricing", "Careers"))


@pytest.mark.parametrize(
    ("html", "lines"),
    [
        ("<p>one</p><div>two<br>three</div>", ("one", "two", "three")),
        ("<p>un<b>believ</b><i>able</i> co&shy;op&nbsp;x", ("unbelievable coop x",)),
        ("<ol><li>one<li>two</ol>", ("one", "two")),
        ("<table><tr><th>a<td>b<tr><td><p>c<p>d</table>", ("a\tb", "c", "d")),
        ("<center>a</center><center>b</center><button>c</button><button>d</button>", ("a", "b", "c d")),
        ("a<script>b</script><style>c</style><template>d</template><!-- e -->", ("a",)),
        ("<pre>a\n  b</pre><p>\x1b[31mc", ("a", "b", "[31mc")),
        ("<h2>Title<a class=headerlink href=#t>¶</a></h2>", ("Title",)),
    ],
)
def test_blocks_separate_words_and_inline_tags_do_not(html, lines):
    assert read(page(html)).lines == lines


@pytest.mark.parametrize(
    "layout",
    [
        "<nav><ul>{menu}</ul></nav>{text}<footer>Smallprint</footer>",
        "<div id=top-nav><ul>{menu}</ul></div>{text}<p class=footer>Smallprint</p>",
        "<header><h1>Acme</h1><ul>{menu}</ul></header><main>{text}</main><div role=contentinfo>Smallprint</div>",
    ],
)
@pytest.mark.parametrize("text", ["Wolf spiders hunt.", prose(1, 30)])
def test_menus_and_footers_are_findable_but_do_not_lead(layout, text):
    made = record(page(layout.format(menu=MENU, text=f"<h1>Spiders</h1><p>{text}</p>")))
    assert made.body == f"Spiders\n{text}"
    assert made.first_heading == "Spiders"
    assert made.summary.startswith(text[:18])
    assert {"Pricing", "Smallprint"} <= set(made.boilerplate.split())
    assert not {"Pricing", "Smallprint"} & set(made.first_lines)


@pytest.mark.parametrize(
    "html",
    [
        "<nav><a href=/a>Wanted</a></nav>",
        f"<h1>Contents</h1><nav><ul>{MENU * 3}<li><a href=/a>Wanted</a></ul></nav><footer>Smallprint</footer>",
        f"<div class=sidebar><h1>Wanted</h1>{paragraphs(1)}</div><p>x</p>",
        f"<section id=navigation><h2>Wanted</h2><p>By the stars.</p></section>{paragraphs(1)}",
        f"<div class=menu><p>Wanted soup, with bread</p></div>{paragraphs(1)}",
        f"<nav>{MENU}<main><p>Wanted</p></main>",
    ],
)
def test_content_that_is_named_like_boilerplate_stays_in_the_body(html):
    assert "Wanted" in record(page(html)).body


def test_the_article_leaves_out_what_surrounds_it_but_the_body_keeps_it():
    html = f"""<div><ul>{MENU}</ul></div><div class=story><div class=share-tools>Tell a friend</div>{paragraphs(1, 25)}
        </div><div id=comments>{paragraphs(2)}</div>"""
    made = record(page(html))
    assert made.first_lines == tuple(prose(f"1 {number}") for number in range(20))
    assert "Tell a friend" in made.body
    assert prose("2 0") in made.body


def test_first_lines_start_at_the_introduction_of_a_page_with_sections():
    made = record(page(f"<h1>Guide</h1><div>{prose(0)}</div><div><h2>Part</h2>{paragraphs(1, 9)}</div>"))
    assert made.first_lines[:3] == ("Guide", prose(0), "Part")


def test_site_selectors_choose_the_content_and_drop_what_is_ignored():
    html = page("<p>Other</p><div id=c><p>Chosen</p><p class=ad>Secret <a href=/x>link</a></p></div>")
    content = read(html, content="#c, #c p", ignore=".ad")
    assert (content.lines, content.furniture) == (("Chosen",), ("Other",))
    assert [link.url for link in content.links] == ["http://example.org/x"]
    assert read(html, content="#absent").lines[0] == "Other"
    with pytest.raises(ValueError, match=r"div\["):
        check_selector("div[")


def test_the_head_gives_description_keywords_author_and_date():
    head = """<meta name=Description content=" All about  it "><meta name=keywords content="a, b c,,a">
        <script type="application/ld+json">
        {"@graph": [{"author": [{"name": "Writer"}], "dateModified": "2025-03-04"}]}</script>"""
    made = record(page("<p>Text <img src=a.png alt='A cat'>", head=head), last_modified=NOW)
    assert (made.summary, made.meta_keywords, made.author) == ("All about it", ("a", "b c"), "Writer")
    assert (made.modified_at, made.alt_text) == (datetime(2025, 3, 4, tzinfo=UTC), ("A cat",))


@pytest.mark.parametrize(
    ("html", "body", "other"),
    [
        ("<span>Okafor</span><span>Bursar</span>", "Okafor Bursar", ("OkaforBursar",)),
        ("<span class=tag>physics</span><span class=tag>maths</span>", "physics maths", ()),
        ("<span>uni</span><span>versity</span>", "university", ("uni versity",)),
        (
            "Okafor<sup>1</sup>, 2<sup>nd</sup>, 2<sup>10</sup>, H<sub>2</sub>O",
            "Okafor 1, 2nd, 2 10, H2O",
            ("Okafor1",),
        ),
        ("<a href=a>fees</a><a href=b>grants</a>", "fees grants", ()),
        ("<i class=material-icons>phone</i>call us", "phone call us", ()),
        ("<b>W</b>ord <span class=drop>O</span><span class=x>nce</span> <a href=a>fee</a>s", "Word Once fees", ()),
        ("Java<b>Script</b><script>a<b>secretWord</b>Here</script>", "Java Script", ("JavaScript",)),
        (
            "<ruby>東<rt>とう</rt></ruby><ruby>京<rp>(<rt>きょう<rp>)</ruby><span>大</span>学",
            "東京大学",
            ("とうきょう",),
        ),
        ("<a href='MAILTO:a%2Bb@example.org?subject=Hi'>Write</a>", "Write", ("a+b@example.org",)),
        ("<a href=mailto:a@example.org>a@example.org</a>", "a@example.org", ()),
    ],
)
def test_each_word_that_a_reader_sees_is_found(html, body, other):
    made = record(page(f"<p>{html}</p>"))
    assert (made.body, made.alt_text) == (body, other)


@pytest.mark.parametrize("padding", [0, 70_000])
def test_a_declarative_shadow_root_is_read_and_followed(padding):
    card = "<x-card><template shadowrootmode=open><style>p{}</style><p>Inside <a href=/in>link</a></template></x-card>"
    content = read(page(f"{card}<template><p>Inert</p></template>{' ' * padding}"))
    assert (content.lines, [link.url for link in content.links]) == (("Inside link",), ["http://example.org/in"])


@pytest.mark.parametrize(
    "marked",
    [
        "<!--googleoff: index-->{}<!--googleon: index-->",
        "<div><!-- googleoff: all --></div>{}<div><!-- googleon: all --></div>",
        "<!--noindex-->{}<!--/noindex-->",
        "<!--noindex-->{}<!--endnoindex-->",
        "<!--htdig_noindex-->{}<!--/htdig_noindex-->",
        "<noindex>{}</noindex>",
        "<div class='box robots-nocontent'>{}</div>",
        "<div data-pagefind-ignore>{}</div>",
        "<div data-swiftype-index='false'>{}</div>",
        "<footer data-elastic-exclude>{}</footer>",
    ],
)
def test_text_that_a_site_kept_from_its_last_search_engine_is_left_out(marked):
    secret = "<h2 id=s>Secret</h2><img src=a alt=Secret><a href=/next>Secret</a><a href=mailto:secret@x.org>Secret</a>"
    made = record(page(f"<p>Before</p>{marked.format(secret)}<p>After</p>"))
    assert (made.body, made.links) == ("Before\nAfter", ("http://example.org/next",))
    assert "secret" not in repr(made).lower()


def test_such_marks_can_include_text_again_or_only_keep_it_from_snippets():
    assert read("<body data-elastic-exclude>No<p data-elastic-include>Yes</p>No").lines == ("Yes",)
    assert read("<p>A <!--googleoff: snippet-->quiet<!--googleon: snippet--> word").unquotable == ("quiet",)


@pytest.mark.parametrize(
    ("declared", "text", "language"),
    [
        ("pt-BR", "Anything", "pt"),
        ("", "The server reads this file when it starts, and then waits for requests.", "en"),
        ("", "Der Server liest diese Datei beim Start und wartet dann auf die Anfragen.", "de"),
        ("", "Le serveur lit ce fichier au démarrage, puis il attend les requêtes des clients.", "fr"),
        ("en", "Сервер читает этот файл при запуске, а затем ожидает запросы от клиентов.", "ru"),
        ("en", "Der Server liest diese Datei beim Start und wartet dann auf die Anfragen.", "de"),
        ("de", "The server reads this file when it starts, and then waits for requests.", "en"),
        ("en", "Das Kapital und der Staat", "en"),
        ("gl", "O servidor le este ficheiro ao comezar, e despois agarda polas peticións dos clientes.", "gl"),
        ("", "サーバは起動時にこのファイルを読み込みます。", "ja"),
        ("", "服务器在启动时读取此文件，然后等待请求。", "zh"),
        ("", "pg_ctl 15.2 x86_64", None),
    ],
)
def test_language_is_declared_or_detected(declared, text, language):
    assert record(f"<html lang='{declared}'><p>{text}").language == language


def test_weighty_words_follow_placement_frequency_and_rarity():
    site = [page(f"<p>{prose(number)} Acme acme acme.</p>", f"Page {number} - Acme") for number in range(12)]
    html = page(f"<p>Silk silk silk silk. Acme acme acme acme acme. {prose('x', 40)}</p>", "Lycosa - Acme")
    words = record(html, learnt(site)).weighty_words
    assert words[:2] == ("lycosa", "silk")
    assert len(words) == 100
    assert not {"the", "and", "acme"} & set(words)


def test_chinese_and_japanese_have_words():
    made = record(page("<p>蜘蛛的网。蜘蛛是动物。データベースの設定", title=""))
    assert made.weighty_words[0] == "蜘蛛"
    assert "データベース" in made.weighty_words
    assert made.word_count > 15


def test_plain_text_is_not_markup():
    made = record(read("Read me\r\n\r\nUse <b> for bold.\r\n", "text/plain"))
    assert (made.title, made.body, made.word_count) == ("Read me", "Read me\nUse <b> for bold.", 6)


def test_shells_and_password_fields_are_noticed():
    assert read(
        page("<noscript>Enable JavaScript</noscript><div id=root></div><script src=a.js></script>")
    ).needs_javascript
    assert not read(page("<p>Hello</p><script src=a.js></script>")).needs_javascript
    assert read(page("<input type=PASSWORD>")).has_password_field
