import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from importlib.resources import files
from pathlib import Path

import msgspec
import pytest
from memory_study import Bench
from msgspec.structs import replace
from training_jobs import babble, blobs, job, run, small_data

from seatledger import adapters, engine
from seatledger.charter import InputError
from seatledger.charter.entries.payloads import Check, Claim, Prereg
from seatledger.charter.entries.rules import LATEST
from seatledger.charter.plans.matrix import Matrix
from seatledger.charter.plans.plan import Origin, Plan, Source
from seatledger.charter.plans.validate import validate
from seatledger.engine.builtin import pins
from seatledger.engine.builtin.source import install_digest
from seatledger.engine.command import check_source
from seatledger.engine.data.files import sha256
from seatledger.engine.errors import SetupError
from support import CPU, ROOT

SETTINGS = {"network": "microcnn2", "data": "colour", "steps": 4, "batch_size": 8}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return small_data(tmp_path_factory.mktemp("store"))


def plan(settings=(), **fields):
    settings = {name: value for name, value in (SETTINGS | dict(settings)).items() if value is not None}
    usual = {
        "name": "p",
        "hypothesis": "h",
        "engine": True,
        "axes": {"rule": ["bp", "ep"]},
        "metric": {"name": "accuracy", "goal": "max"},
        "stages": [{"name": "x1", "seeds": [1]}],
    }
    return msgspec.convert(usual | {"settings": settings} | fields, Plan)


def for_ep(**parts):
    return [{"when": {"rule": "ep"}, **parts}]


def origins(*rules, network="microcnn2"):
    return [
        Origin(when={"rule": rule}, receipt="a" * 64, weights="b" * 64, network=network) for rule in rules
    ]


@pytest.mark.parametrize("rule", ["bp", "ff", "ep"])
def test_a_cell_observes_what_was_pinned(tmp_path, data, rule):
    written = plan({"network": "microresnet8", "validations": 2}, axes={"rule": [rule]})
    pinned, values = pins.pin(written, data), written.settings | {"rule": rule}
    result = run(job(tmp_path, data, values, pins=pinned))
    network = pinned.networks["microresnet8/colour"]
    assert (result.evidence.source, result.evidence.network) == (pinned.source.digest, network.digest)
    assert result.evidence.data == {name: each.digest for name, each in pinned.data.items()}
    assert any(f"({rule})" in line for line in pinned.deviations) == (rule != "bp")
    spent = result.costs["macs"] + result.costs["eval_macs"]
    assert pins.work(written, pinned, values, data) == pytest.approx(spent, rel=0.15)


BAD = {
    r"batch_sise: .* did you mean 'batch_size'\? \(in the cell rule=bp\)": plan({"batch_sise": 8}),
    "learning_rate: .* did you mean 'lr'": plan({"learning_rate": 0.1}),
    "beta: it is a setting of ep and dualprop, not of bp": plan({"beta": 0.1}),
    "did you mean 'iterations'": plan(overrides=for_ep(settings={"iteration": 2})),
    "settings of rule 'ep'": plan(overrides=for_ep(settings={"iterations": 1})),
    "rule: .* did you mean 'dfa'": plan(axes={"rule": ["DFA"]}),
    "rule: .* misspelt as 'rules'": plan(axes={"rules": ["bp"]}),
    "network: .* did you mean 'resnet20'": plan({"network": "resnet-20"}),
    "optimizer: adamm will not do; did you mean 'adam'": plan({"optimizer": "adamm"}),
    "lr: this cell has none": plan({"optimizer": "adam"}),
    "lr: -1 will not do": plan(grid={"lr": [0.1, -1]}),
    "steps: 2.5 will not do": plan({"steps": 2.5}),
    "either `steps` or `epochs`": plan({"epochs": 1}),
    "epochs: .* the limit is": plan({"epochs": 1e6, "steps": None}),
    "data: this cell has none": plan({"data": None}),
    "seat data add cifar10": plan({"data": "cifar10"}),
    "words holds text": plan({"data": "words"}),
    "only 162 training examples": plan({"batch_size": 200}),
    "grey is grey": plan({"data": "grey", "normalization": "cifar10"}),
    "images give no 'perplexity'": plan(metric={"name": "perplexity", "goal": "min"}),
    'for nll it must be "min"': plan(metric={"name": "nll", "goal": "max"}),
    "steps: .* 8 here and 4 for rule=bp": plan(overrides=for_ep(settings={"steps": 8})),
    "split_seed: compared runs": plan(overrides=for_ep(settings={"split_seed": 1})),
    "batch_size: compared runs": plan({"batch_size": None}, grid={"batch_size": [4, 8]}),
    "grids of one size": plan(overrides=for_ep(grid={"lr": [0.1, 0.01]})),
    "no weights to start from": plan({"transfer": "probe"}),
}


