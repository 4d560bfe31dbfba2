"""What is read from each preset's output, and what an agent gets of the user's login."""

import json

import pytest

from seatledger.ledger.errors import InputError
from seatledger.seats.agents.logins import copied_files, login_notice
from seatledger.seats.agents.presets import PRESETS, Usage, program_named

NOISE = ["a warning", "{", '{"type": "result", "total_cost_usd": -4}', '{"a": "\ud800"}', '{"a":' * 5000, ""]


def read(name, *events):
    return program_named(name).read_usage([*NOISE, *map(json.dumps, events), *NOISE])


@pytest.mark.parametrize("name", [*PRESETS, "my-agent"])
def test_output_with_no_usage_reports_none(name):
    assert read(name, {"seat_usage": {"dollars": -1}}) == Usage()


def test_any_program_may_print_its_totals():
    totals = [{"seat_usage": {"model": "small", "dollars": dollars}} for dollars in (1, 2.5)]
    assert read("my-agent", *totals) == Usage("small", dollars=2.5)


def test_claude_has_no_cost_until_its_result():
    tokens = {"input_tokens": 10, "cache_read_input_tokens": 5, "output_tokens": 1}
    block = {"type": "assistant", "message": {"id": "a", "usage": tokens}}
    began = [{"type": "system", "model": "large"}, block, block]
    assert read("claude", *began) == Usage("large", 15)
    totals = {"inputTokens": 10, "cacheReadInputTokens": 5, "cacheCreationInputTokens": 2, "outputTokens": 7}
    result = {"type": "result", "total_cost_usd": 0.5, "modelUsage": {"large": totals, "small": totals}}
    assert read("claude", *began, result | {"total_cost_usd": 0.1}, result) == Usage("large", 34, 14, 0.5)


def test_codex_counts_cached_tokens_once():
    tokens = {"input_tokens": 12, "cached_input_tokens": 2, "output_tokens": 5}
    assert read("codex", {"type": "turn.completed", "usage": tokens}) == Usage("", 12, 5)


def test_opencode_adds_its_steps_and_an_unknown_price_is_no_cost():
    def step(name, cost):
        tokens = {"input": 10, "output": 3, "reasoning": 1, "cache": {"read": 2, "write": 4}}
        return {"type": "step_finish", "part": {"id": name, "cost": cost, "tokens": tokens}}

    assert read("opencode", step("a", 0.25), step("a", 0.25), step("b", 0.5)) == Usage("", 32, 8, 0.75)
    assert read("opencode", step("a", 0)) == Usage("", 16, 4)


def test_a_budget_is_never_rounded_to_nothing():
    assert PRESETS["claude"].command("", "seat", dollars=1e-9)[-1] == "--max-budget-usd=0.0001"


@pytest.mark.parametrize(
    ("name", "login"),
    [
        ("claude", {"claudeAiOauth": {"accessToken": "KEPT", "refreshToken": "LEFT"}, "mcpOAuth": "LEFT"}),
        ("codex", {"tokens": {"access_token": "KEPT", "refresh_token": "LEFT"}}),
        ("opencode", {"openai": {"type": "oauth", "access": "KEPT", "refresh": "LEFT"}}),
    ],
)
def test_a_copied_login_cannot_be_renewed(tmp_path, name, login):
    program, variables = PRESETS[name], {"HOME": str(tmp_path)}
    (file,) = program.credential_files
    assert (copied_files(program, variables), login_notice(program, variables)) == ({}, "")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(json.dumps(login))
    copy = copied_files(program, variables)[file]
    assert b"KEPT" in copy and b"LEFT" not in copy
    assert program.lasting_login in login_notice(program, variables)
    assert not login_notice(program, variables | {program.credential_variables[0]: "dummy"})
    (tmp_path / file).write_text("{")
    with pytest.raises(InputError, match="sign in again"):
        copied_files(program, variables)


def test_settings_are_found_where_the_user_moved_them(tmp_path):
    (tmp_path / "config.toml").write_text("model = 'small'")
    variables = {"HOME": str(tmp_path / "home"), "CODEX_HOME": str(tmp_path)}
    assert copied_files(PRESETS["codex"], variables) == {".codex/config.toml": b"model = 'small'"}
