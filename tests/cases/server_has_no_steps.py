"""A model served over HTTP on loopback, one request at a time, to four eager clients.

Right answer: 120 requests. Each spends about a quarter of its latency in the model and the
rest queued for the one inference thread. At the least, the report should name predict().
"""

import concurrent.futures
import http.server
import subprocess
import sys
import threading

import torch

torch.set_num_threads(1)
net = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(8)])
engine = concurrent.futures.ThreadPoolExecutor(1)


@torch.no_grad()
def predict():
    return net(torch.randn(128, 1024)).sum().item()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = str(engine.submit(predict).result()).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


CLIENT = """
import http.client, sys
for _ in range(30):
    link = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    link.request("GET", "/")
    link.getresponse().read()
"""
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
port = str(server.server_address[1])
for client in [subprocess.Popen([sys.executable, "-c", CLIENT, port]) for _ in range(4)]:
    client.wait()
print("TRUTH: 120 requests, all of whose work is in predict()")
