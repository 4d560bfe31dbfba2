"""Without the extra `engine`, an engine's study can be read, and training says what to install."""

import tomllib

import pytest

from support import ROOT, cli

ABSENT = "import sys\nsys.modules.update(dict.fromkeys(['torch', 'safetensors', 'sklearn']))\n"


@pytest.fixture
def light(tmp_path, monkeypatch):
    """Gives a function after which no new process can find or import the extra's packages."""
    (tmp_path / "sitecustomize.py").write_text(ABSENT)
    return lambda: monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")


@pytest.mark.slow
def test_only_training_needs_the_extra(ada, light, tmp_path):
    ada.data.fetch("digits")
    plan = tomllib.loads((ROOT / "docs/engine.md").read_text().split("```")[1].removeprefix("toml"))
    ada.submit("prereg", plan)
    ada.run("first", max_cells=1)
    [receipt] = ada.log(kind="receipt")
    entries = len(list(ada.log()))
    light()
    for command in (
        ["run", "first"],
        ["run", "first", "--smoke"],
        ["replay", receipt.id],
        ["x0"],
        ["data", "fetch", "digits"],
    ):
        assert 'pip install ".[engine]"' in cli(*command, expect=2).stderr
    assert len(list(ada.log())) == entries
    for command in (["verify"], ["report"], ["run", "first", "--dry-run"], ["get", receipt.id]):
        cli(*command, cwd=tmp_path)
    assert cli("audit", "--json", expect=1).json["verdict"] == "incomplete"
    assert ".[engine" in cli("doctor").stdout
