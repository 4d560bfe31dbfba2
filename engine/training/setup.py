"""A job's data, network and rule, built on its device and brought to where its training starts."""

import math
from pathlib import Path
from typing import Any

import msgspec
import torch

from ... import adapters
from ...adapters.alignment import measure_alignment
from ...charter import InputError
from ...charter.entries.payloads import Evidence, ItemSums
from ...charter.entries.values import digest
from ..data.store import SplitName
from ..files.inputs import load_data
from ..job import CHECKPOINT, EngineJob
from . import tensors, weights
from .course import fit
from .endpoint import Endpoint
from .evaluate import Evaluation
from .feeds import open_feed
from .hardware import autocast, open_device
from .settings import parse
from .step import GraphStepper, Stepper
from .train import Journal
from .transfer import LinearProbe, inherit


class Setup:
    """`source` is the digest of the code that is running."""

    def __init__(self, job: EngineJob, split_name: SplitName, source: str) -> None:
        self.job, self.folder, self.split_name = job, Path(job.folder).absolute(), split_name
        self.settings = settings = parse(job.values)
        header, split, found = load_data(job, settings.data, split_name)
        course = fit(settings, header, smoke=job.smoke)
        device = open_device(
            job.device.kind, job.threads, settings.precision, deterministic=job.deterministic
        )
        self.feed = open_feed(split, header, settings, course, job.seed, device)

        spec = course.network
        network = adapters.build_network(spec, job.seed).to(device)
        self.mode = settings.transfer or ("finetune" if job.origin else "scratch")
        self.rule: adapters.Rule[Any] = (
            LinearProbe(network, adapters.Settings(), job.seed)
            if self.mode == "probe"
            else adapters.build_rule(settings.rule, network, settings.for_rule, job.seed)
        )
        self.endpoint = Endpoint(self.rule, settings)
        self.about = weights.About(
            rule="probe" if self.mode == "probe" else settings.rule,
            network=spec.name,
            specification=spec.digest,
            architecture=digest(spec.architecture),
            # Editions of the same images name their classes differently, and must give the same file.
            classes=header.classes if header.kind == "text" else [],
        )
        self.evidence = Evidence(
            source=source,
            data={settings.data: found},
            network=spec.digest,
            settings=digest(job.values),
            budget=course.budget,
            time_limit=job.time_limit,
            threads=job.threads,
            origin=job.origin.receipt if job.origin and self.mode != "scratch" else "",
        )

    def identity(self) -> str:
        """All that decides the run's course. Time on one model of device does not carry over to another."""
        job = self.job
        seen = msgspec.structs.replace(self.evidence, time_limit=None, threads=None)
        device = job.device.kind, job.device.model, job.deterministic
        return digest([seen, job.stage, job.seed, job.smoke, job.stop_after, *device])

    def start(self) -> tuple[Stepper, Journal]:
        """From this run's checkpoint if there is one, and else from its initial weights."""
        job = self.job
        stepper = (GraphStepper if job.device.kind == "cuda" else Stepper)(
            self.rule, self.feed, self.settings
        )
        saved = tensors.read(self.folder / CHECKPOINT, Journal)
        if saved and saved[1].identity == self.identity():
            self.endpoint.take_from(saved[0])
            stepper.load_state_dict(saved[0])
            torch.set_num_threads(saved[1].threads)  # sums round differently when split differently
            return stepper, saved[1]
        if self.mode != "scratch":
            if job.origin is None:
                raise InputError(
                    f"transfer: {self.mode} needs weights to start from, and the plan gives none"
                )
            inherit(self.rule, self.about, job.origin, Path(job.origin_file))
        initial = tensors.digest(self.rule.network.state_dict())
        return stepper, Journal(identity=self.identity(), threads=job.threads, initial_weights=initial)

    def items(self, evaluation: Evaluation) -> ItemSums | None:
        """Give the sums for a receipt. Their digest is equal for runs that met the same examples."""
        if not self.job.reports_items:
            return None
        groups, examples = evaluation.groups, [*self.evidence.data.values(), self.split_name]
        if self.split_name == "train" and not self.rule.network.reads_text:
            # The images that validate are the first of this shuffle. A text's passage is fixed.
            examples.append(str(self.settings.split_seed))
        return ItemSums(
            digest=digest([examples, groups.sizes]),
            clusters=groups.clusters,
            sizes=groups.sizes,
            sums=groups.sums,
        )

    def inference_passes(self) -> float:
        """The work of predicting one example, in forward passes of the network."""
        before = self.rule.eval_costs.copy()
        self.rule.predict(self.feed.sample()[0][:1])
        return (self.rule.eval_costs - before).macs / self.rule.network.spec.forward_macs

    def alignment(self) -> list[float]:
        """NaN for a synapse that the rule does not update."""
        with autocast(self.feed.device, self.settings.precision):
            found = measure_alignment(self.rule, *self.feed.sample())
        return [math.nan if each.cosine is None else round(each.cosine, 6) for each in found]
