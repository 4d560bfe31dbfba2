"""Renders a study's `documents/`, or checks them against the ledger."""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ... import templates
from ...charter.admission.plans import test_sets
from ...charter.results.overview import Overview, PlanReport, lasting, setting, witnessed
from ...charter.results.tries import other_tries
from ...charter.state.records import RoundDay, RoundRecord, SeatActivity
from ...ledger import disk
from ...ledger.checkpoint import Head
from ...ledger.errors import InputError
from ...ledger.store import Tip
from ...templates.documents import render_context, render_plan, render_rounds, render_study
from ...templates.paper import render_paper
from ...templates.rendering import Renderer
from ...templates.sections.answer import Brief
from ...templates.sections.links import PAGE, plan_folder
from ...templates.sections.methods import cited_size
from ...templates.sections.rounds import RoundsPage, rounds_pages
from ..study.artifacts import Artifacts
from ..study.study import Study
from .audit import Examiner, examine, files_stamp

# A file here that is no longer rendered is removed. Elsewhere it is someone's own, and a check names it.
_RENDERED_FOLDERS = ("plans/", "rounds/")


class Report(msgspec.Struct):
    page: str
    # Relative to the study.
    documents: list[str]
    # Those that were not what the ledger gives: now rewritten or, in a check, left as they are.
    differing: list[str]


class _Context(msgspec.Struct, array_like=True):
    """What a rendered plan says of the rest of the study, and the stamp of the setting that it came from."""

    stamp: str
    text: str


def report(study: Study, *, check: bool = False) -> tuple[Report, Head, Tip]:
    """Also says which head the documents show. A check trusts nothing that was rendered before."""
    return examine(study, lambda it: (_Press(it, check).run(), it.state.head, it.state.tip), afresh=check)


def report_page(study: Study) -> str:
    """Give `report.html` as it would be now, and write no document."""
    return examine(study, lambda examiner: _Press(examiner, check=True).study_pages()[PAGE].decode())


def checked(study: Study, fetched: Callable[[], Study], notice: Callable[[str], None]) -> Report:
    """Check the documents as they stand here. If they differ, fetch, and check any that have come since.

    In remote order a clone takes entries as they are signed, and their documents only after the next mirror.
    """
    found, head, _ = report(study, check=True)
    if not found.differing:
        return found
    before = files_stamp(study.folder / "documents")
    if (
        fetched().read(lambda state: state.size) != head.size
        or files_stamp(study.folder / "documents") != before
    ):
        found, head, _ = report(study, check=True)
    front = study.folder / "documents/README.md"
    shown = cited_size(front.read_text(errors="replace")) if front.is_file() else None
    if shown is not None and shown < head.size:
        notice(
            f"the documents say that they show the first {shown:,} of the ledger's {head.size:,} entries, "
            "so they may only be waiting for the next `seat mirror`"
        )
    return found


def paper(study: Study, folder: Path, plan: str | None) -> list[str]:
    """Writes what a paper needs of one plan or of all, each in a folder of its name. Returns the files."""
    if folder.resolve().is_relative_to((study.folder / "documents").resolve()):
        raise InputError(f"{folder} is in the study's documents/, which `seat report` rewrites; name another")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder")

    def render(examiner: Examiner) -> dict[Path, bytes]:
        state, whole, files = examiner.state, setting(examiner.state), dict[Path, bytes]()
        names = list(whole.plans) if plan is None else [state.plan(plan).key]
        audit, read = lasting(examiner.audit(names)), Artifacts(study.folder).read
        for name in names:
            said = PlanReport(whole.of(name), examiner.results(name), audit.plans[name], audit.of(name))
            own = render_paper(said, read, study.folder / "templates", state.head.size, state.head.root)
            files |= {folder / name / file: content for file, content in own.items()}
        return files

    files = examine(study, render)
    for path, content in files.items():
        disk.replace(path, content)
    return sorted(map(str, files))


