"""A linear head by ridge regression, from sums that each device uploads. Nothing is broadcast.

The result is that of centralised ridge regression on all the samples that were sent, whatever the split and the order
of visits. Each visit covers the next part of a device's samples, so none counts twice.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from fedflight._core.errors import InputError
from fedflight._training import ridge
from fedflight._training.data.dataset import Samples
from fedflight._training.randomness import Purpose, stream
from fedflight._training.rules._rule import Job, Reply, Rule
from fedflight._training.tensors import Tensors, section_of, within

MAX_FEATURES = 4096


class ClosedForm(Rule):
    """The head sits on the MLP's features, or on the embeddings of any other model, which stays as it was built."""

    def start(self, probe: Samples | None) -> Tensors:
        state: Tensors = {}
        for view, network in self.networks.items():
            state |= self.fitted(view, self.own_sums(view, {}, probe))
            if network.kind != "mlp":
                state |= within(f"model/{view}", network.initial)
        return state

    def message(self, state: Tensors, round_index: int, view: str) -> Tensors:
        return {}

    def update(self, jobs: Sequence[Job]) -> list[Tensors]:
        return [self.upload(job, job.visit.samples_before) for job in jobs]

    def upload(self, job: Job, skipped: int) -> Tensors:
        visit = job.visit
        order = stream(self.task.seed, Purpose.ORDER, visit.client).permutation(len(job.samples))
        rows = order[skipped : skipped + visit.samples]
        sums = self.own_sums(visit.view, job.message, job.samples.take(rows))
        return {name: tensor.float() for name, tensor in sums.items()}

    def blank_reply(self, message: Tensors, round_index: int, view: str) -> Tensors:
        return ridge.blank_sums(self.feature_count(view), len(self.task.labels), torch.float32)

    def aggregate(self, state: Tensors, replies: Sequence[Reply], probe: Samples | None) -> Tensors:
        changed = dict(state)
        for view, own in self.by_view(replies):
            sums = section_of(state, f"sums/{view}")
            for reply in own:
                sums = ridge.merged(sums, reply.tensors)
            changed |= self.fitted(view, sums)
        return changed

    def scores(self, state: Tensors, samples: Samples) -> Tensor:
        return torch.stack([self.view_scores(state, view, samples) for view in self.networks]).sum(dim=0)

    def view_scores(self, state: Tensors, view: str, samples: Samples) -> Tensor:
        features = self.features(view, section_of(state, f"model/{view}"), samples)
        return ridge.logits(section_of(state, f"head/{view}"), features)

    def learned(self, state: Tensors) -> Tensors:
        """The user's lone model gets the head in its last layer, so that its module can load the result."""
        (view, network), *others = self.networks.items()
        if others or network.kind != "own":
            return super().learned(state)
        head = section_of(state, f"head/{view}")
        weight, bias = (head[name] / head["noise"] for name in ("weight", "bias"))
        return network.with_head(section_of(state, f"model/{view}"), weight, bias) or super().learned(state)

    def local_steps(self, round_index: int, planned: int) -> int:
        return 1

    def feature_count(self, view: str) -> int:
        network = self.networks[view]
        count = network.shape[0] if network.kind == "mlp" else network.embedding_size
        if count > MAX_FEATURES:
            raise InputError(f"A closed-form head takes {MAX_FEATURES} features, and these samples have {count}.")
        return count

    def features(self, view: str, model: Tensors, samples: Samples) -> Tensor:
        network = self.networks[view]
        inputs = network.inputs(samples)
        return inputs if network.kind == "mlp" else network.run(network.initial, inputs)[0]

    def own_sums(self, view: str, model: Tensors, samples: Samples | None) -> Tensors:
        classes = len(self.task.labels)
        if not samples:
            return ridge.blank_sums(self.feature_count(view), classes, torch.float64)
        return ridge.sums_of(self.features(view, model, samples), torch.from_numpy(samples.classes), classes)

    def fitted(self, view: str, sums: Tensors) -> Tensors:
        return within(f"sums/{view}", sums) | within(f"head/{view}", ridge.solve(sums, self.task.settings.ridge))


RULE = ClosedForm
