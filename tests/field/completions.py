"""A stand-in for a language model's server, on loopback. It is never part of a recording."""

import contextlib
import http.server
import json
import threading
import time


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompts = request["prompt"] if isinstance(request["prompt"], list) else [request["prompt"]]
        time.sleep(self.server.latency_ms / 1000)
        choices = [{"index": index, "text": "42"} for index in range(len(prompts))]
        body = json.dumps({"choices": choices}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64


@contextlib.contextmanager
def serve(port, latency_ms):
    with Server(("127.0.0.1", port), Handler) as server:
        server.latency_ms = latency_ms
        threading.Thread(target=server.serve_forever).start()
        try:
            yield
        finally:
            server.shutdown()
