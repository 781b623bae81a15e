"""FLAC clips are read with pydub, which starts ffprobe and ffmpeg for each. Fix: soundfile.

The right answer must name: a new ffmpeg (or ffprobe) process for every sample, from load_clip,
and decoding in the process instead. Needs pydub, soundfile, and ffmpeg on PATH.
"""

import os

import numpy as np
import soundfile
from pydub import AudioSegment
from torch.utils.data import DataLoader, Dataset

import common
import vision


class Clips(Dataset):
    def __init__(self, paths, in_process):
        self.paths, self.in_process = paths, in_process

    def __len__(self):
        return 100_000

    def load_clip(self, path):
        if self.in_process:
            return soundfile.read(path, dtype="int16")[0]
        return np.array(AudioSegment.from_file(path).get_array_of_samples())

    def __getitem__(self, index):
        return vision.to_tensor(self.load_clip(self.paths[index % 16])[:3072] % 256), index % 10


def main():
    args = common.options(__doc__, steps=18).parse_args()
    truth = common.Truth(args, "input_cpu", ["ffmpeg", "load_clip"])
    with common.scratch() as directory:
        paths = [os.path.join(directory, f"clip-{i}.flac") for i in range(16)]
        for path in paths:
            soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 48_000), 16_000)
        loader = DataLoader(Clips(paths, args.fixed), batch_size=8, shuffle=True, num_workers=2)
        trainer = vision.Classifier()
        for clips, labels in truth.batches(loader):
            trainer.train_step(clips, labels)
    truth.save()


if __name__ == "__main__":
    main()
