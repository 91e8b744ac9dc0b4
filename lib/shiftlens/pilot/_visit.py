"""One call's work in a pilot's folder: each learner in turn, then the check and the findings."""

from dataclasses import dataclass, field

from shiftlens.datasets.base import digest
from shiftlens.learners._base import Answer, Learner
from shiftlens.learners._notebook import Notebook
from shiftlens.learners._workers import Workers
from shiftlens.pilot import _folder, advice
from shiftlens.pilot._check import Check, check_plan, keep, kept_checks, runs_behind
from shiftlens.pilot._folder import SavedPlan, State
from shiftlens.pilot._identity import Books, identify
from shiftlens.pilot._ledger import Ledger
from shiftlens.pilot._publishing import publish
from shiftlens.pilot._recognition import Known
from shiftlens.pilot._rounds import Round, Tally
from shiftlens.pilot._rows import Rows
from shiftlens.runs.records import Record

_UNFINISHED = "The latest pilot into this folder did not finish"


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
                    keep(check, self.plan, ledger.study.round, self.books.out)
                return check
        return None

    def findings(self, check: Check | None) -> list[str]:
        found = [advice.small_groups(self.books.rows), advice.unused_validation(self.books.rows)]
        for ledger in self.ledgers:
            if remedy := advice.measured_remedy(ledger):
                found.append(f"{ledger.columns['encoder']}: {remedy}" if len(self.ledgers) > 1 else remedy)
        earlier = kept_checks(self.books.out)[: -1 if check else None]
        found += [f"Round {own['round']}: {own['summary']}" for own in earlier]
        if check:
            found.append(str(check))
        elif self.plan and self.planner not in [ledger.columns["settings_id"] for ledger in self.ledgers]:
            found.append("The saved plan was not checked, because it was made for another learner.")
        elif self.plan and not self.tally.waiting:
            found.append("The saved plan was not checked, because its run failed.")
        return [note for note in found if note]


def _dropped(ledger: Ledger) -> str | None:
    if dropped := len(ledger.own) - len(ledger.current):
        return f"{dropped:,} stored runs used rows that have since changed or gone, and are left out."
    return None
