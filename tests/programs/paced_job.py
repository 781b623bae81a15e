"""A light job that marks its steps through the package, and does what each line of input says.

It prints its store's address at its first step, and trains until its input closes.

  slow, fast   the store takes 0.3 s over each batch, or no time
  spike        one step sleeps for 2 s
  hang PATH    the next step waits for a lock on that file
"""

import fcntl
import os
import queue
import socket
import sys
import threading
import time

import stallplane


def serve(listener):
    connection, _ = listener.accept()
    while request := connection.recv(1):
        time.sleep(0.3 if request == b"s" else 0)
        connection.send(request)


def fetch_batch(store, pace):
    store.send(pace[:1].encode())
    return store.recv(1)


def update_index(path):
    with open(path) as index:
        fcntl.flock(index, fcntl.LOCK_EX)


def batches(store, orders):
    pace = "fast"
    while True:
        order = orders.get() if not orders.empty() else [pace]
        if not order:
            return
        if order[0] == "spike":
            time.sleep(2)
        elif order[0] == "hang":
            update_index(order[1])
        else:
            pace = order[0]
        yield fetch_batch(store, pace)


def listen(orders):
    for line in sys.stdin:
        orders.put(line.split())
    orders.put(None)


def main():
    listener = socket.create_server(("127.0.0.1", 0))
    store = socket.create_connection(listener.getsockname())
    if not os.fork():
        store.close()
        serve(listener)
        os._exit(0)
    orders = queue.Queue()
    threading.Thread(target=listen, args=(orders,), daemon=True).start()
    for step, _ in enumerate(stallplane.steps(batches(store, orders))):
        time.sleep(0.03)
        if step == 0:
            print("{}:{}".format(*listener.getsockname()), flush=True)


if __name__ == "__main__":
    main()