@pytest.mark.parametrize("message", BAD)
def test_a_plan_that_cannot_run_fairly_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        pins.pin(BAD[message], data)


def test_spelling_and_an_axis_of_budgets_are_accepted(data):
    axes = {"rule": ["bp", "ep"], "steps": [4.0, 8]}
    loose = plan(
        {"steps": None, "optimizer": "SGD", "lr": 1},
        axes=axes,
        overrides=for_ep(settings={"iterations": 2.0}),
    )
    assert pins.pin(loose, data) == pins.pin(plan(), data)


def test_cells_trained_from_scratch_get_no_origin(data):
    axes = {"rule": ["bp", "fa"], "transfer": ["probe", "finetune", "scratch"]}
    written = plan(axes=axes, transfer={"plan": "source", "stage": "x1"})
    matrix = Matrix(Prereg(plan=written, pins=pins.pin(written, data, origins("bp", "fa"))))
    assert [bool(matrix.origin(cell)) for cell in matrix.cells()] == [True, True, False] * 2
    with pytest.raises(InputError, match=r"no weights .* rule=fa"):
        pins.pin(written, data, origins("bp"))
    with pytest.raises(InputError, match="weights are of vgg16"):
        pins.pin(written, data, origins("bp", "fa", network="vgg16"))


def test_a_plan_pins_the_code_that_decides_its_numbers_and_a_node_is_known_by_all_of_it(tmp_path):
    root = Path(engine.__file__).parents[1]
    for package in ("engine", "adapters", "charter", "ledger"):
        shutil.copytree(root / package, tmp_path / "seatledger" / package)
    (tmp_path / "seatledger/__init__.py").touch()
    (tmp_path / "seatledger/engine/training/.#step.py").touch()
    (info := tmp_path / "seatledger-99.dist-info").mkdir()
    (info / "METADATA").write_text("Name: seatledger\nVersion: 99\n")

    def after_editing(*paths):
        for path in paths:
            with (tmp_path / "seatledger" / path).open("a") as file:
                file.write("# edited\n")
        script = (
            "import msgspec; from seatledger.engine.builtin import pins, source;"
            "print(msgspec.json.encode([pins.source(), source.install_digest()]).decode())"
        )
        said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
        return msgspec.json.decode(said, type=tuple[Source, str])

    here = pins.source()
    assert after_editing() == (replace(here, version="99"), install_digest())
    pinned, install = after_editing("engine/executors/ray/executor.py", "engine/data/images.py")
    assert (pinned.digest, pinned.files) == (here.digest, here.files)
    assert install != install_digest()
    edited = ["adapters/rules/fa.py", "engine/training/feeds.py"]
    pinned, _ = after_editing(*edited)
    assert pinned.digest != here.digest
    assert [path for path in here.files if pinned.files[path] != here.files[path]] == edited
    assert here.files[edited[0]] == sha256(root / edited[0])[:12]


