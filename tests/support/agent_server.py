"""A model server on loopback for the real `claude` and `codex`. It has them run a shell command, then replies."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "agent-key-0123456789abcdef"
USAGE = {"input_tokens": 100, "output_tokens": 10}


class AgentServer(ThreadingHTTPServer):
    """`shell` is the command to have run so many `times`, if any; `statuses` are errors to answer with first."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.shell, self.times = None, 1
        self.usage = USAGE
        self.reply = "[workflow_result]{}[/workflow_result]"
        self.statuses = iter(())
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        speak = {"/v1/messages": _messages, "/v1/responses": _responses}.get(self.path.partition("?")[0])
        if not speak:
            return self._refuse(404)
        if KEY not in (self.headers["x-api-key"] or self.headers["Authorization"] or ""):
            return self._refuse(401)
        self.server.requests.append(body := json.loads(text))
        if status := next(self.server.statuses, None):
            return self._refuse(status)
        has_run = text.count('"tool_result"') + text.count('"function_call_output"') >= self.server.times
        events = speak(body, None if has_run else self.server.shell, self.server.reply, self.server.usage)
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return self._send(200, "text/event-stream", stream)

    def _refuse(self, status):
        error = {"type": "error", "error": {"type": "api_error", "message": "the test server says no"}}
        self._send(status, "application/json", json.dumps(error))

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _messages(body, shell, reply, usage):
    if shell:
        block = {"type": "tool_use", "id": f"toolu_{len(body['messages'])}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": shell})}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
    message = {"type": "message", "role": "assistant", "model": body["model"], "content": []}
    message["usage"] = {**usage, "output_tokens": 1}  # The real count comes at the end.
    return [
        {"type": "message_start", "message": {"id": f"msg_{len(body['messages'])}", **message}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if shell else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(body, shell, reply, usage):
    if shell:
        arguments = json.dumps({"cmd": shell})
        item = {
            "type": "function_call",
            "call_id": f"call_{len(body['input'])}",
            "name": "exec_command",
            "arguments": arguments,
        }
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
    return [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1", "usage": {**usage, "total_tokens": 110}}},
    ]
