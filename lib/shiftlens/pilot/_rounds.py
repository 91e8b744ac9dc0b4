"""One call's training: for each learner the varied runs, then weights that are chosen and tried in turn."""

import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

import numpy as np
import pandas as pd
from tqdm import tqdm

from shiftlens.datasets.base import digest
from shiftlens.errors import InputError
from shiftlens.forecaster import ForecastWarning, calibrate
from shiftlens.groups import Floats
from shiftlens.learners._base import Answer, Learner, Task
from shiftlens.learners._notebook import Notebook
from shiftlens.learners._workers import Failure, Workers
from shiftlens.pilot import _folder, _ledger, advice
from shiftlens.pilot._check import Check, check_plan, keep, kept_checks, runs_behind
from shiftlens.pilot._fixing import is_fixed, require_scores
from shiftlens.pilot._folder import Columns, SavedPlan, State
from shiftlens.pilot._history import Known
from shiftlens.pilot._identity import Books, conditions, identify
from shiftlens.pilot._ledger import Ledger, Truth, publish
from shiftlens.pilot._new_rows import doubt_about
from shiftlens.pilot._rows import SIZE_RANGE, Rows, Run, first_runs
from shiftlens.pilot.elsewhere import _Design
from shiftlens.runs.records import ERROR, Record

_TUNINGS = 3
_LATER_SPAN = 4  # a later round needs only large runs, since the small ones are kept
_FIXED_SPAN = 10  # smaller runs say little about what a fixed model has left to learn
_SEEDS = 1000  # of runs, for each seed of a pilot
_UNFINISHED = "The latest pilot into this folder did not finish"


@dataclass
class Tally:
    finished: int = 0
    skipped: int = 0
    waiting: int = 0  # to be trained elsewhere
    failed: dict[str, str] = field(default_factory=dict)


class CannotWork(Exception):
    """The learner failed on its first runs, so the others were not tried."""


