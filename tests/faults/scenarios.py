"""The commands that `inject.py` puts faults into, each with a check of what it could lose."""

import os
import shutil
import tarfile
from pathlib import Path

import tomli_w
from authority import Authority
from msgspec.structs import replace
from world import Scenario, git, kept

from seatledger.charter.entries.payloads import Charter
from seatledger.charter.entries.rules import LATEST
from seatledger.engine import data
from seatledger.seats import Seat
from seatledger.seats.home.datasets import Datasets
from seatledger.seats.home.paths import Home
from seatledger.seats.study import create

ONCE = "exactly once"
NOTE = ["submit", "note", "--text", ONCE]
WEIGHTS = "what training made"
TRAIN = f"""echo {WEIGHTS} > "$SEAT_OUTPUT/weights"; echo '{{"score": 1}}' > "$SEAT_METRICS" """
COMMON = {
    "name": "p",
    "hypothesis": "Nothing is lost.",
    "command": ["sh", "-c", TRAIN],
    "metric": {"name": "score", "goal": "max"},
}
PLAN = COMMON | {"axes": {"model": ["a"]}, "stages": [{"name": "s", "seeds": [1]}]}
SEARCH = COMMON | {"score_command": COMMON["command"], "search": {"editable": ["*.py"], "runs": 9}}
TEXT = "".join(f"line {number}\n" for number in range(3000))


# Studies and entries.


def founded(world, *, remote=False, **charter):
    if remote:
        git("init", "--bare", "remote")
    with Seat.init(world.study, "ada", remote=str(world.folder / "remote") if remote else None) as seat:
        if charter:
            seat.submit("charter", replace(seat.charter(), **charter))
        seat.note("acknowledged long ago")


def with_remote(world):
    founded(world, remote=True)


def moved(world):
    founded(world)
    (world.study / ".git/seat-original").write_text(str(world.folder / "where it was"))


def under_rules_1(world):
    """As the first release founded it."""
    create.found(Home(), world.study, "ada", Charter(rules=1), None)
    world.seat("submit", "note", "--text", "acknowledged long ago")


def with_authority(world):
    founded(world)
    authority = Authority(world.folder.with_name("authority"))
    world.facts.update(url=authority.url, root=authority.root)


def signed_once(mark):
    def check(world):
        kept(times := world.ledger.read_text().count(mark), "its entry")
        assert times == 1, "the retry made a second entry"

    return check


def cut_ledger(world):
    world.ledger.write_bytes(world.acknowledged)


def stamp_holds(world):
    """A retry asks the authority again, so there may be two."""
    kept(b'"kind":"stamp"' in world.ledger.read_bytes(), "the stamp")
    world.seat("verify", "--trust", world.facts["root"])


