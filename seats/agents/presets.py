"""An agent's program, described as data. A preset is an entry of `PRESETS`, and any command works too."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePath

import msgspec

from ...ledger.errors import InputError
from .usage import Usage, claude_usage, codex_usage, opencode_usage, usage_lines

__all__ = ["PRESETS", "Program", "Usage", "program_named", "usage_lines"]


class Program(msgspec.Struct, frozen=True, kw_only=True):
    """How to start a program with no terminal, and how to read what it prints.

    End it with SIGINT before any other signal: Claude Code prints its cost then, and not after SIGTERM.
    """

    # The ledger records this name.
    name: str
    # `{prompt}` stands for the prompt. With none, the prompt is the standard input. `{seat}` stands for the
    # path of the `seat` command inside the sandbox.
    arguments: tuple[str, ...]
    # These are added when the user names a model, which `{model}` stands for.
    model_arguments: tuple[str, ...] = ()
    # These are added under `--dollars`, and `{dollars}` stands for what this start may still spend.
    budget_arguments: tuple[str, ...] = ()
    # Files, from the home folder. `logins.copied_files` makes the copies for the agent's own home folder.
    settings: tuple[str, ...] = ()
    # The same, for JSON files that hold secrets. No proposal or note may hold a secret from them.
    credential_files: tuple[str, ...] = ()
    # If such a file also holds logins to other services, these are the only keys of it that are copied.
    login_keys: tuple[str, ...] = ()
    # For a folder of those files, this is the variable with which the user may have moved it.
    moved_by: Mapping[str, str] = {}
    # This ends the sentence "For a login that lasts, …".
    lasting_login: str = ""
    # The user's variables that it is given, with shell wildcards.
    variables: tuple[str, ...] = ()
    # The same, for variables that hold secrets.
    credential_variables: tuple[str, ...] = ()
    # These are set, over the user's.
    sets: Mapping[str, str] = {}
    # It is given the lines that one start has printed so far, on both streams, and must never raise.
    read_usage: Callable[[Iterable[str]], Usage] = usage_lines
    # Whether `read_usage` gives a cost. `--dollars` is refused if it does not.
    reports_dollars: bool = False
    # If this is found at the end of the output of a start that did nothing, the launcher waits and retries.
    rate_limit: str = (
        r"(?i)rate.?limit|too many requests|usage limit|overloaded|\b(status|error|http)\W+429\b"
    )

    def command(self, prompt: str, seat: str, model: str = "", dollars: float | None = None) -> list[str]:
        """Fill in the arguments, in one pass, so that braces in a prompt stay as they are."""
        values = {"prompt": prompt, "seat": seat, "model": model, "dollars": f"{max(dollars or 0, 1e-4):.4f}"}
        more = (*self.model_arguments * bool(model), *self.budget_arguments * (dollars is not None))
        # Options go before a prompt that is the last argument.
        end = len(self.arguments) - (self.arguments[-1] == "{prompt}" and bool(more))
        return [
            re.sub(r"\{(prompt|seat|model|dollars)\}", lambda mark: values[mark[1]], argument)
            for argument in (*self.arguments[:end], *more, *self.arguments[end:])
        ]

    @property
    def takes_prompt(self) -> bool:
        return any("{prompt}" in argument for argument in self.arguments)


# Nobody is there to answer a question, so each may use its shell and files freely. The launcher's sandbox
# takes the place of the program's own, which would cut `seat` off from the launcher.
_CLAUDE = Program(
    name="claude",
    arguments=(
        *("claude", "--print", "--output-format=stream-json", "--verbose", "--no-session-persistence"),
        *("--permission-mode=dontAsk", "--allowedTools=Bash,Read,Edit,Write,Glob,Grep,WebFetch,WebSearch"),
        # The user's hooks and MCP servers, such as a connector to their mail, are not for an agent.
        *("--strict-mcp-config", '--settings={"disableAllHooks": true, "sandbox": {"enabled": false}}'),
    ),
    model_arguments=("--model={model}",),
    budget_arguments=("--max-budget-usd={dollars}",),
    settings=(".claude/settings.json",),
    credential_files=(".claude/.credentials.json",),
    login_keys=("claudeAiOauth",),
    moved_by={".claude": "CLAUDE_CONFIG_DIR"},
    lasting_login="run `claude setup-token` and set CLAUDE_CODE_OAUTH_TOKEN, or set ANTHROPIC_API_KEY",
    variables=(
        *("ANTHROPIC_*MODEL", "ANTHROPIC_*BASE_URL", "CLAUDE_CODE_USE_BEDROCK", "AWS_REGION"),
        *("CLAUDE_CODE_DISABLE_*", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DO_NOT_TRACK"),
    ),
    credential_variables=(
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"),
    ),
    # By default it cuts a command off after two minutes, and `seat` may wait longer for a verdict.
    sets={"DISABLE_AUTOUPDATER": "1", "BASH_DEFAULT_TIMEOUT_MS": "600000"},
    read_usage=claude_usage,
    reports_dollars=True,
    # It prints a `rate_limit_event` when all is well, too.
    rate_limit=r'"(api_)?error_status":(429|529)|"error":"rate_limit"',
)
_CODEX = Program(
    name="codex",
    arguments=(
        *("codex", "exec", "--json", "--ephemeral", "--dangerously-bypass-approvals-and-sandbox"),
        # These are the connectors of the user's ChatGPT account.
        "--disable=apps",
        # A login shell would set PATH anew, without `seat`.
        "--config=allow_login_shell=false",
    ),
    model_arguments=("--model={model}",),
    settings=(".codex/config.toml",),
    credential_files=(".codex/auth.json",),
    moved_by={".codex": "CODEX_HOME"},
    lasting_login="set CODEX_API_KEY",
    credential_variables=("CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "OPENAI_API_KEY"),
    read_usage=codex_usage,
)
_OPENCODE = Program(
    name="opencode",
    # With no title it asks a model for one, at a cost that it does not print.
    arguments=(
        *("opencode", "run", "--format=json", "--auto", "--title=seat"),
        # Only its log gives the cause of an error, such as an unknown model.
        *("--print-logs", "--log-level=ERROR"),
    ),
    model_arguments=("--model={model}",),
    settings=(
        ".config/opencode/opencode.json",
        ".config/opencode/opencode.jsonc",
        ".cache/opencode/models.json",
    ),
    credential_files=(".local/share/opencode/auth.json",),
    moved_by={".config": "XDG_CONFIG_HOME", ".cache": "XDG_CACHE_HOME", ".local/share": "XDG_DATA_HOME"},
    lasting_login="give `opencode auth login` an API key",
    variables=("OPENCODE_DISABLE_*",),
    credential_variables=(
        *("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "OPENCODE_API_KEY", "GEMINI_API_KEY"),
    ),
    sets={
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS": "600000",
        # Sharing would publish the transcript. The cost of a subagent's `task` is not printed.
        "OPENCODE_CONFIG_CONTENT": '{"share": "disabled", "permission": {"task": "deny"}}',
    },
    read_usage=opencode_usage,
    reports_dollars=True,
)
_SCRIPT = re.compile(r"[\w.-]+\.(py|m?js|sh)")
PRESETS = {program.name: program for program in (_CLAUDE, _CODEX, _OPENCODE)}


def program_named(agent: str) -> Program:
    """Find what `--agent` means: a preset's name, or a command as a shell would split it."""
    if agent in PRESETS:
        return PRESETS[agent]
    try:
        arguments = shlex.split(agent)
    except ValueError as error:
        raise InputError(f"--agent: {error}") from None
    if not arguments:
        raise InputError(f"--agent takes {', '.join(PRESETS)}, or a command such as 'my-agent {{prompt}}'")
    names = [PurePath(word).name for word in arguments if not word.startswith("-")] or arguments
    # `python agent.py` is named after its script.
    is_script = (
        names[1:] and re.fullmatch(r"python[\d.]*|node|(ba)?sh", names[0]) and _SCRIPT.fullmatch(names[1])
    )
    return Program(name=names[bool(is_script)], arguments=tuple(arguments))
