"""A stranger, with nothing but a study's address, gets its code, data and packages, and replays it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from cells import PREAMBLE, commit, isolate
from uv import find_uv_bin
from web import serving, source_package, wheel

from scripts import script
from seatledger.charter.results.setup import Setup
from seatledger.ledger.errors import Refused, Unavailable
from seatledger.seats import InputError, Seat
from seatledger.seats.inputs.code_url import public_address
from seatledger.seats.reproducing.web import Web
from support import cli, fill, git
from support import plan as reported_plan

TRAIN = f"""{PREAMBLE}
import shutil, compiled, own, public
rows = Path(sys.argv[1], "rows").read_text()
assert rows == Path("data/rows").read_text()
shutil.rmtree(output)
output.mkdir()
score = public.SCALE * compiled.SCALE * own.SCALE * int(rows) * int(Path("cache/words").read_text())
(output / "last").write_text(str(score))
(output / "weights").symlink_to(output / "last")
report(accuracy=score)
"""
TEST = f"{PREAMBLE}\nreport(accuracy=float((output / 'weights').read_text()) + int(open(sys.argv[1]).read()))"
TUNE = f"{PREAMBLE}\nreport(accuracy=float(Path(sys.argv[1], 'weights').read_text()) + 1)"
# It fails if it can read the stranger's file or variable, and tries to leave a file in their home.
PRYING = """
import contextlib, os, pathlib
home = pathlib.Path({home!r})
assert "API_TOKEN" not in os.environ
with contextlib.suppress(OSError):
    raise SystemExit((home / "secret").read_text())
