"""Policy gradients: 12 rounds, each a rollout of 400 moves and then 8 updates on them.

Right answer: the rollouts, in collect(), take most of the loop (printed at the end). They are the
job's own work, and are not evaluation.
"""

import time

import torch

torch.set_num_threads(1)
policy = torch.nn.Sequential(torch.nn.Linear(8, 512), torch.nn.Tanh(), torch.nn.Linear(512, 4))
optimizer = torch.optim.Adam(policy.parameters())


def collect():
    states, state = [], torch.zeros(8)
    for _ in range(400):
        with torch.no_grad():
            action = torch.distributions.Categorical(logits=policy(state)).sample()
        state = state.roll(1) + 0.01 * (sum(range(20_000)) % 3 - action)
        states.append(state)
    return torch.stack(states)


start, collecting = time.time(), 0
for _ in range(12):
    before = time.time()
    states = collect()
    collecting += time.time() - before
    for _ in range(8):
        policy(states.repeat(8, 1)).logsumexp(1).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
print(f"TRUTH: rollouts are {collecting / (time.time() - start):.0%} of the loop")
