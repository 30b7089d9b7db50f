"""A fake chat completions server on the loopback interface, and builders of its replies."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import override


def make_completion(content, finish_reason="stop"):
    """Return the status and body of a completion. `content` is text, or a value to encode."""
    text = content if isinstance(content, str) else json.dumps(content)
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}


def make_topic(first_turn, title="A topic"):
    return {"first_turn": first_turn, "title": title, "summary": "It went.", "keywords": ["a", "b"]}


def make_outline_completion(*topics, gist="Walrus work"):
    return make_completion({"gist": gist, "activity": "debugging", "topics": topics})


def make_insight(insight_type, title, confidence=0.9):
    return {
        "type": insight_type,
        "title": title,
        "body": "Why.",
        "tags": ["t"],
        "confidence": confidence,
    }


class ScriptedModel(ThreadingHTTPServer):
    """Sends the replies in `script` in order, and then a valid default for each request.

    A reply is a status and a body. The reply "hang" blocks until `released` is set, and then sends
    the next one.
    """

    def __init__(self, settings_path):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.script = []
        self.requests = []
        self.headers = []
        self.released = threading.Event()
        self._settings_path = settings_path
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def write_settings(self, extra="", **overrides):
        """Write the TOML `extra` and a `[model]` table for this server. None omits a key."""
        settings = {"url": f"http://127.0.0.1:{self.server_port}/v1", "name": "tiny", **overrides}
        lines = (
            f"{key} = {json.dumps(value)}\n" for key, value in settings.items() if value is not None
        )
        self._settings_path.write_text(f"{extra}\n[model]\n{''.join(lines)}")

    @property
    def prompt_inputs(self):
        """The user message of each request received."""
        return [request["messages"][1]["content"] for request in self.requests]

    def build_reply(self, request):
        """Return the next scripted reply, or else a default that fits the schema of `request`."""
        if self.script:
            return self.script.pop(0)
        properties = request["response_format"]["json_schema"]["schema"]["properties"]
        if "gist" in properties:
            first_turn = int(re.search(r"Turn (\d+)", request["messages"][1]["content"])[1])
            return make_outline_completion(make_topic(first_turn, f"From turn {first_turn}"))
        if "insights" in properties:
            return make_completion({"insights": [make_insight("decision", "Keep the cookie")]})
        return make_completion({"summary": f"Summary {len(self.requests)}. " + "Words. " * 10})

    @override
    def handle_error(self, request, client_address):
        """Ignore the broken pipe of a client that has timed out."""


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(dict(self.headers))
        if self.path == "/v1/chat/completions":
            reply = self.server.build_reply(request)
        else:
            reply = (404, "page not found")
        if reply == "hang":
            self.server.released.wait(60)
            reply = self.server.build_reply(request)
        status, content = reply
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    @override
    def log_message(self, *_):
        pass


def write_conversation(session, turn_count, first_turn=1, padding=""):
    """Add numbered turns to `session` and save it. `padding` is appended to each prompt."""
    for number in range(first_turn, first_turn + turn_count):
        session.add_prompt(f"Question {number}. {padding}").add_answer(f"Answer {number}.")
    return session.save_transcripts()