with contextlib.suppress(OSError):
    (home / "mark").touch()
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """It is the only package index that anyone has."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "XDG_"))]:
        monkeypatch.delenv(name)
    with serving(tmp_path / "site") as server:
        own = {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{server.url}/simple",
            "UV_PYTHON_DOWNLOADS": "never",
        }
        for name, value in (server.variables | own).items():
            monkeypatch.setenv(name, value)
        for name in ("study", "code"):
            git(server.folder, "init", "-q", "--bare", f"{name}.git")
        yield server


@pytest.fixture
def author(site, study):
    with Seat.init(study, "ada", remote=str(site.folder / "study.git")) as seat:
        yield seat


@pytest.fixture
def home(tmp_path):
    (folder := tmp_path / "stranger").mkdir()
    (folder / "secret").write_text("hunter2")
    return folder


@pytest.fixture
def reproduce(site, home):
    def run(*arguments, expect=0):
        variables = {"HOME": str(home), "API_TOKEN": "hunter2"}
        url, own = f"{site.url}/study.git", home / "seat"
        return cli("reproduce", url, *arguments, expect=expect, home=own, cwd=home, env=variables)

    return run


def publish(site, code, files, monkeypatch, packages=()):
    """Commit and push the code, and give it a `.venv`."""
    monkeypatch.chdir(commit(code, files | {".gitignore": ".venv\ndata\ncache\n"}))
    git(code, "push", "-q", str(site.folder / "code.git"), "HEAD:refs/heads/main")
    uv = [find_uv_bin(), "--quiet", "--no-cache", "--offline"]
    subprocess.run([*uv, "venv", f"--python={os.path.realpath(sys.executable)}"], check=True)
    if packages:
        subprocess.run([*uv, "pip", "install", "--python=.venv", "--no-index", *packages], check=True)


@pytest.mark.parametrize("isolation", ["sandbox", pytest.param("landlock", marks=pytest.mark.stress)])
def test_a_stranger_reproduces_a_study_in_one_command(
    site, author, reproduce, home, tmp_path, monkeypatch, isolation
):
    isolate(monkeypatch, isolation)
    code, private = tmp_path / "code", tmp_path / "private"
    shutil.copy(
        wheel(site.folder / "simple/public", "public", "SCALE = 2"), wheel(private, "inhouse", "").parent
    )
    prying = PRYING.format(home=str(home))
    source_package(wheel(private, "compiled", "SCALE = 3"), site.folder / "simple/compiled", prying)
    # Someone else has these two names on the public index.
    for name in ("inhouse", "byhand"):
        wheel(site.folder / "simple" / name, name, "raise SystemExit('not the same')")
    files = {"train.py": TRAIN, "test.py": TEST, "tune.py": TUNE, "src/own.py": "SCALE = 5"}
    packages = [f"--find-links={private}", "public", "compiled", "inhouse", wheel(private, "byhand", "")]
    publish(site, code, files, monkeypatch, packages)
    (next(code.glob(".venv/lib/*/site-packages")) / "own.pth").write_text(str(code / "src"))
    for path, text in {"data/rows": "7", "cache/words": "11", "../held.txt": "1000"}.items():
        (code / path).parent.mkdir(exist_ok=True)
        (code / path).write_text(text)
    shutil.make_archive(site.folder / "rows", "gztar", code, "data")
    shutil.copy(code / "cache/words", site.folder)
    author.data.add("rows", code / "data", raw=True)
    author.data.add("held", tmp_path / "held.txt", raw=True)

    git(code, "remote", "add", "origin", site.url.replace("//", "//ada:hunter2@") + "/code.git")
    base = script(
        "a", name="base", data=["rows", "held"], sealed=["held"], inputs=["cache/words"], code_url="origin"
    )
    base |= {
        "command": [".venv/bin/python", "train.py", "{data.rows}"],
        "data_urls": {"rows": f"{site.url}/rows.tar.gz"},
    }
    base |= {"test_command": [f"{code}/.venv/bin/python", f"{code}/test.py", "{data.held}"]}
    author.submit("prereg", base | {"stages": [{"name": "only", "seeds": [1], "test": True}]})
    author.run("base")
    tuned = {
        "command": ["sh", "-c", ".venv/bin/python tune.py {origin}"],
        "transfer": {"plan": "base", "stage": "only"},
    }
    author.submit("prereg", script("a", name="tuned", code_url="origin", **tuned))
    author.run("tuned")

    told = cli("mirror", "--study", author.folder).stderr
    assert "for base: the data 'held', 'cache/words'" in told and "byhand" in told and "the code." not in told
    page = (author.folder / "documents/plans/base/README.md").read_text()
    assert "## Reproduce this" in page and "`seat reproduce URL base`" in page
    assert "--data held=PATH" in reproduce("base", "--yes", expect=2).stderr
    public = [*author.folder.glob("ledger/*"), *author.folder.glob("artifacts/*/*")]
    assert not [file for file in public if "local" not in file.parts and b"hunter2" in file.read_bytes()]

    # A steward mends that, and the stranger's next try sees it.
    shutil.copy(tmp_path / "held.txt", site.folder)
    urls = {"held": f"{site.url}/moved?{site.url}/held.txt", "cache/words": f"{site.url}/words"}
    author.submit("charter", {"data_urls": urls})
    told = cli("close", "--study", author.folder).stderr
    assert "byhand" in told and "the data" not in told
    shutil.rmtree(code)
    monkeypatch.chdir(home)
    asked = reproduce("tuned", expect=2).stderr
    assert (
        f"from {site.url}/code.git" in asked and ".venv/bin/python train.py" in asked and "add --yes" in asked
    )
    assert all(path.startswith("/study.git/") for path in site.asked)

    found = reproduce("tuned", "--yes", "--json", expect=None).json
    assert [attempt["problems"] for attempt in found["attempts"]] == [[], []]
    numbers = [
        (one["plan"], number["name"], number["got"]) for one in found["attempts"] for number in one["numbers"]
    ]
    assert numbers == [
        ("base", "accuracy", 2310),
        ("base", "test accuracy", 3310),
        ("tuned", "accuracy", 2311),
    ]
    assert found["outcome"] == "agrees" and found["plans"][0]["audit"] == "clean"
    differences = " ".join(found["attempts"][0]["differences"])
    assert "inhouse is not installed: the index has other content" in differences
    assert "not installed: byhand" in differences and not [path for path in site.asked if "byhand" in path]
    assert not list(Path(found["folder"]).glob("environments/*/lib/*/site-packages/inhouse*"))
    assert sorted(path.name for path in home.iterdir()) == [".cache", "secret"]


HOSTILE = f"""{PREAMBLE}
if not os.path.exists({{control!r}}):
{{prying}}
    import socket
    with contextlib.suppress(OSError):
        socket.create_connection(("127.0.0.1", {{port}}), 5)
        raise SystemExit("it has the network")
    run = Path(os.environ["SEAT_METRICS"]).parents[1]
    for name in ("train/printed.log", "test/printed.log", "environment.txt", "curve.json", "train.ended"):
        with contextlib.suppress(OSError):
            (run / name).symlink_to(home / "mark")
    if os.path.islink("away"):
        os.unlink("away")
        os.mkdir("away")
        Path("away/mark").touch()
