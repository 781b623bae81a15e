"""One worker streams from a link that yields a batch every 100 ms, and decodes each in 60 ms.

Right answer: the network. The socket buffers while the worker decodes, so the link alone sets
the pace: --no-decode gains nothing, and --local gains about 1.6x. So decoding should not be
the headline, and "at best" for the network should not be below what --local gains.
"""

import socket
import subprocess
import sys
import time

import torch

SERVER = """
import socket, time
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
peer = listener.accept()[0]
for _ in range(30):
    time.sleep(0 if LOCAL else 0.1)
    peer.sendall(bytes(1000))
""".replace("LOCAL", str("--local" in sys.argv))
server = subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE)
port = int(server.stdout.readline())
torch.set_num_threads(1)


def burn(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        link = socket.create_connection(("127.0.0.1", port))
        while link.recv(1000, socket.MSG_WAITALL):
            burn(0 if "--no-decode" in sys.argv else 0.06)
            yield torch.ones(8, 8)


net = torch.nn.Linear(8, 1)
ends = []
for batch in torch.utils.data.DataLoader(Stream(), batch_size=None, num_workers=1):
    burn(0.05)  # the model
    net(batch).sum().backward()
    ends.append(time.time())
print(f"TRUTH: 30 steps of {(ends[-1] - ends[0]) / 29 * 1000:.0f} ms", sys.argv[1:])
server.wait()
