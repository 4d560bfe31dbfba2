"""Tells from their names and nesting which folders are splits and which are classes.

Where two readings are likely, it stops and names both. `outer` is the user's word that the outer folders are
the classes.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from ...charter import InputError
from .findings import listed, shortened

_ROLES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev", "eval", "evaluation"], "val"),
    **dict.fromkeys(["test", "tests", "testing", "holdout"], "test"),
    **dict.fromkeys(["pred", "predict", "prediction", "predictions", "unlabeled", "unlabelled"], "other"),
}
# Words that say nothing of what a folder holds.
_FILLER = ("data", "dataset", "image", "images", "img", "imgs", "set", "split")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_RUN_TOGETHER = re.compile(f"({'|'.join(_ROLES)})(?:{'|'.join(_FILLER)})")


class Folder:
    """A folder with pictures somewhere below it."""

    def __init__(self, path: PurePosixPath) -> None:
        self.path, self.name = path, path.name
        self.pictures: list[PurePosixPath] = []
        self.folders: list[Folder] = []
        # Of `seg_train`, the role is "train" and the rest is ["seg"].
        words = [word.lower() for word in _WORD.findall(self.name)]
        words = [match[1] if (match := _RUN_TOGETHER.fullmatch(word)) else word for word in words]
        roles = {_ROLES[word] for word in words if word in _ROLES}
        self.role = roles.pop() if len(roles) == 1 else ""
        self.rest = [word for word in words if word not in _ROLES and word not in _FILLER]

    def __str__(self) -> str:
        return shortened(self.path) if self.name else "the source"

    def walk(self) -> Iterator["Folder"]:
        waiting = [self]
        while waiting:
            yield (folder := waiting.pop())
            waiting += folder.folders

    def all_pictures(self) -> list[PurePosixPath]:
        return [path for folder in self.walk() for path in folder.pictures]

    def unwrapped(self, classes: Collection[str] = ()) -> "Folder":
        """Goes down through folders that only wrap the rest, as in `train/train/cats`."""
        folder = self
        while len(folder.folders) == 1 and (only := folder.folders[0]).folders:
            if _plain(only.name) in classes:
                break
            folder = only
        return folder


class Labelled(NamedTuple):
    """A folder whose pictures are all of one class and one split."""

    folder: Folder
    name: str
    # "train", "val" or "test"; "" if the source has no splits.
    role: str
    # The folder of its split, as the answer names it.
    source: str


class Layout(NamedTuple):
    labelled: list[Labelled]
    # Folders beside the training folder that hold no class folders.
    unlabelled: list[Folder]


def arrange(paths: Iterable[PurePosixPath], outer: bool) -> Layout:
    root = _tree(paths)
    top = root.unwrapped()
    if any(train.folders or not outer for train in _training_folders(top)):
        return _splits_above(top, outer)
    if not outer and len(top.folders) > 1 and any(map(_training_folders, top.folders)):
        return _splits_below(top)
    return Layout([Labelled(each, each.name, "", "") for each in _classes(root, outer)], [])


def _tree(paths: Iterable[PurePosixPath]) -> Folder:
    found: dict[tuple[str, ...], Folder] = {(): Folder(PurePosixPath())}
    for path in paths:
        parts = path.parts[:-1]
        if parts not in found:
            for depth in range(1, len(parts) + 1):
                if parts[:depth] not in found:
                    found[parts[:depth]] = Folder(PurePosixPath(*parts[:depth]))
                    found[parts[: depth - 1]].folders.append(found[parts[:depth]])
        found[parts].pictures.append(path)
    for folder in found.values():
        folder.folders.sort(key=lambda each: each.name)
    return found[()]


def _plain(name: str) -> str:
    return re.sub(r"[ _-]+", " ", name.casefold()).strip()


def _count(folders: Iterable[Folder]) -> int:
    return sum(len(each.pictures) for folder in folders for each in folder.walk())


def _inner_names(folder: Folder) -> set[str]:
    return {_plain(each.name) for each in folder.unwrapped().folders}


def _training_folders(parent: Folder) -> list[Folder]:
    """Find training folders with another split beside them. `bullet_train` beside `test_tube` is a class."""
    others = [each for each in parent.folders if each.role not in ("", "train")]
    return [
        train
        for train in parent.folders
        if train.role == "train"
        and any(
            train.rest == other.rest
            or _inner_names(train) & _inner_names(other)
            or (train.folders and (not train.rest or all(each.role for each in parent.folders)))
            for other in others
        )
    ]


def _splits_above(top: Folder, outer: bool) -> Layout:
    """`SPLIT/CLASS/…`"""
    trains = [each for each in top.folders if each.role == "train"]
    labelled = [
        Labelled(each, each.name, "train", str(train)) for train in trains for each in _classes(train, outer)
    ]
    classes = {each.name for each in labelled}
    known = set(map(_plain, classes))
    splits, unlabelled = list(trains), []
    for folder in top.folders:
        if folder.role in ("val", "test") and (inner := _held_classes(folder, known, outer)):
            names = _as_in_training(folder, inner, classes)
            labelled += [Labelled(each, names[each.name], folder.role, str(folder)) for each in inner]
            splits.append(folder)
        elif folder.role != "train":
            if folder.role not in ("val", "test") and any(_plain(it.name) in known for it in folder.walk()):
                raise InputError(
                    f"{folder} holds pictures of the classes in {trains[0]}, but its name is not that of a "
                    "split; rename it to train, val or test, or move it out"
                )
            unlabelled.append(folder)
    _check_one_of_each(splits)
    # With no test pictures to confirm it, `train` might be a class with sub-folders, and these its fellows.
    strays = [each for each in unlabelled if not each.role]
    if splits == trains and _count(strays) > _count(trains) / 10:
        raise InputError(
            f"{listed(strays)} beside {trains[0]} could be classes or spare pictures; move each into the "
            "training folder, or out of the source"
        )
    return Layout(labelled, unlabelled)


def _splits_below(top: Folder) -> Layout:
    """`CLASS/SPLIT/…`"""
    labelled = []
    for each in top.folders:
        roles = {split.role for split in each.folders}
        is_nested = any(len(split.unwrapped().folders) > 1 for split in each.folders)
        if is_nested or "train" not in roles or not roles <= {"train", "val", "test"}:
            raise _ambiguous(
                f"some folders hold splits, but {each} is not of the form CLASS/train/PICTURES beside "
                "CLASS/test/PICTURES",
                "give every class that form, or add the one folder that holds the data set",
            )
        _check_one_of_each(each.folders)
        labelled += [Labelled(split, each.name, split.role, f"*/{split.role}") for split in each.folders]
    _check_spellings(top.folders)
    spelt = {role: {f"*/{it.folder.name}" for it in labelled if it.role == role} for role in _ROLES.values()}
    return Layout([it._replace(source=listed(spelt[it.role])) for it in labelled], [])


def _check_one_of_each(splits: list[Folder]) -> None:
    """`val` and `valid` join, but `test` and `test_hard` need not measure the same thing."""
    for role in ("train", "val", "test"):
        same = [each for each in splits if each.role == role]
        if len(same) > 1 and (len(same) > 2 or any(each.name.lower() not in _ROLES for each in same)):
            raise InputError(f"{listed(same)} could each be the {role} split; merge them, or keep only one")


def _held_classes(split: Folder, known: set[str], outer: bool) -> list[Folder]:
    """The class folders of a validation or test folder. `test/1.png` and `test/images/1.png` have none."""
    inner = split.unwrapped(known).folders
    if len(inner) == 1 and _plain(inner[0].name) not in known:
        is_wrapper = inner[0].rest in ([], split.rest, ["unknown"]) and not inner[0].name.isdigit()
        inner = [] if is_wrapper else inner
    if inner and not outer:
        _check_loose(split, inner)
    return inner


def _as_in_training(split: Folder, inner: list[Folder], classes: set[str]) -> dict[str, str]:
    """Each folder's class. `No Tumor` in one split is `no_tumor` in another."""
    counts = Counter(map(_plain, classes))
    spellings = {_plain(name): name for name in classes if counts[_plain(name)] == 1}
    names = {it.name: it.name if it.name in classes else spellings.get(_plain(it.name), "") for it in inner}
    if unseen := [name for name, found in names.items() if not found]:
        raise InputError(
            f"{split} has classes with no training images: {listed(unseen)}; the training classes are "
            f"{listed(classes)}. Give a class one name in every split, or remove it"
        )
    return names


