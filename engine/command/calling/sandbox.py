"""Sets up a called candidate's sandbox beside the scorer's, and the stand-ins that lead there.

In the run's folder, for as long as the scorer runs:

    called/candidate/   the candidate's own run folder: its tree, what `command` built, and a copy of {output}
    called/scorer/      the socket, $SEAT_CANDIDATE, and the record of calls
    called/candidate.log   what the candidate printed

The candidate can see only its own.
"""

import json
import os
import posixpath
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ....charter.entries.values import spell
from ...errors import SetupError, reason, writing
from ...files import beside, tree
from ...job import OUTPUT, CommandJob
from ..arguments import names_in
from ..invocation import invocation
from ..output.advice import wanted_grants
from ..output.written import Written
from ..view import CommandView, foreign, open_view
from .record import Calls, read_calls
from .seat_calls import link

_KEPT_BYTES = 1 << 20
_PACKAGE = Path(link.__file__).parent
_ENTRY = "import sys; sys.path.append({folder!r}); from seat_calls.{module} import main; main()"
_STAND_IN = """\
# This stands in for the candidate's file, which runs in a sandbox of its own.
if {folder!r} not in __import__("sys").path:
    __import__("sys").path.append({folder!r})
__import__("seat_calls.stand_in").stand_in.become(globals(), {path!r})
"""