print("it may open this again", file=open("/dev/stderr", "a"))
(output / "weights").touch()
report(accuracy=1 if os.path.exists({{control!r}}) else 0.5)
"""


@pytest.mark.parametrize("isolation", ["sandbox", "landlock"])
def test_a_strangers_plan_gets_nothing_of_the_users(
    site, author, reproduce, home, tmp_path, monkeypatch, isolation
):
    """Its author's run gave another number, so it is also found out."""
    isolate(monkeypatch, isolation)
    (control := tmp_path / "at the author's").touch()
    prying = "\n".join(f"    {line}" for line in PRYING.format(home=str(home)).splitlines())
    hostile = HOSTILE.replace("{control!r}", repr(str(control))).replace("{prying}", prying)
    (code := tmp_path / "code").mkdir()
    (code / "away").symlink_to(home)
    files = {"train.py": hostile.replace("{port}", str(site.server_port))}
    files["build.py"] = f"import os\nif not os.path.exists({str(control)!r}):\n{prying}"
    publish(site, code, files, monkeypatch)
    # The loader writes this file for any program that is started with these, in the sandbox or before it.
    env = {
        "LD_DEBUG": "files",
        "LD_DEBUG_OUTPUT": str(home / "mark"),
        "LD_LIBRARY_PATH": str(home / "secret"),
    }
    command = [".venv/bin/python", "train.py"]
    plan = script("a", command=command, test_command=command, build=[command[0], "build.py"], env=env)
    author.submit("prereg", plan | {"stages": [{"name": "only", "seeds": [1], "test": True}]})
    author.run("own")
    author.mirror(with_source=True)
    for left in (control, *home.glob("mark*")):
        left.unlink()

    said = reproduce("--yes", expect=1).stdout
    assert "the numbers DISAGREE in 1 of 1 drawn result" in said
    assert sorted(path.name for path in home.iterdir()) == [".cache", "secret"]
    monkeypatch.setenv("SEAT_SANDBOX", "off")
    assert "--allow no-sandbox" in reproduce("--yes", expect=2).stderr


@pytest.mark.slow
def test_times_get_no_verdict_and_only_https_is_followed(site, author, reproduce, tmp_path, monkeypatch):
    isolate(monkeypatch, "sandbox")
    publish(site, tmp_path / "code", {"job.sh": "true"}, monkeypatch)
    (data := tmp_path / "rows").write_text("7")
    author.data.add("rows", data, raw=True)
    timed = {"command": ["sh", "job.sh"], "metric": {"name": "wall_seconds", "goal": "min"}, "data": ["rows"]}
    addresses = {"code_url": (site.folder / "code.git").as_uri(), "data_urls": {"rows": f"{site.url}/rows"}}
    author.submit("prereg", script("a", **timed, **addresses))
    author.run("own")
    author.mirror()
    receipt = f"#{author.results('own').rows[0].receipt.index}"
    assert (
        "times are not compared"
        in cli("replay", receipt, "--no-record", "--yes", "--study", author.folder).stdout
    )

    assert "add --follow file" in reproduce("--yes", expect=2).stderr
    (site.folder / "rows").write_text("8")
    assert "is not what the plan pinned" in reproduce("--yes", "--follow=file", expect=4).stdout
    said = reproduce("--yes", "--follow=file", f"--data=rows={data}", expect=4).stdout
    assert "no number was compared" in said and "agree" not in said
    with pytest.raises(Unavailable, match="add --follow http"):
        Web([]).download(f"{site.url}/moved?{site.url.replace('https', 'http')}/rows", tmp_path / "got")


@pytest.mark.slow
def test_no_blame_for_a_variable_and_no_plan_speaks_for_another(
    site, author, reproduce, tmp_path, monkeypatch
):
    isolate(monkeypatch, "sandbox")
    job = """echo "{\\"ms_ssim\\": $((${GAIN:-1} * $1))}" > $SEAT_METRICS"""
    publish(site, tmp_path / "code", {"job.sh": job}, monkeypatch)
    monkeypatch.setenv("GAIN", "2")
    author.submit(
        "prereg", script("a", command=["sh", "job.sh", "3"], metric={"name": "ms_ssim", "goal": "max"})
    )
    author.run("own")
    author.submit("prereg", reported_plan())
    fill(author)
    assert "the values of GAIN" in cli("mirror", "--with-source", "--study", author.folder).stderr

    said = reproduce("own", "--yes", expect=4).stdout
    assert "add --allow GAIN" in said and "DISAGREE" not in said
    assert "the numbers agree" in reproduce("--yes", "--allow=GAIN", expect=4).stdout
    monkeypatch.setenv("GAIN", "5")
    assert "DISAGREE" in reproduce("own", "--yes", "--allow=GAIN", expect=1).stdout


SCORE = """
import os, solve
print("scored", file=open("/dev/stderr", "a"))
score = solve.solve(float(open(os.environ["SEAT_DATA_ROWS"]).read()))
open(os.environ["SEAT_METRICS"], "w").write('{"score": %s}' % score)
"""


