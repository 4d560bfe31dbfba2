"""Transformers: a tiny BERT under Trainer, with evaluations, checkpoints, TensorBoard and saved metrics."""

import argparse
from collections import defaultdict
from pathlib import Path

import torch
import truth
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    EvalPrediction,
    Trainer,
    TrainingArguments,
    set_seed,
)

VOCABULARY = 16
LENGTH = 9


def examples(count: int) -> list[dict[str, torch.Tensor]]:
    """Make sequences whose label says whether most tokens come from the upper half of the vocabulary."""
    sequences = torch.randint(VOCABULARY, (count, LENGTH))
    labels = ((sequences >= VOCABULARY // 2).sum(1) > LENGTH // 2).long()
    return [{"input_ids": ids, "labels": label} for ids, label in zip(sequences, labels, strict=True)]


def compute_metrics(prediction: EvalPrediction) -> dict[str, float]:
    return {"accuracy": float((prediction.predictions.argmax(-1) == prediction.label_ids).mean())}


def main(seed: int, out: Path) -> None:
    set_seed(seed)
    config = BertConfig(
        vocab_size=VOCABULARY,
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=LENGTH,
        pad_token_id=None,
    )
    trainer = Trainer(
        model=BertForSequenceClassification(config),
        args=TrainingArguments(
            output_dir=str(out),
            num_train_epochs=2,
            learning_rate=3e-3,
            per_device_train_batch_size=32,
            per_device_eval_batch_size=128,
            logging_steps=5,
            eval_strategy="steps",
            eval_steps=10,
            save_steps=20,
            report_to="tensorboard",
            seed=seed,
            use_cpu=True,
        ),
        train_dataset=examples(640),
        eval_dataset=examples(701),
        compute_metrics=compute_metrics,
    )
    metrics = trainer.train().metrics
    trainer.log_metrics("train", metrics)
    trainer.save_metrics("train", metrics)
    trainer.save_state()
    metrics = trainer.evaluate()
    trainer.log_metrics("eval", metrics)
    trainer.save_metrics("eval", metrics)

    values = defaultdict(list)
    for entry in trainer.state.log_history:
        for label, value in entry.items():
            values[label].append(value)
    truth.record("eval_loss", values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    main(args.seed, args.out)
