"""A client works on a background thread. Forked workers inherit the client and not the thread.

Right answer: a hang whose root is the workers' wait in get_object().
No worker died and no batch was lost.
SIGALRM ends it after 6 s. --fixed starts the thread in each worker.
"""

import concurrent.futures
import signal
import sys

import torch

pool = concurrent.futures.ThreadPoolExecutor(1)


def get_object(key):
    return pool.submit(torch.full, (8,), float(key)).result()


def start_worker(_):
    global pool
    signal.alarm(8)
    if "--fixed" in sys.argv:
        pool = concurrent.futures.ThreadPoolExecutor(1)


class Objects(torch.utils.data.Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return get_object(index)


get_object(0)
signal.alarm(6)
net = torch.nn.Linear(8, 1)
for batch in torch.utils.data.DataLoader(
    Objects(), batch_size=None, num_workers=2, worker_init_fn=start_worker
):
    net(batch).sum().backward()