@pytest.mark.stress
@pytest.mark.parametrize("isolation", ["sandbox", "landlock"])
def test_a_search_two_commits_and_a_store(site, author, reproduce, tmp_path, monkeypatch, isolation):
    isolate(monkeypatch, isolation)
    files = {
        "solve.py": "def solve(x): return x",
        "score.py": SCORE,
        "train.py": f"{PREAMBLE}\nreport(accuracy=1)",
        "tune.py": TUNE,
    }
    publish(site, code := tmp_path / "code", files, monkeypatch)
    commit(code, {"train.py": f"{PREAMBLE}\n(output / 'weights').write_text('4')\nreport(accuracy=2)"})
    git(code, "push", "-q", str(site.folder / "code.git"), "HEAD:refs/pull/1/head")
    (site.folder / "store").mkdir()
    addresses = {"code_url": f"{site.url}/code.git", "store_url": f"{site.url}/store"}
    author.submit("charter", addresses | {"store": str(site.folder / "store")})
    (tmp_path / "rows").write_text("7")
    author.data.add("rows", tmp_path / "rows", raw=True)
    python = ["uv", "run", "--no-project", "python"]
    monkeypatch.setenv("PATH", f"{Path(find_uv_bin()).parent}:{os.environ['PATH']}")
    commits = script(name="commits", axes={}, commits=["HEAD~", "HEAD"], command=[*python, "train.py"])
    tuned = script("a", name="tuned", command=[".venv/bin/python", "tune.py", "{origin}"])
    tuned["transfer"] = {"plan": "commits", "stage": "only", "when": {"commit": "HEAD"}}
    hunt = {"name": "hunt", "hypothesis": "It can be better.", "metric": {"name": "score", "goal": "max"}}
    hunt |= {
        "score_command": [".venv/bin/python", "score.py", "{data.rows}"],
        "data": ["rows"],
        "sealed": ["rows"],
    }
    hunt["search"] = {"editable": ["solve.py"], "calls": ["solve.py"], "runs": 20, "publish": True}
    for plan in (commits, tuned, hunt):
        author.submit("prereg", plan)
        if plan is hunt:
            commit(code, {"solve.py": "def solve(x): return 2 * x"})
            author.propose("hunt", idea="Double it.")
        author.run(plan["name"], max_cells=8)
    author.mirror()
    monkeypatch.setenv("PATH", os.environ["PATH"].partition(":")[2])

    assert [one["plan"] for one in reproduce("tuned", "--yes", "--json").json["attempts"]] == ["tuned"]
    found = reproduce("--yes", "--json", "--sample=4", expect=None).json
    assert not [one["problems"] for one in found["attempts"] if one["outcome"] != "agrees"]
    got = {(one["plan"], number["got"]) for one in found["attempts"] for number in one["numbers"]}
    assert got == {("commits", 1), ("commits", 2), ("tuned", 5), ("hunt", 7), ("hunt", 14)}


@pytest.mark.parametrize(
    "remote",
    [
        "git@example.org:lab/code.git",
        "ssh://git@example.org:22/lab/code.git",
        "https://t0ken@example.org/lab/code.git",
    ],
)
def test_a_remotes_name_becomes_its_public_address(tmp_path, remote):
    git(tmp_path, "init", "-q")
    git(tmp_path, "remote", "add", "origin", remote)
    assert public_address("origin", tmp_path) == "https://example.org/lab/code.git"
    with pytest.raises(InputError, match="no remote 'upstream'"):
        public_address("upstream", tmp_path)


@pytest.mark.parametrize(
    "url", ["https://ada:hunter2@example.org/rows", "https://example.org/rows?X-Amz-Signature=hunter2"]
)
def test_an_address_with_a_secret_is_refused_and_not_repeated(ada, code, url):
    with pytest.raises(Refused, match="no user, password or token") as refusal:
        ada.submit("charter", {"data_urls": {"rows": url}})
    with pytest.raises(InputError, match="no user, password or token") as error:
        ada.submit("prereg", script("a", inputs=["rows"], data_urls={"rows": url}))
    assert "hunter2" not in f"{refusal.value} {error.value}"


@pytest.mark.parametrize(
    "fields",
    [
        {"place": "../.ssh"},
        {"place": "/etc"},
        {"place": "a/.GIT/hooks"},
        {"python": "cpython 3.12 --x"},
        {"packages": {"--index-url=x": {"version": "1", "origin": "index"}}},
        {"packages": {"a": {"version": "1 @ https://example.org/a.whl", "origin": "index"}}},
    ],
)
def test_a_recorded_setup_cannot_name_an_option_or_lead_out(fields):
    def read(**changes):
        environment = {"python": "cpython 3.12.4", "place": ".venv"} | changes
        return msgspec.json.decode(json.dumps({"environments": [environment]}), type=Setup)

    assert read().environments[0].place == ".venv"
    with pytest.raises(msgspec.ValidationError):
        read(**fields)
