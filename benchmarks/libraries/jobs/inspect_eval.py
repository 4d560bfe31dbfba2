"""Inspect: twelve sums over three epochs, put to a mock model, in the default .eval log."""

import argparse
import random
from pathlib import Path

import truth
from inspect_ai import Task, eval, task
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ChatMessage, Model, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import match
from inspect_ai.solver import generate


@task
def sums() -> Task:
    pairs = [(11 + 7 * index, 40 - 3 * index) for index in range(12)]
    samples = [Sample(input=f"{a} + {b}", target=str(a + b)) for a, b in pairs]
    return Task(dataset=samples, solver=generate(), scorer=match(numeric=True), epochs=3)


def careless_model(seed: int) -> Model:
    """Make a model that gets about two sums in three right."""
    # Each question has its own generator, so the order in which samples run changes no sample's mean.
    generators: dict[str, random.Random] = {}

    def answer(messages: list[ChatMessage], *_: object) -> ModelOutput:
        question = messages[-1].text
        generator = generators.setdefault(question, random.Random(f"{seed} {question}"))
        total = sum(map(int, question.split("+"))) + (generator.random() > 0.65)
        output = ModelOutput.from_content("mockllm", f"The answer is {total}")
        # Without a usage, the mock model would download a tokenizer to count the tokens.
        output.usage = ModelUsage(input_tokens=3, output_tokens=4, total_tokens=7)
        return output

    return get_model("mockllm/model", custom_outputs=answer)


def main(seed: int, out: Path, log_format: str | None = None) -> None:
    [finished] = eval(sums(), model=careless_model(seed), log_dir=str(out), log_format=log_format)

    log = read_eval_log(finished.location)
    values = {label: [metric.value] for label, metric in log.results.scores[0].metrics.items()}
    items = {str(sample.sample_id): sample.as_float() for sample in log.reductions[0].samples}
    truth.record("accuracy", values, items)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    main(args.seed, args.out)
