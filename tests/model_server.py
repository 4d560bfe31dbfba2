"""A scripted stand-in for a model service, and the only way in which tests start a real agent's program.

`offline` starts this file in a network namespace that has only loopback. There it serves the Messages and the
Responses protocols, and runs a command beside them. It tells the agent's program to run each shell command of
its script in turn, and then says that it is done.
"""

import json
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

# The namespace is private, so the port is free.
PORT = 8399
URL = f"http://127.0.0.1:{PORT}"
KEY = "sk-dummy-0123456789abcdef0123456789"
# Every answer reports these.
FRESH_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 1000, 200, 50

# These point each program at this server, and turn off its telemetry and updates.
SETTINGS = {
    ".claude/settings.json": json.dumps({"env": {"CLAUDE_CODE_MAX_RETRIES": "1"}}),
    ".codex/config.toml": f'openai_base_url = "{URL}/v1"\ncheck_for_update_on_startup = false\n'
    "[analytics]\nenabled = false\n[features]\nplugins = false\n",
    ".config/opencode/opencode.json": json.dumps(
        {
            "model": "anthropic/claude-sonnet-4-6",
            "provider": {"anthropic": {"options": {"baseURL": f"{URL}/v1"}}},
        }
    ),
}
VARIABLES = {
    "ANTHROPIC_BASE_URL": URL,
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_AUTOUPDATER": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
}
KEYS = {"ANTHROPIC_API_KEY": KEY, "CODEX_API_KEY": KEY}


def new_home(home):
    for name, text in SETTINGS.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    return home


def offline(command, variables, log, *, script=(), refusal=None, **options):
    """Run a command with only these variables. Give its result, and the requests that the server received.

    With a `refusal`, the server answers every request with that status.
    """
    log.write_text("")
    namespace = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid"]
    server = [sys.executable, __file__, json.dumps([list(script), refusal, str(log)])]
    done = subprocess.run(
        [*namespace, "--proc", "/proc", "--die-with-parent", *server, *map(str, command)],
        env=VARIABLES | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    return done, [json.loads(line) for line in log.read_text().splitlines()]


class _Server(ThreadingHTTPServer):
    def __init__(self, script, refusal, log):
        super().__init__(("127.0.0.1", PORT), _Handler)
        self.script, self.refusal, self.log = script, refusal, Path(log)
        self.numbers, self.writing = count(), threading.Lock()

    def command_after(self, results):
        return self.script[results] if results < len(self.script) else None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        # This status makes Codex give up its WebSocket at once.
        self._refuse(426 if self.headers["Upgrade"] else 404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode(errors="replace")
        path = self.path.partition("?")[0]
        with self.server.writing, self.server.log.open("a") as log:
            print(json.dumps({"path": path, "headers": dict(self.headers), "body": body}), file=log)
        speak = {"/v1/messages": _messages, "/v1/responses": _responses}.get(path)
        if self.server.refusal or not speak:
            return self._refuse(self.server.refusal or 404)
        events = speak(self.server, json.loads(body), next(self.server.numbers))
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return self._send(200, "text/event-stream", text)

    def _refuse(self, status):
        kind = {401: "authentication_error", 429: "rate_limit_error"}.get(status, "not_found_error")
        error = {"type": "error", "error": {"type": kind, "message": "Refused"}}
        self._send(status, "application/json", json.dumps(error))

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(text.encode())


def _messages(server, request, number):
    lists = [message["content"] for message in request["messages"] if isinstance(message["content"], list)]
    command = server.command_after(sum(part["type"] == "tool_result" for parts in lists for part in parts))
    shells = [tool["name"] for tool in request.get("tools", []) if tool["name"].lower() == "bash"]
    usage = {"input_tokens": FRESH_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request["model"]}
    if command and shells:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": shells[0], "input": {}}
        arguments = json.dumps({"command": command, "description": "The next step"})
        delta, reason = {"type": "input_json_delta", "partial_json": arguments}, "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta, reason = {"type": "text_delta", "text": "Done."}, "end_turn"
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    ending = {"stop_reason": reason, "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}


def _responses(server, request, number):
    results = sum(item.get("type") == "custom_tool_call_output" for item in request["input"])
    if command := server.command_after(results):
        # Codex's models reach the shell through a line of JavaScript.
        code = f"text(await tools.exec_command({json.dumps({'cmd': command, 'yield_time_ms': 25000})}))"
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": "exec", "input": code}
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    usage = {
        "input_tokens": FRESH_TOKENS + CACHED_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": FRESH_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
    }
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item | {"id": f"item_{number}"}}
    yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this namespace has a network beyond loopback")
    threading.Thread(target=_Server(*json.loads(sys.argv[1])).serve_forever, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[2:]))
