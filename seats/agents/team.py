"""What a user asks of the launcher."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ...ledger.errors import InputError
from ..home.launches import AgentRole
from .presets import Program, program_named

GPU = "gpu"


class Team(msgspec.Struct, frozen=True, kw_only=True):
    """The options of `seat agents`."""

    # Each is a preset's name or a command, and is started `count` times in `role`.
    agents: list[str]
    count: int = 1
    role: AgentRole = "researcher"
    # One more agent, which audits the others.
    auditor: str = ""
    model: str = ""
    hours: float | None = None
    dollars: float | None = None
    # For how many minutes an agent may be silent. The launcher's other waits are in proportion to this.
    patience: float = 15.0
    # What agents are given beyond their clone: "gpu", a VARIABLE or a path.
    grants: list[str] = []
    # These are for the runs.
    device: str | None = None
    jobs: int | None = None

    def members(self) -> list[tuple[Program, AgentRole]]:
        """List each agent's program and role, and refuse options that cannot be kept."""
        if not self.agents or self.count < 1:
            raise InputError("--agent: name a preset such as claude, or a command as in 'my-agent {prompt}'")
        for name in ("hours", "dollars", "patience"):
            if (value := getattr(self, name)) is not None and not 0 < value < 1e9:
                raise InputError(f"--{name}: it must be above 0, not {value:g}")
        for word in self.grants:
            if word != GPU and word not in self.variables and word[:1] not in ("~", "/", "."):
                raise InputError(f"--grant: {word!r} is none of gpu, a VARIABLE, or a path from /, ~ or .")
        if absent := [path for path in self.paths if not path.exists()]:
            raise InputError(f"--grant: there is no file or folder {absent[0]}")
        members = [(program_named(agent), self.role) for agent in self.agents for _ in range(self.count)]
        members += [(program_named(self.auditor), "auditor")] if self.auditor else []
        for program, _ in members:
            if self.dollars and not (program.reports_dollars or _takes(program, "{dollars}")):
                raise InputError(
                    f"--dollars cannot be kept, since {program.name} reports no cost; use --hours. A command "
                    "of your own can take {dollars}, and print what it has spent as a `seat_usage` line"
                )
        if self.model and not any(own.model_arguments or _takes(own, "{model}") for own, _ in members):
            raise InputError("--model: put {model} in the agent's command, where it takes the model's name")
        return members

    @property
    def variables(self) -> list[str]:
        return [word for word in self.grants if re.fullmatch(r"[A-Z_][A-Z0-9_]*", word)]

    @property
    def paths(self) -> list[Path]:
        return [Path(word).expanduser().resolve() for word in self.grants if word[:1] in ("~", "/", ".")]

    @property
    def given(self) -> list[str]:
        """The grants as the ledger has them. It is public, so it gets no path."""
        variables = [f"the variable {name}" for name in self.variables]
        return ["the GPU"] * (GPU in self.grants) + variables + ["more files"] * bool(self.paths)

    def options(self) -> Iterator[str]:
        """Spell it as options of `seat agents`."""
        for name, value in msgspec.structs.asdict(self).items():
            flag = {"agents": "agent", "grants": "grant"}.get(name, name)
            values = value if isinstance(value, list) else [value]
            yield from (f"--{flag}={each}" for each in values if each)


def _takes(program: Program, placeholder: str) -> bool:
    return any(placeholder in argument for argument in program.arguments)
