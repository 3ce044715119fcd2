"""The de-duplication model."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from dmcmc_cli.arrays import Array, Floats, frozen
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.costs import FEATURES_SHARE, READING_SHARE, Costs
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.kernels import SAMPLERS
from dmcmc_cli.inference.kernels.kernel import Every, InTurn, Kernel, Unsuited
from dmcmc_cli.inference.model import Model, Report, Rows
from dmcmc_cli.inference.moves import Assembly, Moves
from dmcmc_cli.inference.observer import Estimates, Readings
from dmcmc_cli.inference.plan import Epoch, Outlook, Plan, Tuning
from dmcmc_cli.inference.state import Position
from dmcmc_cli.inference.walk import Ability
from dmcmc_cli.limits import thread_pool
from dmcmc_cli.models.linkage import tables
from dmcmc_cli.models.linkage.candidates import Candidates
from dmcmc_cli.models.linkage.partition import enumeration, kernels
from dmcmc_cli.models.linkage.partition.groups import Forest, Groups, joined, offers_of
from dmcmc_cli.models.linkage.partition.likelihood import Likelihood, Values
from dmcmc_cli.models.linkage.partition.split_merge import SplitMerge
from dmcmc_cli.models.linkage.partition.state import Hyperparameters, Partition, PartitionObserver
from dmcmc_cli.models.linkage.partition.tables import cluster_tables
from dmcmc_cli.models.linkage.records import Records

MOST_MEMBERS, MOST_AT_FIRST = 10_000, 50  # of a cluster
REGROUPINGS = 2  # that warm-up waits for
MEMORY = 0.25  # the share of a pair's chance that comes from earlier epochs
MOST_JUDGED_SINGLY = 5000
KEPT_RECORDS, MOST_KEPT_STATES = 2**21, 2048  # in the whole states that a chain keeps


class Deduplication(Model):
    """A site is a group of records."""

    most_enumerable, cost_of_a_state = 2**23, 2e4

    def __init__(self, records: Records, found: Candidates, values: Values) -> None:
        self.records, self.found, self.values = records, found, values
        self.n, (self.first, self.second, _) = len(records), found.pairs
        self.guesses = found.evidence.log_weights(found.pairs)
        ends = np.append(self.first, self.second)
        order = np.argsort(ends, kind="stable")
        others = np.append(self.second, self.first)[order]
        self.neighbours = Graph.of_sorted_edges(ends[order], others, self.n)
        self.edge_pairs = order % len(self.first)
        self.pairs = Graph.of_sorted_edges(self.first, self.second, self.n)
        self.reach = int(Forest.grown(self.n, self.first, self.second, self.n).counts.max())
        self.most = min(self.reach, MOST_MEMBERS)
        self.variables = records.ids.astype(str).tolist()
        kept = int(np.clip(KEPT_RECORDS // self.n, 10, MOST_KEPT_STATES))
        blank, n_features = np.zeros(self.n, np.int32), len(self.first) + self.n
        self.readings = Readings(
            blank,
            n_features,
            ("n_entities",),
            most_judged_singly=MOST_JUDGED_SINGLY,
            sample_size=kept,
        )
        self.description = tables.description(records, found)
        self.notes = tables.notes(records, found)

    def first_tuning(self, starts: Sequence[Array]) -> Tuning:
        return {
            "chances": expit(self.guesses).astype(np.float32),
            "probed": np.zeros(1),
            "regroupings": np.array(0),
        }

    def moves(self, tuning: Tuning) -> Moves:
        groups = self._groups(tuning["chances"]).also_doubting(tuning["probed"])
        n_groups, n_fields = len(groups.anchors), len(self.records.fields)
        attempt = 200.0 * n_fields
        visit = 3 + attempt * float(np.exp(groups.log_attempts).mean())
        # A sweep renews every doubtful pair, so it is worth a reading however dear that is.
        sweep = n_groups * visit
        costs = Costs(
            ratio=attempt,
            apply=attempt,
            changed=attempt,
            restore=30 * self.n,
            features=sweep / FEATURES_SHARE,
            observe=max(sweep, 5000 * n_fields) / READING_SHARE,
            visit=visit,
            auxiliary=max(sweep, 5000 * n_fields),
            auxiliary_share=1.0,
        )

        move = self._new_move(groups, tuning["chances"])

        def compose(chain: Assembly) -> Kernel:
            splits = SplitMerge.of(self.first, self.second, tuning["chances"], self.most)
            return InTurn(
                chain.sampler, Every.of(chain.stride, splits, kernels.DrawHyperparameters())
            )

        return Moves(
            new_state=self._state,
            costs=costs,
            n_sites=n_groups,
            most_moves=n_groups,
            abilities=frozenset({Ability.SITES}),
            compose=compose,
            own_samplers=dict.fromkeys(SAMPLERS, _unsuited)
            | {
                "naive": lambda usual: kernels.NaiveMoves(move()),
                "informed": lambda usual: kernels.InformedMoves(move()),
                "scan": lambda usual: kernels.GroupScan(**usual._asdict(), move=move()),
            },
            methods=("scan",),
            stages=[self._regroup],
        )

    def _groups(self, chances: Floats) -> Groups:
        return Groups.of(self.n, self.first, self.second, chances, self.guesses)

    def _new_move(self, groups: Groups, chances: Floats) -> Callable[[], kernels.Move]:
        offers = offers_of(self.n, self.first, self.second, chances, self.guesses)[self.edge_pairs]
        return partial(
            kernels.Move.empty, groups, frozen(offers, np.float32), self.most, self.reach
        )

    def _regroup(self, plan: Plan, epoch: Epoch) -> Plan:
        """The stage that fits the groups to the last epochs. A group that was seldom tried may
        have seemed more settled than it is, so each is also probed."""
        old, done = plan.tuning["chances"], int(plan.tuning["regroupings"])
        if done >= REGROUPINGS and plan.outlook == Outlook.READY:
            return plan
        seen = epoch.estimates.features.mean[: len(old)]
        chances = ((1 - MEMORY) * seen + MEMORY * old if done > 1 else seen).astype(np.float32)
        groups = self._groups(chances)
        probed = np.zeros((len(epoch.states), len(groups.anchors)), np.float32)
        new_move, numbers = self._new_move(groups, chances), range(len(probed))
        moves = (new_move() for _ in numbers)
        streams = (epoch.stream(f"probe {i}") for i in numbers)
        with thread_pool() as pool:
            list(pool.map(kernels.probe, moves, epoch.states, streams, probed))
        doubts = np.minimum(probed, 1 - probed).mean(axis=0)
        return plan.retuned(chances=chances, probed=doubts, regroupings=np.array(done + 1)).saying(
            "groups", "Fitted the groups of records that move together to what warm-up found."
        )

    def _state(self, x: Array) -> Partition:
        rates, n = self.found.evidence.rates, self.n
        priors = [(field.prior[0], field.prior[1:].sum()) for field in self.records.fields]
        return Partition(
            x=x,
            continuous=Hyperparameters.of(
                agreements=[own[0] for own in rates],
                discounts=np.full(len(rates), 0.5),
                log_rates=np.log(np.concatenate([own[1:] / own[1:].sum() for own in rates])),
            ),
            now=Position(),
            neighbours=self.neighbours,
            agreement_priors=frozen(priors),
            likelihood=Likelihood.empty(self.values, self.most),
            following=np.zeros(n, np.int32),
            sizes=np.zeros(n, np.int32),
            by_size=np.zeros(self.most + 1, np.int64),
            marks=np.zeros(n, bool),
        )

    def observer(self, state: Any) -> PartitionObserver:
        return PartitionObserver(self.pairs)

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        """From the clear pairs alone, under noisy weights."""
        noise = rng.logistic(size=len(self.guesses)) - rng.uniform(4, 8)
        return joined(self.n, self.first, self.second, self.guesses + noise, MOST_AT_FIRST)

    def given_start(self, initial: Any) -> Array:
        if initial not in (0, -1, [], "empty"):
            raise InputError(
                "run.initial: it can only be 0, for every record alone. Give that, or omit it."
            )
        return np.arange(self.n, dtype=np.int32)

    def columns(self, snapshots: Array) -> pd.DataFrame:
        return pd.DataFrame(self.records.ids[snapshots].astype(str), dtype=object)

    # Exactly, for a few records

    @cached_property
    def _weigher(self) -> enumeration.Weigher:
        return enumeration.Weigher(self._state(self.given_start(0)))

    def log_target(self, x: Array) -> float:
        return float(self._weigher.log_targets(x[None])[0])

    def tabulate(self, xs: Array) -> Rows:
        together = xs[:, :, None] == xs[:, None]
        features = np.hstack([together[:, self.first, self.second], together.sum(axis=1) == 1])
        readings = self._weigher.log_targets(xs), (xs == np.arange(self.n)).sum(axis=1)
        return Rows(np.column_stack(readings), xs, lambda weights: weights @ features)

    def log_n_states(self, most: float) -> float:
        return enumeration.log_count(self.n, most)

    def states(self) -> Iterator[Array]:
        return enumeration.every_partition(self.n)

    def report(self, estimates: Estimates) -> Report:
        made = cluster_tables(self.records, self.found, estimates)
        facts = partial(tables.facts, self.records, self.found)
        count = f"Clusters: {made['clusters']['cluster'].max():,}, of {self.n:,} records."
        return Report(made, "clusters", facts, f"{count} {tables.remark(made['links'], estimates)}")


def _unsuited(usual: Any) -> None:
    raise Unsuited("moves that can all be listed")
