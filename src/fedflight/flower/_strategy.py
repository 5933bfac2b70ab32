"""The server's half: each round addresses the plan's participants, vets their uploads and aggregates them."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import asdict
from logging import getLogger
from pathlib import Path

from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from fedflight._core.errors import FedflightError, InputError
from fedflight._core.storage import StrPath, write_csv
from fedflight._missions.loading import ScenarioSource
from fedflight._outputs.formats import EVENTS, PLAN, PLAN_FILE, TRAINING_FILES
from fedflight._outputs.guard import writing
from fedflight._training.data.sources import DataSource
from fedflight._training.federation import Diverged, Score, score, steady_threads
from fedflight._training.network import UserModel
from fedflight._training.rules._rule import Reply, rule_for
from fedflight._training.task import Visit
from fedflight._training.tensors import Tensors, all_finite
from fedflight.flower._checkpoint import CHECKPOINT_FILE, Checkpoint, read_checkpoint, write_checkpoint
from fedflight.flower._events import Event, Kind, record
from fedflight.flower._mission import Mission, PlanSource
from fedflight.flower._protocol import BRIEFING, DEFAULT_TIMEOUT_S, DOWNLOAD, ORDERS, UPLOAD, claimed_device
from fedflight.flower._records import to_record, vetted
from fedflight.flower._results import write_results
from fedflight.flower._roster import Roster, by_sender


class PlanStrategy(Strategy):
    """Follows a plan's participants and weights, with the learning rule of its `[training]` table.

    `output` gets a checkpoint and `events.csv` after each round, and at the end what `fedflight train` writes.
    If it holds a checkpoint, the mission goes on from there. A round counts if at least `min_replies` good uploads
    arrive, or all that were planned; otherwise the model stays as it was. `data`, `model`, `scenario` and `force` are
    as for `train`.
    """

    def __init__(
        self,
        plan: PlanSource,
        output: StrPath,
        *,
        data: DataSource | None = None,
        model: UserModel | None = None,
        seed: int = 0,
        min_replies: int = 1,
        scenario: ScenarioSource | None = None,
        force: bool = False,
    ) -> None:
        if min_replies < 1:
            raise InputError(f"min_replies = {min_replies} must be 1 or more.")
        self._folder, self._min_replies, self._force = Path(output), min_replies, force
        with writing(output, force) as outputs:
            self._mission = Mission(plan, data, seed, scenario)
            outputs.claim(self._folder / PLAN_FILE, PLAN, may_be_input=True)
            outputs.claim_all(self._folder, TRAINING_FILES | {"events.csv": EVENTS})
        self._rule = rule_for(self._mission.task, model)
        with steady_threads(self._rule):
            first_state = self._rule.start(self._mission.probe)
        digest, self._saved = self._mission.digest(first_state), self._folder / CHECKPOINT_FILE
        self._now = read_checkpoint(self._saved, digest) if self._saved.exists() else Checkpoint(digest, first_state)
        self._roster = Roster(self._mission.ids, self._note)
        self._timeout_s = DEFAULT_TIMEOUT_S
        self._briefed: set[int] = set()
        self._addressed: dict[int, Visit] = {}
        self._sent: list[Message] = []

    def start(  # type: ignore[override]
        self,
        grid: Grid,
        *,
        timeout: float = DEFAULT_TIMEOUT_S,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
    ) -> Result:
        """Run the plan's remaining rounds. `timeout` is the seconds that a node has to join, and then to answer."""
        if not 0 < timeout < math.inf:
            raise InputError(f"timeout = {timeout} must be a number of seconds above zero.")
        self._timeout_s = timeout
        remaining = self._mission.task.rounds - self._now.next_round
        result = super().start(grid, to_record(self._now.state), remaining, timeout, evaluate_fn=evaluate_fn)
        result.arrays = to_record(self._now.state)
        write_results(self._folder, self._mission, self._rule, self._now, self._force)
        return result

    def summary(self) -> None:
        task = self._mission.task
        getLogger("flwr").info(
            "%s along a plan, with %d of %d rounds done", task.algorithm, self._now.next_round, task.rounds
        )

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        visits = {self._device(visit): visit for visit in self._mission.visits[self._now.next_round]}
        nodes = self._roster.muster(grid, list(visits), self._timeout_s)
        if visits and self._roster.is_empty:
            self._write_events()
            raise FedflightError(
                f"No node named a device of the plan within {self._timeout_s:g} s. Start each with --node-config "
                f"""'device="{next(iter(visits))}" data="..."', and see {self._folder / "events.csv"}."""
            )
        for device in sorted(visits.keys() - nodes.keys()):
            self._note("absent", device, None, "no node that is online names this device")
        self._addressed = {node: visits[device] for device, node in nodes.items()}
        self._sent = [self._orders(node, visit) for node, visit in self._addressed.items()]
        return self._sent

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        with steady_threads(self._rule):
            accepted = self._accept(replies)
            advanced = self._advance(accepted)
            self._now.state, scored = advanced or (self._now.state, self._score(self._now.state))
        self._now.uploads_used += len(accepted) if advanced else 0
        self._now.scores.append((scored.loss, scored.accuracy))
        write_checkpoint(self._saved, self._now)
        self._write_events()
        metrics = MetricRecord({"uploads": len(accepted), "test loss": scored.loss, "test accuracy": scored.accuracy})
        return to_record(self._now.state), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """The plan pays for no messages but those of training, so the server does the scoring."""
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        return None

    def _orders(self, node: int, visit: Visit) -> Message:
        orders = ConfigRecord({"task": self._mission.task.model_dump_json(), "visit": json.dumps(asdict(visit))})
        with steady_threads(self._rule):
            content = RecordDict({ORDERS: orders, DOWNLOAD: to_record(self._download(visit))})
            briefing = self._rule.briefing(visit.view, self._mission.probe)
        if node not in self._briefed or not briefing:
            content[BRIEFING] = to_record(briefing)
        # It expires, so that a slow node does not fall ever further behind on rounds that are over.
        return Message(content, node, MessageType.TRAIN, ttl=self._timeout_s, group_id=str(visit.round))

    def _download(self, visit: Visit) -> Tensors:
        return self._rule.message(self._now.state, visit.round, visit.view)

    def _accept(self, replies: Iterable[Message]) -> list[Reply]:
        """The good uploads. Every other reply, and every silence, is recorded."""
        waiting, accepted = dict(self._addressed), []
        for node, reply in by_sender(self._sent, replies):
            if (visit := waiting.pop(node, None)) is None:
                self._note("refused", "", node, "the round asked for no such reply")
            elif reply.has_error():
                self._miss("lost", node, visit, reply.error.reason or "")
            else:
                try:
                    accepted.append(Reply(visit, self._upload_in(reply, visit)))
                except ValueError as reason:
                    self._miss("refused", node, visit, str(reason))
                else:
                    self._roster.heard(self._device(visit), node)
                    self._briefed.add(node)
        for node, visit in waiting.items():
            self._miss("late", node, visit, f"no reply came within {self._timeout_s:g} s")
        return accepted

    def _upload_in(self, reply: Message, visit: Visit) -> Tensors:
        if (device := claimed_device(reply)) != self._device(visit):
            raise ValueError(f'it says that it is from "{device}"')
        blank = self._rule.blank_reply(self._download(visit), visit.round, visit.view)
        return vetted(reply.content.array_records.get(UPLOAD, ArrayRecord()), blank)

    def _advance(self, accepted: list[Reply]) -> tuple[Tensors, Score] | None:
        """The next state and its score, or None if the round cannot count."""
        planned = len(self._mission.visits[self._now.next_round])
        if len(accepted) < (needed := min(self._min_replies, planned)):
            self._note(
                "round skipped", "", None, f"{len(accepted)} of {planned} uploads were good, and {needed} must be"
            )
            return None
        if not accepted:
            return None
        try:
            state = self._rule.aggregate(self._now.state, accepted, self._mission.probe)
            if not all_finite(state):
                raise Diverged("The aggregate is not finite.")
            return state, self._score(state)
        except (Diverged, RuntimeError) as error:
            self._note("round skipped", "", None, f"its uploads would have ruined the model. {error}")
            return None

    def _score(self, state: Tensors) -> Score:
        return score(self._rule, state, self._mission.dataset.test, f"in round {self._now.next_round}")

    def _device(self, visit: Visit) -> str:
        return self._mission.ids[visit.client]

    def _miss(self, kind: Kind, node: int, visit: Visit, detail: str) -> None:
        self._roster.missed(self._device(visit), node)
        self._briefed.discard(node)
        self._note(kind, self._device(visit), node, detail)

    def _note(self, kind: Kind, device: str, node: int | None, detail: str) -> None:
        record(self._now.events, self._now.next_round, kind, device, node, detail)

    def _write_events(self) -> None:
        write_csv(self._folder / "events.csv", Event._fields, self._now.events)