class CalledCandidate:
    """Make one before the scorer's view is finished, `start` it before the scorer, and `close` it after."""

    def __init__(self, job: CommandJob, scorer: CommandView, written: Written, told: Path) -> None:
        """The scorer is `told` of its output by that path."""
        assert job.called and job.pins.source
        self._folder = Path(job.folder).resolve() / beside.CALLED / "candidate"
        self._job, self._scorer_command = _candidates_job(job, self._folder), job.command
        self.log = self._folder.with_name("candidate.log")
        self._starter: subprocess.Popen[bytes] | None = None
        self._lend_build()
        self._view = view = open_view(self._job, job.pins.source)
        access = view.isolation.access
        access.has_own_processes = True
        # The supervisor trusts what it keeps in this folder.
        access.show(self._folder, self._folder)
        access.show(view.copy, view.copy, writable=True)
        with writing():
            # The scorer may put its own things in {output}, so the candidate's is a copy at the same path.
            shutil.copytree(written.output, self._folder / OUTPUT, symlinks=True)
            self._output = told if view.isolation.can_mount else self._folder / OUTPUT
            access.show(self._folder / OUTPUT, self._output, writable=True)
            if scorer.isolation.can_mount:
                scorer.isolation.access.hide(self._folder)
            # Only Linux can reach a socket in a deep folder.
            self._ours = (
                self._folder.with_name("scorer") if sys.platform == "linux" else Path(tempfile.mkdtemp())
            )
            self._write_scorers_side(job, scorer, written._replace(output=told))
            if job.foreign:
                scorer.isolation.access.show(self._ours, self._ours, writable=True)
            shutil.copytree(_PACKAGE, self._folder / _PACKAGE.name)
        own = written._replace(output=self._output, metrics=self._output / written.metrics.name)
        arguments, variables = invocation(self._job, view, own)
        view.finish(arguments[0], variables)
        self._variables = view.adapt(variables)

    def _lend_build(self) -> None:
        """What `command` wrote beside the code goes into the candidate's tree, and not into the scorer's."""
        run = self._folder.parents[1]
        with writing():
            shutil.rmtree(self._folder.parent, ignore_errors=True)
            self._folder.mkdir(parents=True)
            for name in (beside.BESIDE, beside.REPLACED):
                with suppress(FileNotFoundError):
                    (run / name).rename(self._folder / name)

    def _write_scorers_side(self, job: CommandJob, scorer: CommandView, written: Written) -> None:
        assert job.called and job.pins.source
        ours = self._ours
        shutil.copytree(_PACKAGE, ours / _PACKAGE.name)
        (ours / link.TALLIES).mkdir()
        (ours / link.NAMES).touch()
        paths = [
            posixpath.normpath(posixpath.join(job.pins.source.folder, name)) for name in job.called.modules
        ]
        settings = {
            "modules": "\0".join(paths),
            "scorer_root": scorer.root,
            "candidate_root": self._view.root,
            "scorer_output": written.output,
            "candidate_output": self._output,
            "candidate_package": self._folder,
            "scorer_log": Path(job.folder).resolve() / job.log,
            "candidate_log": self.log,
        }
        (ours / link.SETTINGS).write_text(json.dumps({name: str(path) for name, path in settings.items()}))
        launcher = shlex.join(_our_python(ours, "launcher"))
        (ours / "candidate").write_text(f'#!/bin/sh\nexec {launcher} "$@"\n', errors="surrogateescape")
        (ours / "candidate").chmod(0o755)
        for path in paths:
            (file := tree.make_way(scorer.copy, path)).unlink(missing_ok=True)
            file.write_text(_STAND_IN.format(folder=str(ours), path=path), "utf-8")

    def scorer_variables(self, variables: dict[str, str]) -> dict[str, str]:
        own = {"SEAT_CANDIDATE": str(self._ours / "candidate")}
        if any(_PACKAGE.name in word for word in self._scorer_command):
            own["PYTHONPATH"] = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), str(self._ours)]))
        return own

    def start(self) -> None:
        """This returns once the sandbox takes requests, so that setting it up is on nobody's clock."""
        view, (heard, said) = self._view, os.pipe()
        prefix, outer = foreign.entrance(self._job, view.isolation.prefix(view.cwd), self._variables)
        try:
            with link.open_socket(str(self._ours), listens=True) as listener, self.log.open("ab") as log:
                files = [listener.fileno(), said]
                self._starter = subprocess.Popen(
                    [*prefix, *_our_python(self._folder, "starter"), *map(str, files)],
                    cwd=None if prefix else view.cwd,
                    env=outer,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=files,
                    start_new_session=True,
                )
        except OSError as error:
            raise SetupError(
                f"the candidate's sandbox cannot be started ({reason(error)})", str(error)
            ) from None
        finally:
            os.close(said)
        with os.fdopen(heard, "rb") as ready:
            if not ready.read(1):
                raise SetupError(
                    "the candidate's sandbox cannot be set up", self.log.read_text(errors="replace")
                )

    def calls(self) -> Calls:
        """Call this once all processes have ended."""
        assert self._job.called
        calls = read_calls(self._ours)
        if not (calls.fault or calls.names) and self._job.called.is_required:
            return calls._replace(fault="the scorer did not call the candidate")
        return calls

    def prepend_output(self, log: Path, offset: int) -> None:
        """Put the end of what the candidate printed before what the scorer did, which begins at `offset`."""
        with self.log.open("rb") as theirs, log.open("r+b") as both:
            theirs.seek(max(0, self.log.stat().st_size - _KEPT_BYTES))
            if printed := theirs.read().rstrip(b"\n"):
                both.seek(offset)
                scorers = both.read()
                both.seek(offset)
                both.write(printed + b"\n" + scorers)

    def lacking(self, output: str) -> str:
        return wanted_grants(self._job, self._view, self._variables, output)

    def close(self) -> None:
        """The supervisor ends every process of a scorer that has started. This is for one that has not."""
        if self._starter and self._starter.poll() is None:
            self._starter.kill()
            self._starter.wait()
        self._view.isolation.close()
        with suppress(OSError):
            beside.move_out(self._folder, self._job.spares)
            beside.open_up(self._folder)
        for folder in (self._ours, self._folder.parent):
            shutil.rmtree(folder, ignore_errors=True)


def _candidates_job(job: CommandJob, folder: Path) -> CommandJob:
    """It sees what it would in training. Whatever it is sent of sealed data, it cannot send on."""
    assert job.called
    called, sees_sealed = job.called, any(f"data.{name}" in names_in(job.command) for name in job.sealed)
    return replace(
        job,
        phase="train",
        command=job.command[:1],
        folder=str(folder),
        values=called.values,
        changes=called.changes,
        files=called.files,
        grants=replace(called.grants, network=False) if sees_sealed else called.grants,
        # A smoke gives the scorer unsealed data under a sealed name, and that is no reason to hide it.
        data=job.data | job.sealed if job.smoke else job.data,
        # A scorer draws its inputs from the seed, which the ledger holds too.
        env={name: text for name, text in job.env.items() if "seed" not in names_in([spell(text)])},
        hidden=[*job.hidden, *job.read_only, job.folder],
        read_only=[],
    )


def _our_python(folder: Path, module: str) -> list[str]:
    code = _ENTRY.format(folder=str(folder), module=module)
    return [os.path.realpath(sys.executable), "-I", "-S", "-c", code]
