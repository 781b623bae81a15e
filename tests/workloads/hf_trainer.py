"""A Hugging Face Trainer with gradient accumulation and evaluation. Prints its step count."""

import tempfile
import time

import torch
import transformers

EVALUATION_FETCH_S = 0.05  # far above a training fetch, so it shows if it is taken for input


class Tokens(torch.utils.data.Dataset):
    def __init__(self, count, pause_s):
        self.count, self.pause_s = count, pause_s

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(self.pause_s)
        ids = torch.randint(100, (16,))
        return {"input_ids": ids, "labels": ids}


def main():
    config = transformers.GPT2Config(vocab_size=100, n_embd=32, n_layer=2, n_head=2, n_positions=16)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            num_train_epochs=3,
            per_device_train_batch_size=2,
            per_device_eval_batch_size=1,
            gradient_accumulation_steps=4,
            gradient_checkpointing=True,
            eval_strategy="steps",
            eval_steps=4,
            save_strategy="no",
            report_to=[],
            use_cpu=True,
        )
        trainer = transformers.Trainer(
            transformers.GPT2LMHeadModel(config),
            arguments,
            train_dataset=Tokens(44, 0.001),  # five and a half steps an epoch
            eval_dataset=Tokens(8, EVALUATION_FETCH_S),
        )
        trainer.train()
    print("progress", trainer.state.global_step)


if __name__ == "__main__":
    main()
