"""What reports must say, for plans of every shape."""

import math
import os
import pickle
import posixpath
import re
import subprocess
import sys
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from seatledger.charter import InputError
from seatledger.charter.entries.payloads import Finding, Ruling, SeatChange
from seatledger.charter.entries.values import digest
from seatledger.templates.documents import render_plan

CROSSOVER = "plans/cross over/README.md"
PLAN = "plans/p/README.md"
PAGES = [f"plans/cross over/{it}.md" for it in ("README", "details", "receipts")]


def section(text, title):
    return re.search(rf"^## {title}\n(.*?)(?=^## |\Z)", text, re.DOTALL | re.MULTILINE)[1]


def drawn_text(svg):
    return [it.text for it in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def check_links(documents):
    """Every link of every document lands on a file that exists and an anchor that is there once."""
    anchors = {path: re.findall(r' id="([^"]+)"', text) for path, text in documents.items()}
    for path, text in documents.items():
        if path.endswith((".md", ".html")):
            assert len(set(anchors[path])) == len(anchors[path]), path
            for link in set(
                re.findall(r"\]\(([^)]+)\)" if path.endswith(".md") else r'<a href="([^"]+)"', text)
            ):
                file, _, anchor = link.partition("#")
                target = (
                    posixpath.normpath(posixpath.join(posixpath.dirname(path), unquote(file)))
                    if file
                    else path
                )
                assert any(it == target or it.startswith(f"{target}/") for it in documents), (path, link)
                assert not anchor or anchor in anchors[target], (path, link)


def test_every_link_lands(documents):
    check_links(documents)


def test_every_row_of_numbers_leads_to_receipts_of_its_own_stage(crossover, documents):
    rows = crossover.results("cross over").rows
    for stage in ("select", "x2"):
        text = "".join(
            section(documents[it], f"Stage {stage}") for it in PAGES if f"## Stage {stage}" in documents[it]
        )
        numeric = [line for line in text.splitlines() if re.match(r"\|.*\d\.\d{4}", line)]
        assert len(numeric) > 50
        assert all("(receipts.md#receipt-" in line for line in numeric)
        cited = set(re.findall(r"#receipt-(\w+)\)", text))
        own = [it for it in rows if it.stage.name == stage]
        assert {it.receipt.id[:12] for it in own if it.run.seed == it.stage.seeds[0]} <= cited
        assert cited <= {it.receipt.id[:12] for it in own}


def test_a_mean_leads_to_the_receipts_that_it_is_the_mean_of(documents):
    listed = re.findall(r'id="receipt-(\w+)".*? completed \| ([\d.]+) \|', documents[PAGES[2]])
    places = {entry: at for at, (entry, _) in enumerate(listed)}
    means = re.findall(r"\[([\d.]+)\]\(receipts.md#receipt-(\w+)\) \|", documents[CROSSOVER])
    assert len(means) > 40
    for mean, first in means:
        seeds = [float(score) for _, score in listed[places[first] :][:3]]
        assert float(mean) == pytest.approx(sum(seeds) / 3, abs=1.1e-4)


def test_the_verdict_and_disclosures_come_before_any_result(documents):
    top = documents[CROSSOVER].partition("## Limits")[0]
    for words in ("**qualified**", "216 results reported by hand", "Too few seeds", "**unattested**"):
        assert words in top


@pytest.mark.parametrize("paths", [PAGES, ["report.html"]])
def test_a_report_carries_its_context_and_caveats(documents, paths):
    for words in (
        "Other plans: ",
        "by cross over)",
        "Auditor “bo”: admitted by ada in #1",
        "ada signed the selection in #57",
        "Not a ranking of the rules.",
        "Fewer steps than the protocol.",
        "ep relaxes twice.",
        "first nonfinite step 31",
        "out of memory",
        "too few seeds to tell",
    ):
        assert any(words in documents[it] for it in paths)


def test_published_figures_stand_apart(documents):
    assert (
        documents[CROSSOVER].count("91.37%")
        == section(documents[CROSSOVER], "Published by others").count("91.37%")
        == 1
    )


def test_what_is_known_of_the_data_stands_beside_each_of_its_figures(documents):
    figures = re.findall(r"\]\((2-x2-\d)-(\w+)\.svg\)\n\n(.*)", documents[CROSSOVER] + documents[PAGES[1]])
    assert [kind for _, kind, _ in figures] == ["scaling", "pareto", "curves"] * 2 + ["alignment"] * 2
    assert all(("JPEG-compressed" in caption) == (sheet == "2-x2-1") for sheet, _, caption in figures)


def test_pareto_figures_name_every_method_and_ending(documents):
    images, text = (drawn_text(documents[f"plans/cross over/2-x2-{task}-pareto.svg"]) for task in (1, 2))
    assert {"bp", "clean_kp", "sdil", "timed out", "failed", "plain", "residual", "test accuracy"} <= set(
        images
    )
    assert {"diverged", "test nll", "training time (s)", "training work (MACs)"} <= set(text)
    # The diverged run's loss of 1e12 has not stretched the axis.
    assert "2.4" in text


def test_the_cell_table_holds_means_intervals_and_endings(bench):
    bench.register(axes={"model": list("abcd")}, seeds=[1, 2])
    scores = {"a": (0.5, 0.7), "b": (0.5, 0.5), "c": (0.9, {"status": "failed"}), "d": (0.9, None)}
    bench.fill(lambda it: scores[it["model"]][it["seed"] - 1])
    table = bench.documents()["plans/p/1-s-cells.tex"]
    assert "| c | 1 completed, 1 failed | – | – | #7 #8 |" in bench.pages()
    for line in (
        r"a & completed & 0.6000 & $\pm$ 1.2706 \\",
        r"b & completed & 0.5000 & no spread \\",
        r"c & 1 completed, 1 failed & -- & -- \\",
        r"d & 1 completed, 1 missing & -- & -- \\",
    ):
        assert line in table


def test_divergence_is_reported_apart_from_the_interval(bench):
    bench.register(axes={"model": ["a"]}, seeds=range(3), metric={"name": "x", "goal": "max", "chance": 0.0})
    bench.fill(lambda it: (0.5, 0.7, math.nan)[it["seed"]])
    documents = bench.documents()
    row = "| 2 completed, 1 nonfinite | 0.4000 | 1 of 3 (1% to 91%) | 0.6000 | ± 1.2706 |"
    assert row in bench.pages()
    assert "diverged" in drawn_text(documents["plans/p/1-s-scores.svg"])


@pytest.mark.parametrize(
    ("scores", "shown"),
    [
        ((0.00012, 0.00014), ("0.000120", "0.000140")),
        ((0.91231, 0.91234), ("0.91231", "0.91234")),
        ((1234.21, 1234.24), ("1,234.21", "1,234.24")),
        ((1.2341e-6, 1.2344e-6), ("1.2341e-6", "1.2344e-6")),
    ],
)
def test_means_keep_the_digits_that_tell_them_apart(bench, scores, shown):
    bench.register(baseline="a")
    bench.fill(lambda it: scores[it["model"] == "b"])
    assert f"| b | {shown[0]} | {shown[1]} | +" in bench.pages()


def test_a_metric_that_a_prediction_takes_as_its_cost_is_plotted(bench):
    bench.register(predictions=[{"stage": "s", "frontier": {"model": "b"}, "cost": "tokens"}])
    bench.fill(lambda it: {"metrics": {"accuracy": 0.5, "tokens": 40 + (it["model"] == "a")}})
    assert "tokens" in drawn_text(bench.documents()["plans/p/1-s-pareto.svg"])


def test_the_audit_tells_each_findings_story(documents):
    audit = documents["audit.md"]
    assert "Response #224 by ada: It is registered.\n- Ruling #225 by bo, **dismissed**: So it is." in audit
    assert "ada owes 1 answer: [#226]" in section(audit, "Who owes an answer")
    assert "| bo | auditor | admitted by ada in #1 | 2 finding, 3 round, 1 ruling |" in audit


def test_each_round_shows_the_study_as_it_stood_then(documents):
    first, second, third = documents["rounds/2026-03-01.md"].split("\n## ")[1:]
    assert "216 receipt" in first and "No finding is open" in first
    assert "New entries: 1 finding." in second and "ada owes 1 answer: [#222]" in second
    assert "Odd rate" not in third and "ada owes 1 answer: [#226]" in third


def test_a_rekeyed_auditor_shows_in_every_report(bench):
    bench.register()
    bench.say(SeatChange(action="rotate", name="bo", key=bench.signers["spare"].key))
    documents = bench.documents()
    assert all(
        "key replaced by ada" in documents[path] for path in (PLAN, "README.md", "audit.md", "report.html")
    )


def test_voided_and_superseded_receipts_stay_listed_and_out_of_the_results(bench):
    bench.register()
    first = bench.fill(lambda it: 0.111 if it["model"] == "a" else 0.222).rows[0].receipt
    finding = bench.say(Finding(about=[first.id], severity="major", title="Wrong"), "bo")
    bench.say(Ruling(finding=finding.id, decision="upheld", reason="It is."), "bo")
    bench.register(seeds=[2], reason="Start again.", restarts=["s"])
    documents = bench.documents()
    receipts = documents["plans/p/receipts.md"]
    assert "**voided** by ruling #6 | accuracy 0.1110" in receipts
    assert "**superseded** by revision 2 | accuracy 0.2220" in receipts
    assert "0.2220" not in section(documents[PLAN], "Stage s")
    assert "It restarts s. Reason: Start again." in documents["plans/p/details.md"]
    check_links(documents)


def test_a_transfer_receipt_links_to_its_source(bench):
    bench.register(name="source", axes={"model": ["a"]})
    source = bench.fill(lambda it: 0.9, "source").rows[0].receipt
    pins = {
        "source": {"digest": digest("code")},
        "data": {"d": {"digest": digest("d"), "test": digest("t")}},
        "networks": {"n/d": {"digest": digest("n"), "parameters": 1234, "macs": 5}},
        "origins": [{"when": {"network": "n"}, "receipt": source.id, "weights": digest("w"), "network": "n"}],
    }
    transfer = {"plan": "source", "stage": "s"}
    bench.register(engine=True, axes={"network": ["n"]}, settings={"data": "d"}, transfer=transfer, pins=pins)
    bench.fill(lambda it: 0.8)
    documents = bench.documents()
    link = f"(../source/receipts.md#receipt-{source.id[:12]})"
    assert f"weights from [source {source.id[:12]}]{link}" in documents["plans/p/receipts.md"]
    assert "| n/d | 1,234 |" in documents["plans/p/details.md"]
    check_links(documents)


def test_two_devices_get_a_panel_each_and_missing_cells_are_owned_up_to(bench):
    bench.register(axes={"model": list("abc")})
    receipt = {"metrics": {"accuracy": 0.5}, "costs": {"wall_seconds": 2}}
    bench.fill(lambda it: receipt | {"device": f"cpu-{it['model']}"} if it["model"] != "c" else None)
    documents = bench.documents()
    assert {"cpu-a", "cpu-b"} <= set(drawn_text(documents["plans/p/1-s-pareto.svg"]))
    assert "| wall_seconds on cpu-a | a |" in documents["plans/p/details.md"]
    assert "| wall_seconds on cpu-b | b |" in documents["plans/p/details.md"]
    assert documents[PLAN].count("Cells with runs still missing are not drawn.") == 2


def test_a_study_with_nothing_in_it_renders(bench):
    assert "No plan has been registered" in bench.documents()["README.md"]
    bench.register(baseline="a", seeds=[1, 2])
    documents = bench.documents()
    assert "4 runs on 2 seeds: 4 missing." in documents[PLAN]
    assert not [path for path in documents if path.endswith(".svg")]
    check_links(documents)


def test_any_number_in_a_receipt_can_be_drawn(bench):
    values = [1.7e308, -1.7e308, 5e-324, 0, 10**400, math.nan, -math.inf, 1.0, 1.0 + 2e-16]
    bench.register(
        axes={"model": list(range(len(values)))},
        baseline=0,
        seeds=[1, 2],
        metric={"name": "x", "goal": "min"},
    )

    def outcome(it):
        value = values[(it["model"] + it["seed"]) % len(values)]
        curve = {"step": [value, 1, 2], "x": [1, value, 2]}
        return {
            "metrics": {"x": value},
            "costs": {"macs": value},
            "alignment": [math.nan, 1e308],
            "curve": curve,
        }

    bench.fill(outcome)
    figures = [text for path, text in bench.documents().items() if path.endswith(".svg")]
    assert len(figures) == 4
    assert not any(re.search(r"\b(nan|inf)\b", it) for it in figures)


def test_an_unreadable_curve_is_counted_and_the_rest_are_drawn(bench):
    curves = [
        b"\xff",
        b"[]",
        b'{"step": [[1]]}',
        b'{"\xff": [1]}',
        b'{"step": [1, 2, 3], "train_loss": [3, "NaN", 1, 0]}',
    ]
    bench.register(axes={"model": list(range(len(curves)))})
    bench.fill(lambda it: {"metrics": {"accuracy": 0.5}, "curve": curves[it["model"]]})
    assert "training loss by step. Curves absent or unreadable: 4." in bench.documents()[PLAN]


def test_a_large_plan_says_what_it_leaves_out(bench):
    bench.register(axes={"model": list(range(42)), "width": list(range(50))})
    bench.fill(lambda it: {"metrics": {"accuracy": it["model"] / 50}, "costs": {"macs": 1 + it["width"]}})
    documents = bench.documents()
    for words in (
        "first 500 of 2,100 rows",
        "one in 2 is drawn",
        "Of 2,100 receipts, only those that the report cites",
    ):
        assert any(words in it for path, it in documents.items() if path.endswith(".md"))
    assert documents["plans/p/runs.csv"].count("completed") == 2100
    check_links(documents)


RENDER = """
import pathlib, pickle, sys
from seatledger.templates.documents import render_plan
report, artifacts = pickle.load(sys.stdin.buffer)
pickle.dump(render_plan(report, artifacts.get, pathlib.Path("none")), sys.stdout.buffer)
"""


def test_another_process_with_other_settings_renders_the_same_bytes(crossover, documents, tmp_path):
    (tmp_path / "matplotlibrc").write_text(
        "font.size: 30\nlines.linewidth: 9\ntext.usetex: True\nsavefig.bbox: tight\n"
    )
    environment = os.environ | {
        "PYTHONHASHSEED": "1234",
        "TZ": "Asia/Tokyo",
        "SOURCE_DATE_EPOCH": "1",
        "LC_ALL": "C",
    }
    given = pickle.dumps((crossover.report("cross over"), crossover.artifacts))
    done = subprocess.run(
        [sys.executable, "-c", RENDER],
        input=given,
        capture_output=True,
        check=True,
        cwd=tmp_path,
        env=environment,
    )
    rendered = pickle.loads(done.stdout)
    assert CROSSOVER in rendered.files
    assert [path for path, content in rendered.files.items() if content.decode() != documents[path]] == []
    assert rendered.html in documents["report.html"]


def test_a_study_replaces_one_template_and_keeps_the_escaping(bench, tmp_path):
    bench.register(hypothesis="*b* wins")
    (tmp_path / "plan.md.j2").write_text("Ours: {{ report.results.matrix.plan.hypothesis }}\n")
    documents = bench.documents(tmp_path)
    assert documents[PLAN] == "Ours: \\*b\\* wins\n"
    assert documents["audit.md"] == bench.documents()["audit.md"]


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("\n{% if %}", r"plan\.md\.j2:2: "),
        ("{{ nothing }}", "'nothing' is undefined"),
        ("{{ report.__class__.__mro__ }}", "unsafe"),
        ("{{ report.problems.clear() }}", "unsafe"),
        ("{{ [1, 2]|random }}", "random"),
        ("{% include '../secret' %}", "secret"),
        ("{% include 'link' %}", "symbolic link"),
    ],
)
def test_a_template_is_confined_and_its_faults_are_named(bench, tmp_path, template, words):
    bench.register()
    (folder := tmp_path / "templates").mkdir()
    (tmp_path / "secret").write_text("key")
    (folder / "link").symlink_to(tmp_path / "secret")
    (folder / "plan.md.j2").write_text(template)
    with pytest.raises(InputError, match=words):
        render_plan(bench.report(), bench.artifacts.get, folder)
