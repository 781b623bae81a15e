"""A Hugging Face Trainer with gradient accumulation and evaluation in mid-epoch.

input_cpu: the collator tokenises text in Python. Fix: tokenise once.
checkpoint: the Trainer saves large weights every fourth step. Fix: no periodic saves.
evaluation: each evaluation reads 48 batches. Fix: 3 of them, as with the other causes.
"""

import functools
import random
import time

import torch
import transformers

import common

VOCABULARY = 256
CONTEXT = 48
BATCH = 4
ACCUMULATION = 2
STEPS_PER_EPOCH = 16
SAVE_STEPS = 4
EVALUATION_STEPS = 11  # rarely with a save, which would then fall outside every step


def split_into_subwords(text):
    pieces = list(text.encode())
    while len(pieces) > CONTEXT:
        pairs = range(len(pieces) - 1)
        best = max(pairs, key=lambda index: pieces[index] * 31 % 97 + pieces[index + 1])
        pieces[best : best + 2] = [(pieces[best] * 31 + pieces[best + 1]) % VOCABULARY]
    return pieces


def collate(examples):
    """Examples are text or, once tokenised, tensors."""
    rows = [
        torch.tensor(split_into_subwords(example)) if isinstance(example, str) else example
        for example in examples
    ]
    tokens = torch.stack(rows)
    return {"input_ids": tokens, "labels": tokens}


def texts(count):
    return ["".join(random.choices("abcdefgh ", k=400)) for _ in range(count)]


def token_rows(count):
    return list(torch.randint(VOCABULARY, (count, CONTEXT)))


class TimedTrainer(transformers.Trainer):
    """A step is a tick of the progress bar. It lasts until the next fetch or an evaluation."""

    def __init__(self, truth, *arguments, **options):
        super().__init__(*arguments, **options)
        self.truth, self.end_step = truth, None

    def close_step(self):
        now = time.monotonic_ns()
        if self.end_step:
            self.end_step(now)
        self.end_step = None
        return now

    def get_batch_samples(self, *arguments):
        start = self.close_step()
        samples = super().get_batch_samples(*arguments)
        self.end_step = functools.partial(self.truth.add, start, time.monotonic_ns())
        return samples

    def evaluate(self, *arguments, **options):
        self.close_step()
        return super().evaluate(*arguments, **options)


def build_model(with_frozen_table):
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY,
        n_embd=64,
        n_layer=2,
        n_head=2,
        n_positions=CONTEXT,
        bos_token_id=0,
        eos_token_id=0,
    )
    model = transformers.GPT2LMHeadModel(config)
    if with_frozen_table:  # costs nothing to train and much to save
        model.register_buffer("retrieval_table", torch.ones(64 << 20))
    return model


EVIDENCE = {
    "input_cpu": ["split_into_subwords"],
    # No user code saves, and the weights may be written under a temporary name.
    "checkpoint": ["_save|save_model|save_pretrained|save_file", "model.safetensors|checkpoint-"],
    "evaluation": ["evaluate"],
}


def main():
    parser = common.options(__doc__, steps=38)
    parser.add_argument("--cause", choices=EVIDENCE, required=True)
    args = parser.parse_args()
    truth = common.Truth(args, args.cause, EVIDENCE[args.cause])
    torch.set_num_threads(1)
    examples = texts if truth.cause == "input_cpu" else token_rows
    with common.scratch() as root:
        arguments = transformers.TrainingArguments(
            root,
            max_steps=args.steps,
            per_device_train_batch_size=BATCH,
            per_device_eval_batch_size=BATCH,
            gradient_accumulation_steps=ACCUMULATION,
            eval_strategy="steps",
            eval_steps=EVALUATION_STEPS,
            save_strategy="steps" if truth.cause == "checkpoint" else "no",
            save_steps=SAVE_STEPS,
            save_total_limit=1,
            remove_unused_columns=False,
            report_to=[],
            use_cpu=True,
        )
        trainer = TimedTrainer(
            truth,
            build_model(with_frozen_table=args.cause == "checkpoint"),
            arguments,
            data_collator=collate,
            train_dataset=examples(STEPS_PER_EPOCH * ACCUMULATION * BATCH),
            eval_dataset=token_rows((48 if truth.cause == "evaluation" else 3) * BATCH),
        )
        trainer.train()
        trainer.close_step()
    truth.save()


if __name__ == "__main__":
    main()