class Round:
    """The runs that a ledger lacks. `runs` is the size of a first round; a later one adds a third as many."""

    def __init__(
        self,
        learner: Learner,
        ledger: Ledger,
        rows: Rows,
        truth: Truth,
        runs: int,
        seed: int,
        planned: list[float] | None,
    ) -> None:
        self.learner, self.ledger, self.truth = learner, ledger, truth
        base, now = seed * _SEEDS, ledger.study.round
        done = [r for r in ledger.current if (r["settings"]["seed"] - base) % 2**32 < _SEEDS]
        # The first release's records have no held-back half, and count as a round before this one.
        present = [r["settings"] for r in done if r["settings"]["round"] == now and "held_back" in r]
        kept = len(done) - len(present)
        later = kept > 0 and now > 1
        number = max(runs - kept, max(runs // 3, 5) if later else 0)
        tunings, span = min(_TUNINGS, number // 5), _LATER_SPAN if later and kept > runs / 2 else SIZE_RANGE
        self.fixed = is_fixed(ledger.columns)
        if self.fixed:
            tunings, span = 0, min(span, _FIXED_SPAN)
        shape = rows.data.groups.shape
        design = first_runs(
            rows.available, rows.whole, shape, number - tunings, base + kept, span, weighted=not self.fixed
        )
        self.rows = rows = rows.for_runs([rows.whole, *(run.counts for run in design)])

        seeds = [(base + kept + index) % 2**32 for index in range(len(design), number + 1)]
        if planned is not None:
            design.append(Run("check", rows.whole, rows.for_whole(np.array(planned)), seeds[0]))
        tuned = [Run("tuned", rows.whole, np.ones(len(rows.whole)), own) for own in seeds[1:]]
        self._leave_out_the_finished(design, tuned, present, number)
        self._give_free_seeds({record["settings"]["seed"] for record in done}, base + kept + number + 1)

    def _leave_out_the_finished(
        self, design: list[Run], tuned: list[Run], present: list[Columns], number: int
    ) -> None:
        """Runs on all the data count by their purpose. Varied runs then make the round up to `number`."""
        counts, on_all = self.rows.data.groups.columns("n"), self.rows.whole.tolist()
        finished = [own["purpose"] for own in present if [own[name] for name in counts] == on_all]
        on_whole = [run for run in design if run.purpose not in ("varied", *finished)]
        self.first_tuning = finished.count("tuned")
        self.tuned = tuned[self.first_tuning :]

        purposes = [*(own["purpose"] for own in present), *(run.purpose for run in (*on_whole, *self.tuned))]
        lacking = max(number - len(purposes) + purposes.count("check"), 0)
        ids, seeds = {own["run_id"] for own in present}, {own["seed"] for own in present}
        varied = [run for run in design if run.purpose == "varied" and self._named(run).id not in ids]
        # A free seed marks the place of a run that failed or went stale. After those, the largest come first.
        varied = sorted(varied, key=lambda run: (run.seed in seeds, -run.seed))[:lacking]
        self.design = [*sorted(varied, key=lambda run: run.seed), *on_whole]

    def _give_free_seeds(self, taken: set[int], first: int) -> None:
        free = (seed % 2**32 for seed in count(first) if seed % 2**32 not in taken)
        self.design, self.tuned = (
            [replace(run, seed=next(free)) if run.seed in taken else run for run in part]
            for part in (self.design, self.tuned)
        )

    def carry_out(
        self, workers: Workers, tally: Tally, progress: bool, works: Callable[[Answer | None], Ledger]
    ) -> None:
        """`works` is called before anything is stored, with the first answer if there is one."""
        self.workers, self.tally = workers, tally
        tally.skipped += len(self.ledger.current)
        self.learner.expect(self.rows.trainable, self.rows.evaluated)
        style = {"unit": "run", "delay": 1, "mininterval": 0.5 if sys.stderr.isatty() else 10, "miniters": 0}
        total = len(self.design + self.tuned)
        with tqdm(desc="Pilot", total=total, disable=not (progress and total), **style) as self.bar:
            self._train(self._after_a_trial(works))
            for step, run in enumerate(self.tuned, self.first_tuning + 1):
                # The last choice uses every evaluation row. The others leave half to measure their gain.
                if tally.waiting or not (chosen := self._tune(run, on_half=step < _TUNINGS)):
                    break
                self._train([chosen])

    def _after_a_trial(self, works: Callable[[Answer | None], Ledger]) -> list[Run]:
        """Trains one large run by itself, and returns the others. A failure gets a second opinion."""
        varied = [run for run in self.design if run.purpose == "varied"]
        weighted = [run for run in varied if self.fixed or np.ptp(run.weights)]
        trials = [max(weighted, key=lambda run: run.counts.sum())] if weighted else []
        trials += [run for run in self.design if run.purpose == ("as is" if self.fixed else "balanced")]
        if isinstance(self.learner, _Design) or not trials:
            self.ledger = works(None)
            return self.design
        outcomes: list[tuple[Run, Answer | Failure]] = []
        for run in trials:
            [(_, outcome)] = self.learner.run([self._task(run)], 1, self.workers)
            outcomes.append((run, outcome))
            if isinstance(outcome, Answer):
                break
        if isinstance(outcome, Failure) and len(trials) > 1:
            self._keep(run, outcome)
            raise CannotWork(f"{outcome.reason} {self.learner.advice}".rstrip())
        if self.fixed and isinstance(outcome, Answer):
            require_scores(outcome.scores)  # before the folder becomes this learner's
        self.ledger = works(outcome if isinstance(outcome, Answer) else None)
        for run, outcome in outcomes:
            self._keep(run, outcome)
        return [run for run in self.design if run not in trials[: len(outcomes)]]

    def _named(self, run: Run) -> Run:
        return self.ledger.named(run, len(self.rows.untagged))

    def _task(self, run: Run) -> Task:
        folder = self.ledger.out / "training"
        if self.learner.is_the_users:  # another learner of theirs must not continue its checkpoints
            folder /= self.ledger.columns["settings_id"]
        return Task(*self.rows.draw(run), run.seed, self.rows.evaluated, run.purpose == "as is", folder)

    def _tune(self, run: Run, on_half: bool) -> Run | None:
        half = self.ledger.choosing_half() if on_half else None
        weights = _best_weights(self.ledger.table() if half is None else half, self.rows)
        if weights is None:
            return None
        chosen_on = {"weights_chosen_on": "all" if half is None else "half"}
        return replace(run, weights=self.rows.for_whole(weights), columns=chosen_on)

    def _train(self, runs: Sequence[Run]) -> None:
        if isinstance(self.learner, _Design):
            self.learner.write(list(map(self._named, runs)), self.rows, self.truth)
            self.tally.waiting += len(runs)
        elif runs:
            for position, outcome in self.learner.run(map(self._task, runs), len(runs), self.workers):
                self._keep(runs[position], outcome)

    def _keep(self, run: Run, outcome: Answer | Failure) -> None:
        run, out = self._named(run), self.ledger.out
        if isinstance(outcome, Failure):
            self._keep_failure(run, outcome)
        else:
            _ledger.write_trained(out, run.id, self.rows.data, self.rows.draw(run)[0])
            more = {"conditions": self._conditions} if self.learner.is_the_users else {}
            self.ledger.add(
                _ledger.store(out, run.columns, outcome, self.truth, self.rows.data.groups, **more)
            )
            self.tally.finished += 1
        self.bar.update()

    @cached_property
    def _conditions(self) -> str:
        return conditions(self.learner, self.rows.evaluated, self.workers)

    def _keep_failure(self, run: Run, failure: Failure) -> None:
        reason = failure.reason
        if failure.details:
            if not self.tally.failed:
                tqdm.write(f"Run {run.id} failed.\n{failure.details}", file=sys.stderr)
            file = self.ledger.out / "runs" / run.id / ERROR
            file.parent.mkdir(exist_ok=True)
            file.write_text(failure.details, "utf-8")
            reason += f" (see {file})"
        self.tally.failed[run.id] = reason


def _best_weights(runs: pd.DataFrame, rows: Rows) -> Floats | None:
    """None if too few runs have finished to say."""
    try:
        with warnings.catch_warnings(action="ignore", category=ForecastWarning):
            return calibrate(runs, backtest=False).best_weights(rows.have)
    except InputError:
        return None


@dataclass
class Visit:
    """The folder shows its earlier learner until a new one has proved to work."""

    books: Books
    state: State
    known: Known
    workers: Workers
    learner_id: str | None
    progress: bool
    tally: Tally = field(default_factory=Tally)
    ledgers: list[Ledger] = field(default_factory=list)
    asides: list[str] = field(default_factory=list)  # about this call alone
    doubt: str = ""  # about the rows that were collected since the saved plan

    def __post_init__(self) -> None:
        books = self.books
        plan = SavedPlan.of(books.out)
        self.plan = plan if plan and plan.is_due(books.rows.have) else None
        self.behind: list[Record] = (
            runs_behind(self.plan, books.records, books.study.groups) if self.plan else []
        )
        self.planner = self.behind[0]["settings"]["settings_id"] if self.behind else None
        # A kill leaves no time to say so afterwards.
        earlier = [note for note in self.state.notes if not note.startswith(_UNFINISHED)]
        self.state.notes = [f"{_UNFINISHED}, so these runs may be of an earlier learner or data.", *earlier]
        self.state.save(books.out)

    def train(self, learner: Learner, rows: Rows, runs: int, seed: int) -> Rows:
        """Returns the rows that its runs draw from."""
        books = self.books
        ledger, verdict = identify(learner, books, self.learner_id, self.workers, self.planner)
        serial = len(books.earlier(learner))
        first = ledger or books.ledger(learner, {"learner_id": f"l{digest(serial):.15}"})

        def works(answer: Answer | None) -> Ledger:
            final = first
            # A new learner is named after its first scores, so that other folders' learners have other ids.
            if not ledger and answer and answer.scores and not isinstance(learner, Notebook):
                scores = answer.scores.predicted if answer.scores.values is None else answer.scores.values
                final = books.ledger(learner, {"learner_id": f"l{digest(serial, scores):.15}"})
            self._show(final)
            self.asides += filter(None, [verdict, _dropped(final)])
            return final

        planned = self.plan.weights if self.plan and first.columns["settings_id"] == self.planner else None
        round_ = Round(learner, first, rows, books.truth, runs, seed, planned)
        round_.carry_out(self.workers, self.tally, self.progress and not learner.shows_progress, works)
        if planned is not None and round_.fixed and not isinstance(learner, _Design):
            latest = max(self.behind, key=lambda record: record["settings"]["round"])
            old_keys = round_.ledger.pool(latest["settings"]["pool"])
            self.doubt = doubt_about(learner, round_.rows, old_keys, self.workers)
        return round_.rows

    def _show(self, ledger: Ledger) -> None:
        """Make the folder this learner's and this data's."""
        out, study, rows = self.books.out, self.books.study, self.books.rows
        if not self.ledgers:
            _folder.write_keys(out, study.evaluation, rows.data.row_keys[rows.evaluated])
            self.known.save(out, study)
            self.books.truth.save(out)
        self.ledgers.append(ledger)
        earlier, study.learners = study.learners + study.rivals, [own.columns for own in self.ledgers]
        encoders = {own.get("encoder") for own in study.learners}
        study.rivals = [
            own for own in earlier if None not in encoders and own.get("encoder") not in {None, *encoders}
        ]
        self.save([f"{_UNFINISHED}, so some of its runs are missing. Run it again."])
        publish(out, study, self.books.records)

    def save(self, notes: list[str]) -> None:
        study = self.books.study
        others = [other for other in self.state.studies if other.name != study.name]
        State(studies=[*others, study], notes=notes).save(self.books.out)

    def check(self) -> Check | None:
        for ledger in self.ledgers:
            if self.plan and ledger.columns["settings_id"] == self.planner:
                if check := check_plan(self.plan, self.behind, ledger, self.books.rows.have):
                    check = replace(check, held=False, doubt=self.doubt) if self.doubt else check
                    keep(check, self.plan, ledger.study.round, self.books.out)
                return check
        return None

    def findings(self, check: Check | None) -> list[str]:
        found = [advice.small_groups(self.books.rows), advice.unused_validation(self.books.rows)]
        for ledger in self.ledgers:
            if remedy := advice.measured_remedy(ledger):
                found.append(f"{ledger.columns['encoder']}: {remedy}" if len(self.ledgers) > 1 else remedy)
        earlier = kept_checks(self.books.out)[: -1 if check else None]
        for own in earlier:  # a check that held is no warning for the next plan
            (self.asides if own["verdict"] == "held" else found).append(
                f"Round {own['round']}: {own['summary']}"
            )
        if check:
            (self.asides if check.verdict == "held" else found).append(str(check))
        elif self.plan and self.planner not in [ledger.columns["settings_id"] for ledger in self.ledgers]:
            found.append("The saved plan was not checked: it was made for another learner or setting of fix.")
        elif self.plan and not self.tally.waiting:
            found.append("The saved plan was not checked, because its run failed.")
        return [note for note in found if note]


def _dropped(ledger: Ledger) -> str | None:
    if dropped := len(ledger.own) - len(ledger.current):
        return f"{dropped:,} stored runs used rows that have since changed or gone, and are left out."
    return None
