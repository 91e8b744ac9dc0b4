"""One round of one learner: the varied runs, then weights that are chosen, trained and chosen again."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from tqdm import tqdm

from shiftlens.datasets import ImageFiles, Texts
from shiftlens.errors import InputError
from shiftlens.forecaster import ForecastWarning, calibrate
from shiftlens.groups import Floats
from shiftlens.pilot.design import Run, first_runs
from shiftlens.pilot.learners import Learner
from shiftlens.pilot.ledger import Ledger, store
from shiftlens.pilot.mixes import SIZE_RANGE
from shiftlens.pilot.rows import Rows
from shiftlens.pilot.workers import Failure, Workers
from shiftlens.runs.records import ERROR, id_of

_TUNINGS = 3
_LATER_SPAN = 4  # a later round needs only large runs, since the small ones are kept


@dataclass
class Tally:
    finished: int = 0
    skipped: int = 0
    waiting: int = 0  # to be trained elsewhere
    failed: dict[str, str] = field(default_factory=dict)


class Round:
    """`runs` is the size of a first round. A later one adds a third as many to those that it keeps."""

    def __init__(
        self, learner: Learner, ledger: Ledger, rows: Rows, runs: int, seed: int, planned: list[float] | None
    ) -> None:
        self.learner, self.ledger = learner, ledger
        own = ledger.records()
        self.done = set(map(id_of, own))
        # The first release's records have no such half, and count as a round before this one.
        kept = sum(r["settings"]["pool"] != ledger.pools[-1] or "held_back" not in r for r in own)
        later = kept > 0 and len(ledger.pools) > 1
        number = max(runs - kept, max(runs // 3, 5) if later else 0)
        tunings, first = min(_TUNINGS, number // 5), seed * 1000 + kept
        self.kept, shape = kept, rows.data.groups.shape
        span = _LATER_SPAN if later and kept > runs / 2 else SIZE_RANGE
        design = first_runs(rows.available, rows.whole, shape, number - tunings, first, span)
        seeds = [(first + index) % 2**32 for index in range(len(design), number + 1)]
        if planned is not None:
            design.append(Run("check", rows.whole, rows.for_whole(np.array(planned)), seeds[0]))
        tuned = [Run("tuned", rows.whole, np.ones(len(rows.whole)), own) for own in seeds[1:]]
        if isinstance(rows.data.inputs, ImageFiles | Texts):  # each of these costs an encoding
            rows = rows.cut_to(np.max([rows.whole, *(run.counts for run in design)], axis=0))
        self.rows, self.design, self.tuned = rows, design, tuned

    def carry_out(self, workers: Workers, tally: Tally, progress: bool) -> None:
        tally.skipped += self.kept
        style = {"unit": "run", "delay": 1, "mininterval": 0.5 if sys.stderr.isatty() else 10, "miniters": 0}
        with tqdm(desc="Pilot", total=len(self.design + self.tuned), disable=not progress, **style) as bar:
            self._train(self.design, workers, tally, bar)
            for step, run in enumerate(self.tuned, 1):
                if self._named(run).id not in self.done:
                    # The last choice uses every evaluation row. The others leave half to measure their gain.
                    if tally.waiting or not (chosen := self._tune(run, on_half=step < _TUNINGS)):
                        break
                    run = chosen
                self._train([run], workers, tally, bar)

    def _named(self, run: Run) -> Run:
        return self.ledger.named(run, len(self.rows.untagged))

    def _tune(self, run: Run, on_half: bool) -> Run | None:
        half = self.ledger.choosing_half() if on_half else None
        weights = _best_weights(self.ledger.table() if half is None else half, self.rows)
        if weights is None:
            return None
        chosen_on = {"weights_chosen_on": "all" if half is None else "half"}
        return replace(run, weights=self.rows.for_whole(weights), columns=chosen_on)

    def _train(self, runs: Sequence[Run], workers: Workers, tally: Tally, bar: tqdm) -> None:
        todo = [run for run in map(self._named, runs) if run.id not in self.done]
        tally.skipped += len(runs) - len(todo)
        tally.waiting += len(todo)
        bar.update(len(runs) - len(todo))
        for run, outcome in self.learner.train(todo, self.rows, workers) if todo else ():
            tally.waiting -= 1
            if isinstance(outcome, Failure):
                if outcome.details and not tally.failed:
                    tqdm.write(f"Run {run.id} failed; the others go on.\n{outcome.details}", file=sys.stderr)
                tally.failed[run.id] = self._keep_failure(run, outcome)
            else:
                store(self.ledger.out, run.columns, outcome)
                tally.finished += 1
            bar.update()

    def _keep_failure(self, run: Run, failure: Failure) -> str:
        if not failure.details:
            return failure.reason
        file = self.ledger.out / "runs" / run.id / ERROR
        file.parent.mkdir(exist_ok=True)
        file.write_text(failure.details, "utf-8")
        return f"{failure.reason} (see {file})"


def _best_weights(runs: pd.DataFrame, rows: Rows) -> Floats | None:
    """None if too few runs have finished to say."""
    try:
        with warnings.catch_warnings(action="ignore", category=ForecastWarning):
            return calibrate(runs, backtest=False).best_weights(rows.have)
    except InputError:
        return None