def _classes(folder: Folder, outer: bool) -> list[Folder]:
    classes = folder.unwrapped().folders
    if len(classes) < 2:
        raise InputError(
            f"the images in {folder} are not sorted into classes; put each class in a folder of its own, "
            "as labels are not read from file names or tables"
        )
    if not outer:
        _check_loose(folder, classes)
        _check_spellings(classes)
        _check_names(classes)
        _check_nesting(classes)
    return classes


def _ambiguous(cause: str, fix: str) -> InputError:
    return InputError(
        f"{cause}; {fix}. If each outer folder is one class, whatever it holds, add --outer-classes"
    )


def _check_loose(folder: Folder, classes: list[Folder]) -> None:
    inside = _count(classes)
    if (loose := _count([folder]) - inside) > inside:
        raise _ambiguous(
            f"{loose:,} pictures in {folder} are in no class folder, and only {inside:,} are in "
            f"{listed(classes)}",
            "sort the loose ones into classes, or move them out",
        )


def _check_spellings(classes: list[Folder]) -> None:
    counts = Counter(each.name.casefold() for each in classes)
    # In a set of letters, `A` and `a` are two classes.
    if twins := [each for each in classes if counts[each.name.casefold()] > 1 and len(each.name) > 1]:
        raise _ambiguous(f"{listed(twins)} differ only by case", "merge them if they are one class")