def remove(pattern):
    def lose(world):
        for path in list(world.folder.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    return lose


# Git and remotes.


def unmirrored(world):
    founded(world)
    git("init", "--bare", "remote")
    git("-C", world.study, "remote", "add", "origin", world.folder / "remote")


def pushed(world, path="ledger/000000.jsonl"):
    return git("-C", world.folder / "remote", "show", f"HEAD:{path}")


def mirrors(world):
    world.seat("mirror")
    assert pushed(world) == world.ledger.read_bytes()


def is_published(world):
    """As the command left it, with no further `seat mirror`."""
    kept(git("-C", world.folder / "remote", "for-each-ref"), "the remote's copy")
    kept(pushed(world).startswith(world.acknowledged), "an entry on the remote")
    assert pushed(world, "documents/report.html").rstrip().endswith(b"</html>")
    mirrors(world)


def unpublish(world):
    shutil.rmtree(world.folder / "remote")
    git("init", "--bare", world.folder / "remote")


def note_is_pushed(world):
    kept(git("-C", world.folder / "remote", "for-each-ref"), "the remote's copy")
    kept(ONCE.encode() in pushed(world), "the note on the remote")
    signed_once(ONCE)(world)
    mirrors(world)


def round_is_published(world):
    is_published(world)
    kept(f'"index":{world.answer["signed"]},'.encode() in pushed(world), "the round")


def checkpoint_can_be_cited(world):
    is_published(world)
    assert world.seat("charter")["closed"]
    (cited := world.folder / "cited").write_text(world.answer["checkpoint"])
    world.seat("verify", "--against", cited)
    kept(
        pushed(world, "checkpoint").split(b"\n")[:3] == cited.read_bytes().split(b"\n")[:3], "the checkpoint"
    )


def only_on_the_remote(world):
    with_remote(world)
    world.acknowledged = world.ledger.read_bytes()
    shutil.rmtree(world.study)


def clone_is_whole(world):
    note_is_pushed(world)
    assert not git("-C", world.study, "ls-files", "--deleted", "--modified")


def damaged(world):
    founded(world)
    world.acknowledged = world.ledger.read_bytes()
    git("-C", world.study, "reset", "--hard")
    with world.ledger.open("a") as file:
        file.write("<<<<<<< junk\n")


def junk_is_kept(world):
    files = [world.ledger, *(it for it in world.study.glob("quarantine/**/*") if it.is_file())]
    kept(
        any(b"<<<<<<< junk" in it.read_bytes() for it in files if it.exists()), "the line that was set aside"
    )


def beyond_repair(world):
    founded(world)
    world.acknowledged = world.ledger.read_bytes()
    world.seat("submit", "note", "--text", "gone with the disk")
    cut_ledger(world)
    remove("home/studies/*/unmirrored*")(world)
    assert not world.works("repair")


def is_recovered(world):
    return b'"kind":"recover"' in world.ledger.read_bytes()


# Keys.


def signs(*name):
    def check(world):
        kept(world.works("submit", "note", "--text", "signed", *name), "the seat's key")

    return check


def founder_can_mirror(world):
    signs()(world)
    world.seat("mirror")


def spare_opens(world):
    kept(world.works("spare", world.folder / "spare.key", "--use", "--as", "ada"), "the spare key")
    assert not list(world.folder.glob(".*")), "a draft of the spare key was left behind"


def locked_out(world):
    founded(world)
    world.seat("spare", "spare.key")
    world.facts["spare"] = Path("spare.key").read_bytes()
    remove("home")(world)


def spare_is_untouched(world):
    kept((world.folder / "spare.key").read_bytes() == world.facts["spare"], "the spare key")


def back_in(world):
    signs("--as", "ada")(world)
    held = [it.read_bytes() for it in (world.folder / "home/keys").iterdir()]
    assert world.facts["spare"] not in held, "a copy of the spare key was left on this machine"


def newcomer_reads_the_code(world):
    signs("--as", "bob")(world)
    remove("home/keys/ada*")(world)
    code_is_shared(world, "--as", "bob")


def unless_admitted(world):
    """A name is admitted only once. If the team's key is still due, the next proposal gives it."""
    return ["propose", "p", "--idea", "another"] if world.entries("seat") else None


# Plans and runs.


def commit(message, **files):
    for name, text in files.items():
        Path(f"{name}.py").write_text(text)
    git("add", "--all")
    git("commit", "--allow-empty", "-m", message)


def with_code(world, **charter):
    founded(world, **charter)
    git("init", "code")
    os.chdir("code")
    commit("Start", train="the start")


def registered(world, plan=PLAN, **charter):
    with_code(world, **charter)
    with Seat() as seat:
        seat.submit("prereg", plan)


def with_plan_file(world):
    with_code(world)
    (world.folder / "plan.toml").write_text(tomli_w.dumps(PLAN))


def code_is_found(world):
    signed_once('"kind":"prereg"')(world)
    os.chdir(world.folder)
    kept(world.works("mirror", "--with-source"), "the way to the pinned code")


def awaiting_approval(world):
    registered(world, review=True)
    world.seat("admit", "eve", "--role", "auditor")


def weights_come_back(world):
    shutil.rmtree(folder := world.folder / "unpacked", ignore_errors=True)
    (receipt,) = world.entries("receipt")
    world.works("get", f"#{receipt['index']}", folder)
    holds_weights(folder)


def holds_weights(folder):
    kept([it.read_text() for it in folder.rglob("weights")] == [f"{WEIGHTS}\n"], "the weights")


def has_one_result(world):
    signed_once('"kind":"receipt"')(world)
    assert [it["payload"]["status"] for it in world.entries("receipt")] == ["completed"]
    world.seat("audit")
    weights_come_back(world)


def finished(world):
    registered(world)
    world.seat("run", "p")
    world.facts["receipt"] = f"#{world.entries('receipt')[0]['index']}"


# The store.


def unsent(world):
    """The store was not mounted during the run, so this machine has the only copy of the weights."""
    (corpus := world.folder / "corpus.txt").write_text(TEXT)
    world.seat("data", "add", "corpus", corpus, "--raw")
    registered(world, PLAN | {"data": ["corpus"]}, store=str(world.folder / "store"))
    world.seat("run", "p")
    (world.folder / "store").mkdir()
    world.facts["files"] = {it.name: it.read_bytes() for it in world.study.glob("artifacts/local/*")}
    world.facts["weights"] = world.entries("receipt")[0]["payload"]["artifacts"]["weights"]["digest"]


def only_in_the_store(world):
    unsent(world)
    world.seat("clean")
    assert not (world.study / "artifacts/local" / world.facts["weights"]).exists()


def every_file_has_a_copy(world):
    """And neither place has half a file under a file's name."""
    for name, content in world.facts["files"].items():
        places = world.study / "artifacts/local" / name, world.folder / "store/seatledger" / name
        copies = [it.read_bytes() for it in places if it.exists()]
        kept(content in copies, "the only copy of an output")
        assert set(copies) == {content}


def store_alone_is_enough(world):
    (world.study / "artifacts/local" / world.facts["weights"]).unlink(missing_ok=True)
    weights_come_back(world)


def store_has_the_data_too(world):
    store_alone_is_enough(world)
    (archive,) = world.folder.glob("store/seatledger/data-*.tar")
    with tarfile.open(archive) as opened:
        assert opened.extractfile("corpus.txt").read() == TEXT.encode()


def disk_is_freed(world):
    assert not (world.study / "artifacts/local" / world.facts["weights"]).exists()
    store_alone_is_enough(world)


def machine_alone_is_enough(world):
    remove("store/*")(world)
    weights_come_back(world)


# Data.


def with_data(world):
    founded(world)
    Path("old.txt").write_text(TEXT.upper())
    Path("new.txt").write_text(TEXT)
    world.facts["digests"] = [world.seat("data", "add", it, f"{it}.txt")["digest"] for it in ("new", "old")]
    world.seat("data", "add", "corpus", "old.txt")
    remove(f"home/data/store/{world.facts['digests'][0]}")(world)
    remove("home/data/new.json")(world)


def data_is(*choices):
    """The name leads to whole data, which is the new (0) or the old (1)."""

    def check(world):
        kept(Path("new.txt").read_text() == TEXT, "the user's file")
        (path,) = (Path(it.prepared) for it in Datasets(Home()).all() if it.name == "corpus")
        kept(path.exists(), "the data that the name led to")
        digests = {data.prepared(path).load(it)[1] for it in ("train", "test")}
        assert digests in [{world.facts["digests"][it]} for it in choices]

    return check


# Searches.


def with_an_idea(world, remote=False):
    registered(world, SEARCH, remote=remote)
    commit("Try", train="an idea", helper="a new file")


def with_an_idea_to_share(world):
    with_an_idea(world, remote=True)


def proposed(world, remote=False):
    with_an_idea(world, remote)
    world.facts["candidate"] = f"#{world.seat('propose', 'p', '--idea', ONCE)['index']}"


def proposed_to_a_team(world):
    proposed(world, remote=True)
    commit("Try again", train="another idea")


def code_is_kept(world, *options):
    index = world.entries("candidate")[0]["index"]
    kept("+an idea" in world.attempt("show", f"#{index}", *options)[1], "the candidate's code")


def proposed_once(world):
    signed_once(ONCE)(world)
    code_is_kept(world)


def code_is_shared(world, *name):
    """Another clone has only what was encrypted and pushed."""
    git("clone", world.folder / "remote", other := world.folder / "other")
    code_is_kept(world, "--study", other, *name)


def shared_once(world):
    proposed_once(world)
    code_is_shared(world)


def with_own_work(world):
    proposed(world)
    git("reset", "--hard", "HEAD~")
    commit("Mine", train="my own idea", mine="my own file")
    world.facts["commit"] = git("rev-parse", "HEAD").strip()
    Path("notes.txt").write_text("not committed")


def own_work_is_kept(world):
    kept(Path("notes.txt").exists() and Path("notes.txt").read_text() == "not committed", "the user's file")
    kept(world.facts["commit"] in git("rev-list", "HEAD"), "the user's commit")


def after_an_interrupted_merge(world):
    """What git and then `seat checkout` ask for. Seatledger removes no lock in a user's own repository."""
    for lock in Path(".git").rglob("*.lock"):
        lock.unlink()
    git("add", "--all", "--", "*.py")
    git("stash")


def is_checked_out(world):
    own_work_is_kept(world)
    assert {it.name: it.read_text() for it in Path().glob("*.py")} == {
        "train.py": "an idea",
        "helper.py": "a new file",
    }
    assert git("status", "--porcelain") == b"?? notes.txt\n"


SCENARIOS = {
    "init": Scenario(
        lambda world: None,
        ["init", "study", "--as", "ada"],
        founder_can_mirror,
        remove("home/keys/*"),
        is_whole=lambda world: world.ledger.exists(),
        retry=lambda world: ["status"] if world.ledger.exists() else None,
    ),
    "clone": Scenario(
        only_on_the_remote,
        ["clone", "remote", "study", "--as", "ada"],
        clone_is_whole,
        unpublish,
        is_whole=lambda world: world.answer is not None,
        by_hand=remove("study"),
        then=tuple(NOTE),
        is_long=True,
    ),
    "submit": Scenario(founded, NOTE, signed_once(ONCE), cut_ledger),
    "submit-remote": Scenario(with_remote, NOTE, note_is_pushed, unpublish),
    "submit-moved": Scenario(moved, NOTE, signed_once(ONCE), cut_ledger),
    "submit-prereg": Scenario(
        with_plan_file,
        ["submit", "prereg", "../plan.toml"],
        code_is_found,
        cut_ledger,
        folder="code",
    ),
    "approve": Scenario(
        awaiting_approval, ["approve", "p", "--as", "eve"], signed_once('"kind":"approve"'), cut_ledger
    ),
    "upgrade": Scenario(under_rules_1, ["upgrade"], signed_once(f'"rules":{LATEST.version}'), cut_ledger),
    "stamp": Scenario(with_authority, ["stamp", "{url}"], stamp_holds, cut_ledger),
    "admit": Scenario(
        proposed_to_a_team,
        ["admit", "bob", "--role", "researcher"],
        newcomer_reads_the_code,
        remove("home/keys/bob*"),
        retry=unless_admitted,
        folder="code",
    ),
    "rotate": Scenario(founded, ["rotate"], signs(), remove("home/keys/ada+*"), always=signs()),
    "spare": Scenario(founded, ["spare", "spare.key"], spare_opens, remove("spare.key")),
    "spare-use": Scenario(
        locked_out,
        ["spare", "spare.key", "--use", "--as", "ada"],
        back_in,
        remove("home/keys/*"),
        always=spare_is_untouched,
    ),
    "data-add": Scenario(
        with_data,
        ["data", "add", "corpus", "new.txt"],
        data_is(0),
        remove("home/data/store/*"),
        always=data_is(0, 1),
        is_long=True,
    ),
    "run": Scenario(
        registered, ["run", "p"], has_one_result, remove("study/artifacts/local/*"), is_long=True
    ),
    "get": Scenario(
        finished,
        ["get", "{receipt}", "files"],
        lambda world: holds_weights(world.folder / "files"),
        remove("study/artifacts/local/*"),
        always=weights_come_back,
        by_hand=remove("files"),
        is_long=True,
    ),
    "store-send": Scenario(
        unsent,
        ["store", "send"],
        store_has_the_data_too,
        remove("store/*"),
        always=every_file_has_a_copy,
        is_long=True,
    ),
    "store-fetch": Scenario(
        only_in_the_store,
        ["store", "fetch"],
        machine_alone_is_enough,
        remove("study/artifacts/local/*"),
        always=every_file_has_a_copy,
        is_long=True,
    ),
    "clean": Scenario(
        unsent, ["clean"], disk_is_freed, remove("store/*"), always=every_file_has_a_copy, is_long=True
    ),
    "propose": Scenario(
        with_an_idea,
        ["propose", "p", "--idea", ONCE],
        proposed_once,
        remove("study/artifacts/*"),
        folder="code",
    ),
    "propose-remote": Scenario(
        with_an_idea_to_share,
        ["propose", "p", "--idea", ONCE],
        shared_once,
        remove("home/keys/*"),
        folder="code",
    ),
    "checkout": Scenario(
        with_own_work,
        ["checkout", "p", "{candidate}"],
        is_checked_out,
        remove("code/notes.txt"),
        always=own_work_is_kept,
        by_hand=after_an_interrupted_merge,
        folder="code",
    ),
    "conclude": Scenario(proposed, ["conclude", "p"], signed_once('"kind":"conclude"'), cut_ledger),
    "mirror": Scenario(unmirrored, ["mirror"], is_published, unpublish),
    "round": Scenario(unmirrored, ["watch", "--once"], round_is_published, unpublish, is_long=True),
    "close": Scenario(unmirrored, ["close"], checkpoint_can_be_cited, unpublish, then=("status",)),
    "repair": Scenario(
        damaged,
        ["repair"],
        junk_is_kept,
        remove("study/quarantine"),
        always=junk_is_kept,
        is_whole=lambda world: False,
    ),
    "recover": Scenario(
        beyond_repair,
        ["recover", "--reason", ONCE],
        signed_once(ONCE),
        cut_ledger,
        is_whole=is_recovered,
    ),
}
