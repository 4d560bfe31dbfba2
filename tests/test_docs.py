"""The manual's examples run, and its tables name what the code has."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from seatledger.charter import admission
from seatledger.charter.audit import CHECKS
from seatledger.charter.entries.payloads import KINDS, Charter
from seatledger.charter.plans.plan import Plan
from seatledger.seats import Seat
from seatledger.seats.cli import seat as group
from support import ROOT, shell

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)


def test_the_smallest_study(tmp_path):
    assert "ok: 3 entries" in shell(blocks("studies.md", "sh")[0], tmp_path).stdout
    assert (tmp_path / "study/documents/report.html").exists()


@pytest.mark.slow
def test_the_first_study(tmp_path):
    said = shell("".join(blocks("first-study.md", "sh")), tmp_path).stdout
    assert "supported" in said and "not supported" not in said and "verdict: clean" in said
    assert (tmp_path / "study/documents/report.html").exists()


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    done = shell("".join(blocks("tutorial.md", "sh")), tmp_path)
    assert {"caught", "rejected", "verdict: qualified"} <= set(done.stdout.splitlines())
    results = Seat(tmp_path / "outsider").results("line")
    assert [row.status for row in results.rows] == ["completed"] * 10
    assert [(it.fate, it.receipt.seat) for it in results.displaced] == [("voided", "bob")]
    assert results.rows[0].score > 0.5


@pytest.mark.slow
def test_the_tutorial_on_searches(tmp_path):
    done = shell("".join(blocks("search-tutorial.md", "sh")), tmp_path)
    outcomes = re.findall(r"^candidate #\d+ (\w+)|^(refused)$", done.stdout, re.MULTILINE)
    assert list(map("".join, outcomes)) == ["promoted", "crashed", "refused"]
    assert re.search(r"confirmation supported on this test set, .*: gain 0\.", done.stdout)


def test_the_plan_and_receipt_examples(ada):
    plan, receipt = map(tomllib.loads, blocks("plans.md", "toml"))
    ada.submit("prereg", plan)
    assert ada.show(ada.submit("receipt", receipt).id)["run"] == "depth tune model=deep lr=0.1 seed=1"


def test_the_api_example_and_the_independent_verifier(tmp_path):
    def run(name):
        (code,) = blocks(name, "python")
        return subprocess.run(
            [sys.executable, "-c", code, "study"], cwd=tmp_path, capture_output=True, text=True
        )

    assert run("python-api.md").stdout.startswith("one-result\n")
    assert run("ledger-format.md").stdout.strip() == Seat(tmp_path / "study").verify().root
    file = tmp_path / "study/ledger/000000.jsonl"
    file.write_text(file.read_text().replace("0.86", "0.96"))
    assert "BadSignatureError" in run("ledger-format.md").stderr


def test_reference_tables_are_whole():
    source = "".join(path.read_text() for path in Path(admission.__file__).parent.glob("*.py"))
    rules = set(re.findall(r'Refused\(\s*"([a-z0-9-]+)"', source))
    assert len(rules) > 25
    assert all(rule in admission.__doc__ for rule in rules)
    for name, words in {
        "checks.md": rules,
        "studies.md": Charter.__struct_fields__,
        "plans.md": Plan.__struct_fields__,
        "ledger-format.md": [*KINDS, *(field for kind in KINDS.values() for field in kind.__struct_fields__)],
        "commands.md": group.list_commands(None),
    }.items():
        assert [word for word in words if not re.search(f"`{word}[` ]", page(name))] == []


def test_the_manual_lists_each_audit_check_at_each_of_its_levels():
    table = page("checks.md").partition("## Audit checks")[2].partition("\n## ")[0]
    listed, level = set(), ""
    for heading, names in re.findall(r"^\| (\w*) ?\| (`.*?`) \|", table, re.MULTILINE):
        level = heading or level
        listed |= {(name, level) for name in re.findall("`(.+?)`", names)}
    assert listed == {
        (check.name, level) for check in CHECKS.values() for level in (check.level, check.milder) if level
    }


def test_examples_use_commands_and_options_that_exist():
    text = "".join(block for path in PAGES for block in blocks(path, "sh"))
    examples = re.findall(r"(?:^|\| |exec )seat (\w.*)", text, re.MULTILINE)
    assert len(examples) > 50
    for example in examples:
        command, words = group, shlex.split(re.split(r"\|| -- ", example)[0].rstrip("\\"), comments=True)
        while isinstance(command, click.Group):
            command = command.get_command(None, words.pop(0))
        assert command, example
        options = {name for it in command.params for name in it.opts}
        assert {word for word in words if re.fullmatch("--[a-z-]+", word)} <= options, example


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]


def test_the_example_search_is_what_its_ledger_gives(tmp_path):
    """After a change of wording, run `seat report` on a copy of `study/`, and copy the pages back."""
    example = ROOT / "docs/examples/search"
    with Seat(shutil.copytree(example / "study", tmp_path / "study")) as seat:
        seat.verify()
        seat.report()
    pages = [path.relative_to(example) for path in example.rglob("*.md")]
    assert len(pages) > 4
    assert [
        name
        for name in pages
        if (example / name).read_text() != (seat.folder / "documents" / name).read_text()
    ] == []
