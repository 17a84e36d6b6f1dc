"""How a function's addresses and counters move from one iteration of each loop to the next."""

from collections.abc import Iterator
from itertools import count

from orchestrator.machine_code.flow import Flow, Region
from orchestrator.machine_code.instructions import Instruction
from orchestrator.machine_code.machine import Machine, State
from orchestrator.machine_code.values import Unknown, Value

_OPTIMISTIC_PASSES = 12


def _sign_of(number: int) -> str:
    if number == 0:
        return "="
    return "<" if number < 0 else ">"


class Induction:
    """Executes a function symbolically, and puts its values in terms of each loop's iteration."""

    def __init__(self, flow: Flow, machine: Machine, entry: State) -> None:
        self.flow, self._machine = flow, machine
        self.addresses: dict[Instruction, Value] = {}
        self.calls: dict[Instruction, State] = {}
        """The state in which each call, or jump to another function, is made."""
        self._conditions: dict[int, Value | None] = {}
        self._before: dict[int, State] = {}
        self._after: dict[int, State] = {}
        self._loops = {region.header: region for region in flow.regions[1:]}
        self._changing: dict[int, set[str | Value]] = {header: set() for header in self._loops}
        self._solved: dict[Unknown, Value] = {}
        # A place is taken to keep its value round a loop, until a pass shows that it does not.
        for passes in count():
            for at in flow.order:
                self._run(at, entry)
            if not self._find_changes(passes >= _OPTIMISTIC_PASSES):
                break

    def solved(self, value: Value) -> Value:
        """Returns the value with each induction variable written as `first + step * iteration`."""
        return value.replaced(self._solve)

    def recurrence(self, value: Value, loop: Region) -> tuple[Value, Value] | None:
        """Returns the value's start and step, or None unless the step is the same throughout."""
        (iteration,) = self._iteration(loop.header).unknowns
        value = self.solved(value)
        first = value.at({iteration: Value()})
        step = value.at({iteration: Value(1)}) - first
        is_linear = value == first + step * Value.of(iteration)
        is_steady = is_linear and not self._varies(first, loop) and not self._varies(step, loop)
        return (first, step) if is_steady else None

    def counters(self, loop: Region) -> Iterator[tuple[int, str, Value, Value]]:
        """Yields each exit of the loop that tests a counter.

        It gives the exit's block, the signs on which the loop ends, and the first value and the
        step of what is tested.
        """
        for at in sorted(loop.own):
            leaving = [to not in loop.blocks for to in self.flow.successors[at]]
            condition = self._conditions.get(at)
            if condition is None or sorted(leaving) != [False, True]:
                continue
            (test,) = condition.unknowns
            signs = "".join(sign for sign in "<=>" if (sign in str(test.name)) == leaving[1])
            if (recurrence := self.recurrence(test.inputs[0], loop)) and recurrence[1]:
                yield at, signs, *recurrence

    def trips(self, loop: Region) -> int | None:
        """Returns the loop's trip count: the most, if the data can end it sooner."""
        found = []
        for at, signs, first, step in self.counters(loop):
            if first.number is None or step.number is None:
                continue
            crossing = -first.number // step.number
            for ended in (each for each in (0, crossing, crossing + 1) if each >= 0):
                tested = first.number + ended * step.number
                if _sign_of(tested) in signs:
                    is_last = loop.header in self.flow.successors[at]
                    found.append(ended + (is_last or at != loop.header))
                    break
        return min(found, default=None)

    def joins(self, value: Value) -> set[int]:
        """Returns the blocks where the choice of a path decided this value."""
        joined = (each.block for each in self.solved(value).sources() if each.kind == "join")
        return {block[1] for block in joined if block and block[0] == self.flow.name}

    def _run(self, at: int, entry: State) -> None:
        machine = self._machine
        machine.block = self.flow.name, at
        loop = self._loops.get(at)
        inside = loop.blocks if loop else frozenset()
        ways_in = [each for each in self.flow.predecessors[at] if each not in inside]
        states = [self._after[each] for each in ways_in if each in self._after]
        state = self._before[at] = self._joined([entry, *states] if at == 0 else states)
        carried = {place: machine.unknown("carried", place) for place in self._changing.get(at, ())}
        machine.state = state | carried
        for each in self.flow.blocks[at]:
            if each.target and (
                each.is_call or len(self.flow.successors[at]) <= each.falls_through
            ):
                self.calls[each] = dict(machine.state)
            if each.is_jump and each.falls_through:
                self._conditions[at] = machine.condition(each)
            if (address := machine.run(each)) is not None:
                self.addresses[each] = address
        self._after[at] = machine.state

    def _joined(self, states: list[State]) -> State:
        if len(states) == 1:
            return states[0]
        joined: State = {}
        for place in {place for state in states for place in state}:
            first, *others = (self._machine.value(place, state) for state in states)
            if any(other != first for other in others):
                joined[place] = self._machine.unknown("join", place)
                (join,) = joined[place].unknowns
                join.inputs = first, *others
            else:
                joined[place] = first
        return joined

    def _find_changes(self, gives_up: bool) -> bool:
        found = False
        for header, changing in self._changing.items():
            for state in self._latch_states(header):
                for place in state.keys() - changing:
                    # Slots of a stack that grows in each iteration would never end.
                    if isinstance(place, Value) and self._varies(place, self._loops[header]):
                        continue
                    if gives_up or state[place] != self._machine.value(place, self._before[header]):
                        changing.add(place)
                        found = True
        return found

    def _latch_states(self, header: int) -> list[State]:
        latches = self._loops[header].blocks.intersection(self.flow.predecessors[header])
        return [self._after[at] for at in latches]

    def _solve(self, unknown: Unknown) -> Value:
        itself = Value.of(unknown)
        if unknown.kind != "carried" or not unknown.block or unknown.block[0] != self.flow.name:
            return itself
        if unknown in self._solved:
            return self._solved[unknown]
        self._solved[unknown] = itself
        header, place = unknown.block[1], unknown.name
        assert isinstance(place, str | Value)
        following = {self._machine.value(place, state) for state in self._latch_states(header)}
        first = self.solved(self._machine.value(place, self._before[header]))
        unknown.inputs = (first,)
        if len(following) == 1:
            loop, (then,) = self._loops[header], following
            # Either it adds to itself, or it trails another value that does.
            recurrence = self.recurrence(then - itself if unknown in then.unknowns else then, loop)
            if recurrence and not (unknown in then.unknowns and recurrence[1]):
                step = recurrence[0] if unknown in then.unknowns else recurrence[1]
                self._solved[unknown] = first + step * self._iteration(header)
        return self._solved[unknown]

    def _iteration(self, header: int) -> Value:
        self._machine.block = self.flow.name, header
        return self._machine.unknown("iteration", None)

    def _varies(self, value: Value, loop: Region) -> bool:
        sources = value.sources(through=("function", "test", "stack"))
        places = ((each.kind, *each.block) for each in sources if each.block)
        # A join at the top of a loop is of the ways in.
        return any(
            function == self.flow.name and at in loop.blocks and (kind, at) != ("join", loop.header)
            for kind, function, at in places
        )