def test_the_pinned_code_takes_from_the_rest_of_the_engine_only_what_decides_no_number():
    texts = "".join(path.read_text() for path in (Path(engine.__file__).parent / "training").glob("*.py"))
    outside = set(re.findall(r"^from \.\.(\w[\w.]*) import", texts, re.MULTILINE))
    assert outside <= {"data.store", "errors", "files.inputs", "host.clock", "host.signals", "job"}


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """The folder of an installed package that has the rules `mine` and `yours`."""
    (package := tmp_path / "pinned_rule").mkdir()
    (package / "__init__.py").write_text(
        "from seatledger.adapters import RuleSpec\nSPEC = RuleSpec('Mine', '.rules.bp:Backprop')\n"
    )
    (info := tmp_path / "pinned_rule-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: pinned-rule\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[seatledger.rules]\nmine = pinned_rule:SPEC\nyours = pinned_rule:SPEC\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield package
    sys.modules.pop("pinned_rule", None)


def using(*rules):
    return plan({"optimizer": "sgd", "lr": 0.1}, axes={"rule": list(rules)})


def test_a_cell_runs_other_code_than_its_plan_pins_only_when_told_to(tmp_path, data, plugin):
    assert pins.source(plan()) == pins.source()
    assert pins.source(using("mine")).digest != pins.source(using("yours")).digest
    pinned = pins.pin(using("bp", "mine"), data)
    given = job(tmp_path / "run", data, pins=pinned)
    assert run(given).evidence.source == pinned.source.digest != pins.source().digest

    (plugin / "helper.py").touch()
    with pytest.raises(SetupError, match="not what the plan pins"):
        run(given)
    ran = run(replace(given, any_source=True)).evidence.source
    assert ran == pins.source(using("mine")).digest != pinned.source.digest


def test_an_export_holds_the_pinned_files_and_always_has_the_same_bytes(tmp_path, plugin):
    source, first, second = pins.source(using("mine")), tmp_path / "first.tar", tmp_path / "second.tar"
    pins.export_source(using("mine"), first)
    (plugin / "__init__.py").chmod(0o755)
    pins.export_source(using("mine"), second)
    assert first.read_bytes() == second.read_bytes()
    check_source(first, source)
    with tarfile.open(first) as archive:
        assert archive.getnames() == list(source.files)
    assert "plugins/pinned_rule/__init__.py" in source.files


def test_a_plugin_with_many_files_is_listed_by_its_folders(plugin):
    for number in range(1500):
        (folder := plugin / f"part{number % 3}").mkdir(exist_ok=True)
        (folder / f"a_module_with_a_long_name_{number}.py").touch()
    before = pins.source(using("mine"))
    (plugin / "part1/a_module_with_a_long_name_1.py").write_text("# edited")
    after = pins.source(using("mine"))
    assert len(msgspec.json.encode(before)) < 16 << 10
    assert {"adapters/rules/fa.py", "plugins/pinned_rule/__init__.py"} < before.files.keys()
    changed = [path for path in before.files if before.files[path] != after.files[path]]
    assert changed == ["plugins/pinned_rule/part1/"]


@pytest.mark.parametrize(
    "name, runs",
    [
        ("sweep", [12]),
        ("demo", [54, 54, 162]),
        ("crossover", [405, 81, 405]),
        ("crossover-short", [72, 99]),
        ("crossover-decoders", [81, 27, 135]),
        ("signal-ablation", [30, 10, 50]),
        ("transfer", [54, 27, 81]),
        ("native-pepita", [1]),
        ("native-lenet", [3]),
        ("native-lenet-rates", [12]),
        ("native-ff", [1]),
        ("native-resnet", [18]),
        ("native-dualprop", [10]),
    ],
)
def test_shipped_plans_are_sound(tmp_path, name, runs):
    text = (files("seatledger.charter") / "plans" / f"{name}.toml").read_text(encoding="utf-8")
    shipped = msgspec.convert(tomllib.loads(text), Plan)
    validate(Prereg(plan=shipped), LATEST)
    matrix = Matrix(Prereg(plan=shipped), LATEST)
    assert [matrix.total(stage) for stage in shipped.stages] == runs
    if shipped.engine:
        images, words = blobs(tmp_path), babble(tmp_path, "to be or not")
        data = {
            each: words if each in ("pydoc", "tinyshakespeare") else images
            for each in pins.data_names(shipped)
        }
        starts = origins(*adapters.rule_names(), network="minicnn") if shipped.transfer else []
        pinned = pins.pin(shipped, data, starts)
        assert len(pinned.networks) == len(pins.options(shipped, "network"))
        assert all(pins.work(shipped, pinned, cell.values(0)) > 0 for cell in matrix.cells())


def test_the_manual_s_ladder_and_a_change_of_text_restart_nothing_else(tmp_path):
    def register(text, **more):
        written = msgspec.convert(tomllib.loads(text) | more, Plan)
        bench.say(Prereg(plan=written, pins=pins.pin(written, data)))
        return {leg for leg, since in bench.state.plan("crossover").revisions[-1].since.items() if since > 1}

    bench, data = Bench(), {"cifar10": blobs(tmp_path), "tinyshakespeare": babble(tmp_path, "to be or not")}
    text = (files("seatledger.charter") / "plans/crossover.toml").read_text(encoding="utf-8")
    register(text)
    # Until its first claim a plan is a draft, and each revision replaces all of it.
    matrix = bench.state.matrix(bench.state.plan("crossover"))
    bench.say(Check(name="x0", source=matrix.pins.source.digest, passed=True))
    bench.say(Claim(run=next(iter(matrix.runs(matrix.selecting, {}))), attempt=1, device=CPU))
    (diff,) = re.findall(r"```diff\n(.*?)\n```", (ROOT / "docs/crossover.md").read_text(), re.DOTALL)
    for hunk in diff.split("\n\n"):
        old, *new = (line[1:] for line in hunk.splitlines())
        text = text.replace(f"{old}\n", "\n".join([*new, ""]))
    wide = register(text, reason="A ladder of widths.")
    assert wide == {"select/wide", "x1/wide", "x2/wide"}
    (tmp_path / "other").mkdir()
    data["tinyshakespeare"] = babble(tmp_path / "other", "that is the question")
    decoder = ["select/decoder", "x1/decoder", "x2/decoder"]
    assert register(text, reason="Another text.", restarts=decoder) == wide.union(decoder)