class _Press:
    """Renders one plan at a time, and only those whose entries or files have changed."""

    def __init__(self, examiner: Examiner, check: bool) -> None:
        self._examiner, self._state, self._check = examiner, examiner.state, check
        self._folder, self._overrides = (
            examiner.study.folder / "documents",
            examiner.study.folder / "templates",
        )
        found = [self._folder, *self._folder.rglob("*")]
        if link := next(filter(Path.is_symlink, found), None):
            raise InputError(f"{link} is a symbolic link; remove it")
        self._present = examiner.digests(
            self._folder, (it for it in found if it.is_file() and it.name[0] != ".")
        )
        self._wanted: dict[str, str] = {}
        self._looks = files_stamp(Path(templates.__file__).parent) + files_stamp(self._overrides)
        self._setting = setting(self._state)
        self._audit = lasting(examiner.audit(self._setting.plans))
        self._context_stamp = _digest(replace(self._setting, cases=[]))
        # A study's own template may show any of the setting, anywhere.
        self._is_restyled = any(self._overrides.glob("*.j2"))
        # Links between plans are alike from every plan's folder, and a plan does not link to itself.
        self._renderer = Renderer(self._overrides, plan_folder("*"))
        self._stamps = {name: self._stamp(name) for name in self._setting.plans}
        self._sections: dict[str, str] = {}
        self._briefs: dict[str, Brief] = {}

    def run(self) -> Report:
        state = self._state
        for name in self._setting.plans:
            self._plan(name)
        for page in rounds_pages(state.view.scan(RoundDay)):
            # No later entry changes what it shows of the setting: findings' titles and seats' roles.
            self._part(page.path, f"{self._looks} {page.size}", partial(self._render_rounds, page))
        self._put(self.study_pages())

        names = sorted(self._present.keys() | self._wanted.keys())
        differing = [name for name in names if self._present.get(name) != self._wanted.get(name)]
        for name in differing:
            if name not in self._wanted and name.startswith(_RENDERED_FOLDERS) and not self._check:
                (self._folder / name).unlink()
        documents, differing = (
            [f"documents/{it}" for it in each] for each in (sorted(self._wanted), differing)
        )
        return Report(str(self._folder / "report.html"), documents, differing)

    def study_pages(self) -> dict[str, bytes]:
        state, head = self._state, self._state.head
        time, activity = state.entry(head.size - 1).body.time, state.view.scan(SeatActivity)
        overview = Overview(
            self._setting, head.size, head.root, time, witnessed(state), state.plans(), activity, self._audit
        )
        return render_study(overview, self._section, self._brief, self._overrides)

    def _stamp(self, plan: str) -> str:
        setting, pinned = self._setting, test_sets(self._state.matrix(self._state.plan(plan)))
        opened = [(it.digest, it.confirmations) for it in setting.test_sets if it.digest in pinned]
        # An altered artifact changes the audit with no new entry.
        tries = other_tries(setting.footings, plan)
        shown = (setting.of(plan).cases, [it for it in opened if it[1]], tries, self._audit.of(plan))
        rest = self._context_stamp if self._is_restyled else ""
        return f"{self._looks} {self._state.stamp(plan)} {_digest(shown)} {rest}"

    def _plan(self, name: str) -> None:
        key, stamp, readme = f"plan {name}", self._stamps[name], f"{plan_folder(name)}/README.md"
        files, context = self._examiner.recall(key, stamp, tuple[dict[str, str], _Context]) or ({}, None)
        if context and files.items() <= self._present.items():
            if context.stamp == self._context_stamp:
                self._wanted |= files
                return
            old, now = (self._folder / readme).read_bytes(), self._context(name, html=False)
            if sha256(old).hexdigest() == files[readme] and (new := _swapped(old.decode(), context, now)):
                self._wanted |= files
                self._examiner.learn(key, stamp, (files | self._put({readme: new.encode()}), now))
                return
        self._examiner.learn(
            key, stamp, (self._put(self._render_plan(name)), self._context(name, html=False))
        )

    def _context(self, name: str, *, html: bool) -> _Context:
        text = "" if self._is_restyled else render_context(self._setting, name, self._renderer, html=html)
        return _Context(self._context_stamp, text)

    def _part(self, key: str, stamp: str, render: Callable[[], dict[str, bytes]]) -> None:
        known = self._examiner.recall(key, stamp, dict[str, str])
        if known and known.items() <= self._present.items():
            self._wanted |= known
        else:
            self._examiner.learn(key, stamp, self._put(render()))

    def _put(self, files: dict[str, bytes]) -> dict[str, str]:
        digests = {name: sha256(data).hexdigest() for name, data in files.items()}
        for name, data in files.items():
            if self._present.get(name) != digests[name] and not self._check:
                disk.replace(self._folder / name, data)
        self._wanted |= digests
        return digests

    def _render_plan(self, name: str) -> dict[str, bytes]:
        examiner, audit = self._examiner, self._audit
        said = PlanReport(self._setting.of(name), examiner.results(name), audit.plans[name], audit.of(name))
        rendered = render_plan(said, Artifacts(examiner.study.folder).read, self._overrides)
        self._keep_section(name, rendered.html, self._context(name, html=True))
        self._briefs[name] = rendered.brief
        examiner.learn(f"brief {name}", self._stamps[name], rendered.brief)
        return rendered.files

    def _render_rounds(self, page: RoundsPage) -> dict[str, bytes]:
        rounds = [it for key in page.keys if (it := self._state.view.get(RoundRecord, key))]
        return render_rounds(self._setting, page, rounds, self._overrides)

    def _section(self, name: str) -> str:
        if name not in self._sections:
            known = self._examiner.recall(f"section {name}", self._stamps[name], tuple[str, _Context])
            if known and known[1].stamp == self._context_stamp:
                return known[0]
            if known and (html := _swapped(*known, now := self._context(name, html=True))):
                self._keep_section(name, html, now)
            else:
                self._render_plan(name)
        return self._sections[name]

    def _brief(self, name: str) -> Brief:
        if name not in self._briefs:
            if known := self._examiner.recall(f"brief {name}", self._stamps[name], Brief):
                return known
            self._render_plan(name)
        return self._briefs[name]

    def _keep_section(self, name: str, html: str, context: _Context) -> None:
        self._sections[name] = html
        self._examiner.learn(f"section {name}", self._stamps[name], (html, context))


def _swapped(text: str, old: _Context, new: _Context) -> str | None:
    """None if it is not clear where the old one stands."""
    return text.replace(old.text, new.text) if text.count(old.text) == 1 else None


def _digest(value: object) -> str:
    return sha256(msgspec.msgpack.encode(value)).hexdigest()
