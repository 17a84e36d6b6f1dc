"""Trying suspects against the good build, each distinct object once."""

from collections.abc import Callable, Sequence

from orchestrator.devices.hardware import Description
from orchestrator.devices.visit import Visit
from orchestrator.kinds.benchmark import Built
from orchestrator.kinds.kernel.benchmark import KernelBenchmark
from orchestrator.machine_code.models import HotLoop
from orchestrator.machine_code.reading import hot_loop
from orchestrator.results.descriptions import describe_build
from orchestrator.schema.errors import BuildError, DeviceError, InputError
from orchestrator.schema.events import Listener, Notice, Progress
from orchestrator.system.files import sha256_of
from orchestrator.tracking.bisect.models import Bisection, State, Suspect, Trial
from orchestrator.tracking.compare.causes import build_differences, loop_diff
from orchestrator.tracking.compare.models import Verdict
from orchestrator.tracking.compare.rerun import Duel, Rules, settle

_STATES: dict[Verdict, State] = {"regression": "slow", "unchanged": "fast", "improvement": "fast"}


class Trials:
    def __init__(
        self,
        good: Suspect,
        suspects: Sequence[Suspect],
        build: Callable[[Suspect], Built],
        visit: Visit,
        rules: Rules,
        listen: Listener,
    ) -> None:
        self._good, self._suspects, self._build = good, suspects, build
        self._visit, self._rules, self._listen = visit, rules, listen
        try:
            self._reference = build(good)
        except BuildError as error:
            raise InputError(f"The good end, {good.name[:10]}, does not build. {error}") from None
        same = Trial(**dict(good), state="fast")
        self._by_code = {_code_of(self._reference): same}
        self._built: dict[int, Built] = {}
        self._trials: list[Trial] = []

    def search(self, parents: Sequence[Sequence[int]]) -> Bisection:
        end = len(self._suspects) - 1
        states = [self._test(end)]
        # An end that is broken, rather than too close to call, gives way to the one before it.
        while states[-1] == "skipped" and self._trials[-1].ratio is None and parents[end]:
            end = parents[end][0]
            states.append(self._test(end))
        left = narrow(parents[: end + 1], self._test) if states[-1] == "slow" else []
        builds = (self._reference, *self._built.values())
        found = Bisection(
            case=self._reference.recipe.case(self._visit.device.name),
            good=self._good,
            good_built_for=self._reference.build.cpu,
            notes=tuple(dict.fromkeys(note for built in builds for note in built.build.notes)),
            outcome="not_slower" if states == ["fast"] else "untestable",
            trials=tuple(self._trials),
        )
        if not left:
            return found
        (old, old_loop), (new, new_loop) = map(_describe, (self._reference, self._built[left[-1]]))
        answer = {
            "outcome": "found" if len(left) == 1 else "ambiguous",
            "first_slow": self._suspects[left[0]] if len(left) == 1 else None,
            "candidates": tuple(self._suspects[number] for number in left),
            "build_changes": build_differences(old, new),
            "loop_diff": loop_diff(old_loop, new_loop),
        }
        return found.model_copy(update=answer)

    def _test(self, number: int) -> State:
        suspect = self._suspects[number]
        self._listen(Progress("bisect", f"building {suspect.name[:10]}"))
        try:
            built = self._built[number] = self._build(suspect)
        except BuildError as error:
            trial = Trial(**dict(suspect), state="skipped", reason=f"It does not build. {error}")
        else:
            if twin := self._by_code.get(_code_of(built)):
                reason = f"The same object as {twin.name[:10]}, so it was not run."
                trial = twin.model_copy(update={**dict(suspect), "rounds": 0, "reason": reason})
            else:
                trial = self._by_code[_code_of(built)] = self._measure(suspect, built)
            trial = trial.model_copy(update={"built_for": built.build.cpu})
        self._listen(Notice(f"{suspect.name[:10]}: {trial.state}"))
        self._trials.append(trial)
        return trial.state

    def _measure(self, suspect: Suspect, new: Built) -> Trial:
        duel = Duel(suspect.name[:10], (self._reference.contender, new.contender))
        settle(self._visit, [duel], len(self._suspects).bit_length() + 1, self._rules)
        self._visit.session.release()  # Others may measure while the next suspect is built.
        if mishap := duel.mishap:
            if mishap.culprit == "device":
                raise DeviceError(mishap.message)
            if mishap.culprit == "old":
                raise InputError(
                    f"The good end, {self._good.name[:10]}, fails: {mishap.message} Choose another."
                )
            reason = f"{mishap.outcome.status.replace('_', ' ').capitalize()}: {mishap.message}"
            return Trial(**dict(suspect), state="skipped", reason=reason)
        assert duel.ratio
        doubt = "Too close to the threshold to tell. Try another --threshold or --rerun-budget."
        return Trial(
            **dict(suspect),
            state=_STATES.get(duel.verdict, "skipped"),
            ratio=duel.ratio.value,
            ratio_low=duel.ratio.low,
            ratio_high=duel.ratio.high,
            rounds=len(duel.ratios),
            reason=doubt if duel.verdict == "undecided" else None,
        )


def _code_of(built: Built) -> str:
    """The same object on other buffers, or against other expected values, is another matter."""
    return sha256_of(built.contender.executable)


def _describe(built: Built) -> tuple[Description, HotLoop | None]:
    benchmark = built.recipe.benchmark
    signature = loop = None
    if isinstance(benchmark, KernelBenchmark):
        signature = benchmark.kernel.signature
        loop = hot_loop(built.stages[".o"], built.build, signature)
    params = {f"param {name}": str(value) for name, value in benchmark.params.items()}
    return params | describe_build(built.build, built.recipe.llvm.info, loop, signature), loop


def narrow(parents: Sequence[Sequence[int]], test: Callable[[int], State]) -> list[int]:
    """The points that may be the first slow one. Several are left only if some were skipped.

    Points are numbered parents first, and the last is known to be slow.
    """
    ancestry: list[int] = []  # For each point, a bit for itself and for each of its ancestors.
    for point, own_parents in enumerate(parents):
        ancestry.append(1 << point)
        for parent in own_parents:
            ancestry[point] |= ancestry[parent]
    suspects, tried = ancestry[-1], {len(parents) - 1}
    while True:
        left = [point for point in range(len(parents)) if suspects >> point & 1]
        imbalance = {
            point: abs(2 * (ancestry[point] & suspects).bit_count() - len(left))
            for point in left
            if point not in tried
        }
        if not imbalance:
            return left
        point = min(imbalance, key=imbalance.__getitem__)
        tried.add(point)
        state = test(point)
        if state != "skipped":
            suspects &= ancestry[point] if state == "slow" else ~ancestry[point]
