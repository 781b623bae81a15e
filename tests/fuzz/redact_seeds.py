"""Seeds: one string of each form that redaction parses."""

RUNS = 300


def seeds(scratch):
    yield from (b"/dev/shm/a/b.jpg", b"[::1]:80", b"192.0.2.7:443", b"pipe:[5]", b"kworker/0:1")
    yield b"f (<lib>/a.py:1);*g (/src/torch/src/torch/optim/b.py:2);h (libc.so.6);0x1f (job);..."
    yield b"Process 12: cannot open /a/libb.so.1: No such file or directory."
    yield from (b"step 12, op_id = 3", b"Optimizer.step#SGD.step", b"a/b:MatMul")
    yield from (b"a/b.py(3): f", b"$b.py:3 f", b"<built-in method f>")
