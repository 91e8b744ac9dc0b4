"""One call's training. For each learner: find its ledger, assess it, and train the runs that it lacks."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from shiftlens.datasets import Dataset, Features
from shiftlens.fixing.assessment import assess
from shiftlens.groups.scores import Scores
from shiftlens.learners import Failure, Learner, Network, Options, Task, Workers, make_learner
from shiftlens.pilot import files
from shiftlens.pilot.assessing import baseline_of, save_assessment
from shiftlens.pilot.check import Check, check_plan, keep, runs_behind
from shiftlens.pilot.design import Design, Run
from shiftlens.pilot.elsewhere import Elsewhere
from shiftlens.pilot.files import Columns
from shiftlens.pilot.identity import conditions, identify
from shiftlens.pilot.ledger import Ledger, read_records, store, write_trained
from shiftlens.pilot.new_rows import doubt_about
from shiftlens.pilot.offsets import Guess
from shiftlens.pilot.rows import Rows
from shiftlens.pilot.runs_file import publish
from shiftlens.pilot.scores import Truth
from shiftlens.pilot.state import SavedPlan, State
from shiftlens.pilot.studies import Beginning
from shiftlens.runs.records import ERROR
from shiftlens.spreading.chances import Spread
from shiftlens.storage import digest

_UNFINISHED = "The latest pilot into this folder did not finish"
_TO_FINGERPRINT = 1000  # rows


@dataclass
class Training:
    """The folder shows its earlier learner until a new one has proved to work."""

    out: Path
    data: Dataset  # as `fix` would read it
    begun: Beginning
    workers: Workers
    runs: int
    largest: int | None
    learner_id: str | None
    spread: Spread | None  # of its tags
    about: Columns  # where the data came from
    ledgers: list[Ledger] = field(default_factory=list)
    finished: int = 0
    skipped: int = 0
    waiting: int = 0  # to be trained elsewhere
    failed: dict[str, str] = field(default_factory=dict)
    asides: list[str] = field(default_factory=list)  # notes about this call alone
    check: Check | None = None

    def __post_init__(self) -> None:
        self.study, self.rows = self.begun.study, self.begun.rows
        self.truth = Truth.of(self.study.truth, self.rows)
        self.records = read_records(self.out, self.study)
        self.truth.save(self.out)
        plan = SavedPlan.of(self.out)
        self.plan = plan if plan and plan.is_due(self.rows.have) else None
        self.behind = runs_behind(self.plan, self.records, self.study.groups) if self.plan else []
        self.planner = self.behind[0]["settings"]["settings_id"] if self.behind else None
        # A kill leaves no time to say so afterwards.
        self.state = State.of(self.out)
        earlier = [note for note in self.state.notes if not note.startswith(_UNFINISHED)]
        self.state.notes = [f"{_UNFINISHED}, so these runs may be of an earlier learner or data.", *earlier]
        self.state.save(self.out)

    def train(self, learner: Learner, options: Options) -> Rows:
        """Returns the rows that its runs draw from."""
        rows = self.rows.up_to(self.largest or learner.largest)
        goal = self.study.goal
        Guess.of(learner, options, rows).save(self.out, self.truth.name, learner.columns)
        found = self._identify(learner)
        ledger = found or self._new_ledger(learner)
        self.skipped += len(ledger.current)
        listed = [record["settings"] for record in ledger.current]
        waiting = learner.waiting(ledger) if isinstance(learner, Elsewhere) else []
        plan = self.plan if ledger.id == self.planner else None
        is_assessed = self._can_assess(learner, rows)
        design = Design(self.study.groups, rows.available, rows.whole, self.runs, options.seed, goal.fix)
        planned = rows.for_whole(np.array(plan.weights)) if plan else None
        runs = design.missing(listed + waiting, self.study.round, goal.fix and not is_assessed, planned)
        resumed = [Run.of(columns, self.study.groups) for columns in waiting]
        rows = rows.for_runs([rows.whole, *(run.counts for run in runs + resumed)])
        learner.expect(rows.trainable, rows.evaluated)
        varied = [run for run in runs if run.purpose == "varied"]
        on_whole = [run for run in runs if run.purpose != "varied"]

        if isinstance(learner, Elsewhere):
            self._show(ledger)
            learner.write(self._with_fix(varied, ledger) + resumed + on_whole, ledger, rows, self.truth)
            self.waiting += len(runs + resumed)
        else:
            self._conditions = (
                conditions(learner, rows.evaluated, self.workers) if learner.has_user_code else None
            )
            # If the first run fails, the pilot stops before the folder has become this learner's.
            first = learner.scores([_task(run, rows) for run in on_whole[:1]], self.workers)
            ledger = found or self._new_ledger(learner, *first)
            self.study.assessments.pop(ledger.id, None)
            if is_assessed:
                self.study.assessments[ledger.id] = self._assessment_name(learner, options, ledger, rows)
            self._show(ledger)
            for run, scores in zip(on_whole, first, strict=False):
                self._keep(ledger, rows, run, scores)
            self._train(learner, options, ledger, rows, on_whole[1:])
            if is_assessed:
                self._assess(options, self.out / "rows" / self.study.assessments[ledger.id])
            self._train(learner, options, ledger, rows, self._with_fix(varied, ledger))
        if plan:
            self._check(plan, learner, ledger, rows)
        return rows

    def save(self, notes: list[str]) -> None:
        others = [other for other in self.state.studies if other.name != self.study.name]
        State(studies=[*others, self.study], notes=notes).save(self.out)

    def why_unchecked(self) -> list[str]:
        """If a saved plan is due, and has no verdict."""
        if self.plan is None or self.check or self.waiting:
            return []
        if self.planner in [ledger.id for ledger in self.ledgers]:
            return ["The saved plan was not checked, because its run failed."]
        return ["The saved plan was not checked: it was made for another learner or setting of fix."]

    def _ledger(self, learner: Learner, names: Columns) -> Ledger:
        """`names` has its learner_id, if it has one, and the name that it went by."""
        described = learner.columns | names
        columns = {"settings_id": self.study.settings_id(described, self.study.inferred)} | self.rows.source
        return Ledger(
            self.out,
            self.study,
            columns | described | {"weighting": learner.weighting} | self.about,
            self.records,
        )

    def _earlier(self, learner: Learner) -> list[Ledger]:
        """The learners of the same kind: that of the saved plan first, then by their runs that hold."""
        names = ["learner_id", *learner.columns.keys() & {"learner"}]
        found = {}
        for record in sorted(self.records, key=lambda record: record.get("finished", ""), reverse=True):
            settings = record["settings"]
            if settings.get("weighting") == learner.weighting and set(names) <= set(settings):
                ledger = self._ledger(learner, {name: settings[name] for name in names})
                if ledger.id == settings["settings_id"]:
                    found[ledger.id] = ledger
        return sorted(found.values(), key=lambda ledger: (ledger.id != self.planner, -len(ledger.intact)))

    def _identify(self, learner: Learner) -> Ledger | None:
        """None for a learner of the user's that the folder has not seen."""
        if self.learner_id is not None:
            same = [
                ledger for ledger in self._earlier(learner) if ledger.columns["learner_id"] == self.learner_id
            ]
            if not same:
                return self._ledger(learner, {"learner_id": self.learner_id})
            self.asides.append(
                f"The learner was taken for {self.learner_id} without a comparison, as learner_id says."
            )
            return same[0]
        if not learner.has_user_code:
            return self._ledger(learner, {})
        ledger, verdict = identify(learner, self._earlier(learner), self.rows, self.workers, self.planner)
        self.asides += filter(None, [verdict])
        return ledger

    def _new_ledger(self, learner: Learner, first: Scores | None = None) -> Ledger:
        """It is named after its `first` scores, so that other folders' learners have other ids."""
        scores = first and (first.predicted if first.values is None else first.values)
        return self._ledger(learner, {"learner_id": f"l{digest(len(self._earlier(learner)), scores):.15}"})

    def _show(self, ledger: Ledger) -> None:
        """Make the folder this learner's and this data's."""
        out, study = self.out, self.study
        if not self.ledgers:
            files.write_keys(out, study.evaluation, self.truth.keys)
            self.begun.known.save(out, study)
        self.ledgers.append(ledger)
        earlier = study.learners + study.rivals
        study.learners = [shown.columns for shown in self.ledgers]
        encoders = {columns.get("encoder") for columns in study.learners}
        study.rivals = [
            columns
            for columns in earlier
            if None not in encoders and columns.get("encoder") not in {None, *encoders}
        ]
        self.save([f"{_UNFINISHED}, so some of its runs are missing. Run it again."])
        publish(out, study, self.records)
        if dropped := len(ledger.stored) - len(ledger.current):
            self.asides.append(
                f"{dropped:,} stored runs used rows that have since changed or gone, and are left out."
            )

    def _train(self, learner: Learner, options: Options, ledger: Ledger, rows: Rows, runs: list[Run]) -> None:
        tasks = (_task(run, rows) for run in runs)
        with options.progress_bar("Pilot", len(runs), "run") as bar:
            for position, outcome in learner.run(tasks, len(runs), self.workers):
                self._keep(ledger, rows, runs[position], outcome)
                bar.update()

    def _keep(self, ledger: Ledger, rows: Rows, run: Run, outcome: Scores | Failure) -> None:
        columns = ledger.columns_of(run, len(rows.untagged))
        if isinstance(outcome, Failure):
            self._keep_failure(columns["run_id"], outcome)
            return
        write_trained(self.out, columns["run_id"], rows.draw(run)[0], rows.data)
        ledger.add(
            store(self.out, columns, outcome, self.truth, self.study.groups, conditions=self._conditions)
        )
        self.finished += 1

    def _keep_failure(self, run_id: str, failure: Failure) -> None:
        reason = failure.reason
        if failure.details:
            if not self.failed:
                tqdm.write(f"Run {run_id} failed.\n{failure.details}", file=sys.stderr)
            file = self.out / "runs" / run_id / ERROR
            file.parent.mkdir(exist_ok=True)
            file.write_text(failure.details, "utf-8")
            reason += f" (see {file})"
        self.failed[run_id] = reason

    def _with_fix(self, runs: list[Run], ledger: Ledger) -> list[Run]:
        """Offsets need no training. Weights do, and they are the fix of a learner that gives no scores."""
        baseline = baseline_of(ledger, self.study.goal)
        return [run.balanced() for run in runs] if baseline and baseline.balanced else runs

    def _can_assess(self, learner: Learner, rows: Rows) -> bool:
        """Whether to train on all the data as `fix` does. Our own limit holds only where that is costly."""
        is_cheap = isinstance(self.data.inputs, Features) and not isinstance(learner, Network)
        is_whole = (rows.whole == rows.available).all()
        return not isinstance(learner, Elsewhere) and bool(is_whole or (is_cheap and self.largest is None))

    def _assessment_name(self, learner: Learner, options: Options, ledger: Ledger, rows: Rows) -> str:
        """It changes with whatever could change the assessment."""
        data, use_of_weights = self.data, None
        if learner.has_user_code and self.learner_id is None and self.study.goal.fix:
            # The run that was repeated had no weights, so an edit of their use shows only here.
            counts = np.ceil(rows.whole * min(_TO_FINGERPRINT / rows.whole.sum(), 1)).astype(np.int64)
            run = Run("balanced", counts, np.ones(len(counts)), 0).balanced()
            outcome = learner.outcome(_task(run, rows), self.workers)
            use_of_weights = outcome.predicted if isinstance(outcome, Scores) else None
        splitting: tuple[object, ...] = (
            data.split * data.split_given,
            data.unit,
            data.train_only,
            options.reading.get("evaluate_on"),
        )
        if self.spread is not None:  # a sheet's tags are not in the rows' keys
            splitting += (self.spread.tags,)
        name = digest(ledger.id, data.row_keys, *splitting, rows.have, options.seed, use_of_weights)
        return f"assessment_{name:.15}.npz"

    def _assess(self, options: Options, path: Path) -> None:
        if not path.exists():
            learner = make_learner(self.data, options, self.out / "rows")
            assessment = assess(self.data, learner, options, self.study.goal, self.workers, self.spread)
            save_assessment(path, assessment, self.rows.have)

    def _check(self, plan: SavedPlan, learner: Learner, ledger: Ledger, rows: Rows) -> None:
        self.check = check_plan(plan, self.behind, ledger)
        if self.check is None:
            return
        if self.study.goal.fix and not isinstance(learner, Elsewhere):
            latest = max(self.behind, key=lambda record: record["settings"]["round"])
            old_keys = files.read_keys(self.out, latest["settings"]["pool"])
            if doubt := doubt_about(learner, rows, old_keys, self.workers):
                self.check = replace(self.check, held=False, doubt=doubt)
        keep(self.check, plan, self.study.round, self.out)


def _task(run: Run, rows: Rows) -> Task:
    return Task(*rows.draw(run), run.seed, rows.evaluated, run.purpose == "as is")
