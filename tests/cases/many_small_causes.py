"""Each batch costs a little CPU work, a little sleep and a little network.

Right answer: not OK. Input is over a third of each step, and --fixed removes it. Name all three.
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
while peer.recv(1):
    time.sleep(0.009)
    peer.sendall(b"x")
"""
torch.set_num_threads(1)
server = subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE)
link = socket.create_connection(("127.0.0.1", int(server.stdout.readline())))


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def look_up_label():
    link.sendall(b"?")
    link.recv(1)


def stay_under_quota():
    time.sleep(0.009)


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 60

    def __getitem__(self, index):
        if "--fixed" not in sys.argv:
            spin(0.016)
            look_up_label()
            stay_under_quota()
        return torch.ones(8, 8)


net = torch.nn.Linear(8, 1)
for batch in torch.utils.data.DataLoader(Samples(), batch_size=None):
    spin(0.06)  # the model
    net(batch).sum().backward()
link.close()
server.wait()
