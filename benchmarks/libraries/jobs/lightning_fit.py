"""Lightning: fit, validate and test, with the default progress bar, a CSVLogger and a TensorBoardLogger."""

import argparse
from collections import defaultdict
from pathlib import Path

import lightning as L
import torch
import truth
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from sklearn.datasets import make_classification
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset, random_split


class Classifier(L.LightningModule):
    def __init__(self, hidden: int = 32, lr: float = 0.003) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(20, hidden), nn.ReLU(), nn.Linear(hidden, 2))

    def loss_and_accuracy(self, batch: list[Tensor]) -> tuple[Tensor, Tensor]:
        x, y = batch
        logits = self.net(x)
        return nn.functional.cross_entropy(logits, y), (logits.argmax(1) == y).float().mean()

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        loss, accuracy = self.loss_and_accuracy(batch)
        self.log("train_loss", loss, on_step=True, on_epoch=True, prog_bar=True)
        self.log("train_acc", accuracy, on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch: list[Tensor], batch_idx: int) -> None:
        loss, accuracy = self.loss_and_accuracy(batch)
        self.log_dict({"val_loss": loss, "val_acc": accuracy}, prog_bar=True)

    def test_step(self, batch: list[Tensor], batch_idx: int) -> None:
        loss, accuracy = self.loss_and_accuracy(batch)
        self.log_dict({"test_loss": loss, "test_acc": accuracy})

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)


class History(L.Callback):
    """Keeps each value of `trainer.callback_metrics` when it is new."""

    def __init__(self) -> None:
        self.values: dict[str, list[float]] = defaultdict(list)

    def keep(self, trainer: L.Trainer, *labels: str) -> None:
        for label in labels:
            self.values[label].append(trainer.callback_metrics[label].item())

    def on_train_batch_end(self, trainer: L.Trainer, *_: object) -> None:
        self.keep(trainer, "train_loss_step")

    def on_train_epoch_end(self, trainer: L.Trainer, *_: object) -> None:
        self.keep(trainer, "train_loss_epoch", "train_acc")

    def on_validation_end(self, trainer: L.Trainer, *_: object) -> None:
        if not trainer.sanity_checking:
            self.keep(trainer, "val_loss", "val_acc")

    def on_test_end(self, trainer: L.Trainer, *_: object) -> None:
        self.keep(trainer, "test_loss", "test_acc")


def main(seed: int, out: Path, *callbacks: L.Callback) -> None:
    L.seed_everything(seed)
    x, y = make_classification(2000, n_features=20, n_informative=8, random_state=seed)
    dataset = TensorDataset(torch.tensor(x, dtype=torch.float32), torch.tensor(y))
    train, val, test = random_split(dataset, [768, 619, 613])
    val_loader = DataLoader(val, batch_size=256)
    model, history = Classifier(), History()
    trainer = L.Trainer(
        max_epochs=4,
        accelerator="cpu",
        log_every_n_steps=1,
        logger=[CSVLogger(out, name="csv"), TensorBoardLogger(out, name="tensorboard")],
        callbacks=[history, *callbacks],
    )
    trainer.fit(model, DataLoader(train, batch_size=64, shuffle=True), val_loader)
    trainer.validate(model, val_loader)
    trainer.test(model, DataLoader(test, batch_size=256))
    truth.record("test_acc", history.values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    main(args.seed, args.out)
