"""What newcomers do: copy a study, move it, lose their keys, and ask what is wrong."""

import shutil
import subprocess

import pytest

from seatledger.seats import InputError, Refused, Seat
from seatledger.seats.home.keyring import new_key
from support import cli, git, plan


def copy(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)
    return target


def note(study, **how):
    with Seat(study, "ada", **how) as seat:
        return seat.note(f"In {study.name}").body.index


@pytest.mark.parametrize("how", ["whole", "without git", "made by 0.1.0", "before a move"])
def test_a_copy_cannot_strand_its_original(ada, study, tmp_path, how):
    if how == "made by 0.1.0":
        (study / ".git/seat-original").write_bytes(b"")
        cli("status")
    other = copy(study, tmp_path / "copy")
    if how == "without git":
        shutil.rmtree(other / ".git")
    if how == "before a move":
        cli("status", "--study", study := study.rename(tmp_path / "moved"))
    with pytest.raises(Refused, match=f"a copy of {study}"):
        note(other)
    assert note(study) == 1
    assert Seat(other).status().size == 1
    shutil.rmtree(other)
    assert note(study) == 2


def test_a_study_can_be_moved_to_another_disk_or_restored_in_its_place(ada, study, tmp_path):
    moved = copy(study, tmp_path / "moved")
    shutil.rmtree(study)
    assert note(moved) == 1
    aside = moved.rename(tmp_path / "aside")
    cli("status", "--study", aside)
    assert note(copy(aside, moved)) == 2
    with pytest.raises(Refused, match=f"a copy of {moved}"):
        note(aside)


def test_a_scratch_copy_with_a_home_of_its_own_binds_nobody(ada, study, tmp_path):
    (home := tmp_path / "home").mkdir()
    copy(ada.home.folder / "keys", home)
    assert note(copy(study, tmp_path / "scratch"), home=home) == 1
    assert note(study, home=home) == 1


def test_a_spare_key_lets_a_sole_steward_back_in(ada, study, tmp_path):
    assert "seat spare FILE" in cli("init", tmp_path / "another", "--as", "ada").stdout
    with pytest.raises(InputError, match="would be lost"):
        ada.spare(study / "spare.key")
    cli("spare", spare := tmp_path / "spare.key", "--study", study)
    (tmp_path / "thesis").write_text("Years of work")
    assert "exists" in cli("spare", tmp_path / "thesis", "--study", study, expect=2).stderr
    assert ada.spare(spare).body.index == 1
    assert not list(ada.home.folder.glob("keys/spare*"))

    spare.chmod(0o644)
    cli("keygen", "other")
    new = {"home": tmp_path / "new home", "cwd": study}
    assert "--as NAME" in cli("spare", spare, "--use", expect=2, **new).stderr
    assert (
        "not the current key" in cli("spare", ada.home.folder / "keys/other", "--use", expect=2, **new).stderr
    )
    cli("spare", spare, "--use", "--as", "ada", **new)
    cli("admit", "bob", "--role", "researcher", **new)
    assert not list(new["home"].glob("keys/spare*"))
    with pytest.raises(Refused, match="current-key"):
        ada.note("With the lost key")


def test_a_spare_that_was_killed_leaves_no_hidden_key_after_the_next_try(ada, tmp_path):
    spare, draft = tmp_path / "spare.key", tmp_path / ".spare.key.draft"
    # Before its key was admitted. Whoever wrote that draft must not become a steward.
    draft.write_bytes(stray := new_key())
    entry = ada.spare(spare)
    assert spare.read_bytes() != stray
    assert not draft.exists()

    # After it was admitted.
    key = spare.rename(draft).read_bytes()
    assert ada.spare(spare).id == entry.id
    assert spare.read_bytes() == key
    assert not draft.exists()


def test_the_doctor_names_what_is_wrong(ada, study, tmp_path):
    def health(expect=0, **how):
        return {it["name"]: it for it in cli("doctor", "--json", expect=expect, **how).json["parts"]}

    found = health(env={"SEAT_SANDBOX": "off"})
    assert [found[it]["health"] for it in ("study", "sandbox", "keys", "remote")] == ["ok", *["limited"] * 3]
    ada.spare(tmp_path / "spare.key")
    ada.submit("charter", {"store": str(tmp_path / "not/mounted")})
    git(study, "remote", "add", "origin", tmp_path / "remote.git")
    found = health(1)
    assert [found[it]["health"] for it in ("keys", "remote", "store")] == ["ok", "broken", "broken"]
    git(tmp_path, "init", "--bare", "remote.git")
    (tmp_path / "not/mounted").mkdir(parents=True)
    (hook := tmp_path / "remote.git/hooks/pre-receive").write_text("#!/bin/sh\necho protected; exit 1\n")
    hook.chmod(0o755)
    assert "Only `seat mirror` can tell" in health()["remote"]["detail"]
    assert "protected" in cli("mirror", expect=4).stderr
    (ada.home.folder / "keys/ada").chmod(0o644)
    found = health(1)
    assert [
        name for name, it in found.items() if "chmod 600" not in it["detail"] and it["health"] == "broken"
    ] == []
    assert "no study here" in health(home=tmp_path / "new home")["study"]["detail"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"axes": {"model": ["a"], "rate": []}}, r"axes\.rate: "),
        ({"env": {"THREADS": [4]}}, r"env\.THREADS: "),
    ],
)
def test_an_error_names_the_users_own_key(ada, fields, said):
    with pytest.raises(InputError, match=said):
        ada.submit("prereg", plan(**fields))


@pytest.mark.parametrize("text", ['[{"text": "a"}]', ' [\n "a", "b"]', "[]"])
def test_a_json_array_is_called_one(ada, text):
    assert "JSON array" in cli("submit", "note", "-", stdin=text, expect=2).stderr