def _check_names(classes: list[Folder]) -> None:
    # A train is a vehicle too, and `valid` may be the opposite of `invalid`.
    innocent = {"train", "dev"} | ({"valid"} if any("invalid" in it.rest for it in classes) else set())
    for each in classes:
        splits = [
            it
            for it in each.walk()
            if it.role and not it.rest and (_plain(it.name) not in innocent or (it is each and it.folders))
        ]
        if splits and (splits[0] is each or any(it.role != "train" for it in splits)):
            raise _ambiguous(
                f"{splits[0]} is named like a split, but stands among the classes {listed(classes)}",
                "arrange the pictures as train/CLASS and test/CLASS, or move it out",
            )
        if each.name.lower() in ("data", "dataset", "images", "imgs"):
            raise _ambiguous(
                f"{each} is not named like a class, but stands among the classes {listed(classes)}",
                "add the folder that holds the class folders and no other pictures",
            )


def _check_nesting(classes: list[Folder]) -> None:
    """Sub-folders are part of their class, unless they look like the classes themselves."""
    sizes = {each: _count([each]) for each in classes}
    total, names = sum(sizes.values()), {_plain(each.name) for each in classes}
    inner = {each: _inner_names(each) for each in classes if 2 * len(each.pictures) < sizes[each]}
    counts = Counter(name for each in inner.values() for name in each)
    shared = {name for name, count in counts.items() if count > 1}
    for each, own in inner.items():
        if len(own) < 2:
            continue
        if len(own & shared) > 1 or (own & shared and shared in inner.values()):
            raise _ambiguous(
                f"{listed([it for it in inner if inner[it] & shared])} hold folders of the same names "
                f"({listed(shared)}), so either could be the classes",
                "if the outer ones are splits, rename them to train, val and test, or else add just one",
            )
        if len(own & names) > 1 or sizes[each] > 0.9 * total:
            raise _ambiguous(
                f"{each} looks like a data set of its own, with the classes {listed(own)}",
                "add that folder, or move it out",
            )
