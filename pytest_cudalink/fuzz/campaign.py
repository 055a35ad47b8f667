"""A run of many graphs on one toolchain."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pytest_cudalink.fuzz.batches import Batch, batches
from pytest_cudalink.fuzz.case_writer import case_files, write_case
from pytest_cudalink.fuzz.graph import LinkGraph
from pytest_cudalink.fuzz.oracle.outcomes import Fails
from pytest_cudalink.fuzz.properties import Property, Trial
from pytest_cudalink.fuzz.workshop import Workshop

_SHRINK_LIMIT = 200  # graphs built for one disagreement; it bounds the disk space too
_THREADS_PER_CORE = 2  # a trial also waits for the Python and the compiles of the others


class Written(msgspec.Struct):
    """A disagreement, and how many graphs showed one like it."""

    property: Property
    predicted: str
    found: str
    evidence: str
    case: str
    graphs: int = 1


class Tally(msgspec.Struct):
    """`outcomes` counts the oracle's predictions."""

    toolchain: str
    examples: int = 0
    agreeing: int = 0
    sound: int = 0
    failing: int = 0
    ran_kernels: int = 0
    verified_fixes: int = 0
    seconds: float = 0
    outcomes: Counter[str] = msgspec.field(default_factory=Counter)
    disagreements: list[Written] = []

    def add(self, trial: Trial) -> None:
        predicted = trial.prediction
        self.examples += 1
        self.agreeing += not trial.disagreement
        self.ran_kernels += trial.ran_kernels
        self.verified_fixes += trial.tried_fix
        if isinstance(predicted, Fails):
            self.failing += 1
            cause = "several causes" if predicted.causes[1:] else predicted.causes[0]
            self.outcomes[f"{' or '.join(predicted.stages)}: {cause}"] += 1
        else:
            self.sound += 1
            self.outcomes["works"] += 1


@dataclass(frozen=True)
class Campaign:
    seed: int
    examples: int
    out: Path
    keep_going: bool = False
    shrink: bool = True

    def run(self, workshop: Workshop, tally: Tally, show: Callable[[str], None]) -> None:
        """`show` is called after each graph, and with the name of any other work."""
        alike: dict[tuple[str, ...], Written] = {}
        for batch in batches(self.seed, self.examples):
            wrong = []
            with _trials(workshop, batch) as trials:
                for trial in trials:
                    tally.add(trial)
                    show("")
                    wrong += [trial] if trial.disagreement else []
                    if wrong and not self.keep_going:
                        break
            for trial in wrong:
                assert trial.disagreement
                kind = (str(trial.prediction), *trial.disagreement[:2])
                if kind in alike:
                    alike[kind].graphs += 1
                    continue
                if self.shrink:
                    show("shrinking a disagreement")
                    trial = _shrunk(workshop, batch, trial)
                alike[kind] = self._write(trial)
                tally.disagreements.append(alike[kind])
            if wrong and not self.keep_going:
                break

    def _write(self, trial: Trial) -> Written:
        assert trial.disagreement
        broken, found, evidence = trial.disagreement
        summary = f"Predicted: {trial.prediction}. Found: {found}."
        files = case_files(trial.graph, trial.linker, summary, trial.failure)
        files["found.txt"] = f"seed {self.seed}, {trial.toolchain_id}\n{summary}\n\n{evidence}\n"
        case = write_case(self.out, broken, files)
        return Written(broken, str(trial.prediction), found, evidence, str(case))


@contextlib.contextmanager
def _trials(workshop: Workshop, batch: Batch) -> Iterator[Iterator[Trial]]:
    """In order, and made on all cores. Leaving drops those that remain."""
    with ThreadPoolExecutor(workshop.jobs * _THREADS_PER_CORE) as threads, workshop.bench() as make:
        try:
            yield threads.map(make, batch.graphs)
        finally:  # not waiting, since it is leaving the bench that stops the links in progress
            threads.shutdown(wait=False, cancel_futures=True)


def _shrunk(workshop: Workshop, batch: Batch, trial: Trial) -> Trial:
    """The simplest graph found that breaks the same property, or else the toolchain's.

    A faulty toolchain may show first as a wrong cause, so shrinking can move over to that.
    """
    assert trial.disagreement
    only = trial.disagreement.property
    tried = {trial.graph: trial}
    with workshop.bench() as make_trial:

        def still_wrong(graph: LinkGraph) -> bool:
            nonlocal only
            if graph not in tried and len(tried) <= _SHRINK_LIMIT:
                tried[graph] = make_trial(graph, only=only)
                if disagreement := tried[graph].disagreement:
                    only = disagreement.property
            return graph in tried and tried[graph].disagreement is not None

        return tried[batch.shrink(trial.graph, still_wrong)]
