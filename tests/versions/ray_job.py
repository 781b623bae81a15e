"""Two ranks of DDP under Ray Train, of which rank 1 has a slow input. Usage: DIRECTORY"""

import sys
import time

import ray
import ray.train.torch
import torch

STEPS = 30


class Examples(torch.utils.data.Dataset):
    def __init__(self, delay_s):
        self.delay_s = delay_s

    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        time.sleep(self.delay_s)
        return torch.ones(64)


def train():
    model = ray.train.torch.prepare_model(torch.nn.Linear(64, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in torch.utils.data.DataLoader(Examples(0.1 * torch.distributed.get_rank())):
        model(batch).sum().backward()
        optimizer.step()


ray.init(num_cpus=3, include_dashboard=False, object_store_memory=100 << 20)
ray.train.torch.TorchTrainer(
    train,
    scaling_config=ray.train.ScalingConfig(num_workers=2),
    run_config=ray.train.RunConfig(storage_path=sys.argv[1]),
).fit()
