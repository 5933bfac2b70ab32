"""FedProx: FedAvg in which each client's loss adds mu / 2 times the squared distance from the model it was sent."""

from dataclasses import replace

from fedflight._training.descent import Recipe
from fedflight._training.rules.fedavg import FedAvg


class FedProx(FedAvg):
    def recipe(self, round_index: int) -> Recipe:
        return replace(super().recipe(round_index), proximal=self.task.settings.proximal)


RULE = FedProx
