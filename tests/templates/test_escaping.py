"""A seat's text stays text, as judged by parsers that are not ours."""

import html
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from seatledger.charter.entries.payloads import Finding, Response, Ruling
from seatledger.templates.escaping import _LATEX, latex, markdown, visible

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
UNSEEN = "\x00\x1b\x9b\u202e\u2066\u2028"
HOSTILE = f"$\\x{{$<script>|[x](http://e.test) ![x](y) `*_%&#~^\"'{{{{7*7}}}} \\input{{z}}{UNSEEN}\n\n# end"


@settings(deadline=None, max_examples=200)
@given(
    st.lists(
        st.sampled_from([*"\\`*_[]()<>|~$&#!+-=.:;1a \t\n", "&amp;", "    ", "www", "//"]), max_size=8
    ).map("".join)
)
@example("1. a")
@example("- - -")
@example("a ##")
@example("_a_ b_c_d __e__")
@example("[a]: b")
def test_markdown_gives_back_the_text_in_every_position(text):
    shown, escaped = visible(text).strip(), markdown(text)
    positions = [
        ("p", escaped),
        ("h2", f"## {escaped}"),
        ("li", f"- {escaped}"),
        ("th", f"| {escaped} |\n|---|"),
    ]
    for tag, source in positions if shown else []:
        inside = re.search(f"<{tag}>(.*)</{tag}>", MARKDOWN.render(source))[1]
        assert "<" not in inside
        assert html.unescape(inside) == shown


def test_markdown_leaves_ordinary_names_readable_and_addresses_inert():
    assert markdown("clean_kp lr=0.1 #12 données") == "clean_kp lr=0.1 #12 données"
    assert markdown("https://e.test www.e.test $x$") == r"https\://e.test www\.e.test \$x\$"


def test_unseen_characters_are_spelt_out_and_joiners_kept():
    assert visible(f"a{UNSEEN}\r\nb\u200d") == r"a\x00\x1b\x9b\u202e\u2066\u2028 b" + "\u200d"


def test_latex_specials():
    assert latex(r"[1] a_b 5% \def ^^5c") == (
        r"{[}1{]} a\_b 5\% \textbackslash{}def \textasciicircum{}\textasciicircum{}5c"
    )


def test_latex_keeps_greek_signs_and_hyphens():
    assert latex("β₂≤1 --lr") == r"$\beta$$_{2}$$\leq$1 -{}-lr"


def test_a_table_too_wide_for_a_page_is_split_and_loses_no_column(bench):
    bench.register()
    metrics = {f"a_long_metric_name_{at}": at for at in range(12)}
    bench.fill(lambda it: {"metrics": {"accuracy": 0.5} | metrics})
    parts = bench.documents()["plans/p/1-s-cells.tex"].split("\\begin{table}")[1:]
    assert len(parts) > 2 and all("\nmodel & Status & " in it and "\nb & completed & " in it for it in parts)
    assert all(sum(f"{latex(name)} " in it for it in parts) == 1 for name in metrics)


@pytest.fixture
def hostile(bench):
    """Every field that takes free text holds the same trap."""
    trap, pin = HOSTILE, {"digest": "0" * 64, "test": "1" * 64, "about": HOSTILE}
    plan = bench.register(
        hypothesis=trap,
        axes={trap: [trap, "b"], "size": [trap, "large"]},
        families={trap: [trap, "large"]},
        baseline=trap,
        metric={"name": trap, "goal": "max"},
        grid={f"g{trap}": [trap]},
        data=[trap],
        predictions=[{"stage": "s", "says": trap, "frontier": {trap: trap}, "cost": trap}],
        limits=[trap],
        deviations=[trap],
        published=[{"source": trap, "result": trap}],
        reason=trap,
        pins={"data": {trap: pin}, "deviations": [trap], "source": {"digest": "2" * 64, "version": trap}},
    )
    bench.fill(
        lambda it: {
            "metrics": {trap: 0.5},
            "costs": {trap: 1},
            "device": trap,
            "detail": trap,
            "alignment": [1],
        }
    )
    finding = bench.say(Finding(about=[plan.id], severity="minor", title=trap, detail=trap, check=trap), "bo")
    bench.watch()
    bench.say(Response(finding=finding.id, text=trap))
    bench.say(Ruling(finding=finding.id, decision="accepted", reason=trap), "bo")
    return bench.documents()


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_no_document_lets_text_act(hostile):
    assert {path.rpartition(".")[2] for path in hostile} == {"md", "html", "svg", "tex", "csv"}
    for path, content in hostile.items():
        assert not set(UNSEEN) & set(content), path
        if path.endswith((".md", ".html")):
            page = Page(MARKDOWN.render(content) if path.endswith(".md") else content)
            assert visible(HOSTILE) in page.text, path
            assert not page.tags & {"script", "em"}, path
            assert not [it for it in page.addresses if it == "y" or "e.test" in it], path
        elif path.endswith(".svg"):
            drawn = list(ElementTree.fromstring(content).iter())
            assert any((it.text or "").startswith("$\\x{$<script>") for it in drawn), path
            assert not [it for it in drawn if it.tag.endswith("script")], path
        elif path.endswith(".tex"):
            assert "\\input" not in content
            assert latex(HOSTILE) in content


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_tables_compile(hostile, documents, tmp_path):
    tables = "\n\\clearpage\n".join(
        text for path, text in (hostile | documents).items() if path.endswith(".tex")
    )
    tables += latex("".join(map(chr, _LATEX)) + " naïve größer Łukasz")
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}\begin{document}"
    (tmp_path / "tables.tex").write_text(f"{preamble}\n{tables}\n\\end{{document}}\n")
    command = [
        "pdflatex",
        "-halt-on-error",
        "-interaction=batchmode",
        "-no-shell-escape",
        "-draftmode",
        "tables.tex",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, (tmp_path / "tables.log").read_text(errors="replace")[-2000:]


def test_sentences_wrap_and_a_table_that_they_make_tall_runs_over_pages(bench):
    differences = [{"what": "Rate", "theirs": "Many words. " * 20, "ours": "Few."}] * 20
    figures = [{"when": {"model": "a"}, "value": 1}]
    bench.register(
        targets=[
            {"source": "X", "stage": "s", "tolerance": 1, "figures": figures, "differences": differences}
        ]
    )
    table = bench.documents()["plans/p/target-1-differences.tex"]
    assert table.count("\\parbox") == 20 and "\\begin{longtable}" in table
