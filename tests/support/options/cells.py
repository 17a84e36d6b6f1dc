"""What can be stated of an option on one form of benchmark, and how each statement is tried.

A check takes the `Done` of a command and returns whether the option's effect is to be seen in it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support.options.project import FORMS


@dataclass(frozen=True)
class Effect:
    """The words join those of all other effects in one command. A use's own words need none."""

    words: str
    check: Callable


@dataclass(frozen=True)
class Alone:
    """An effect that needs a command of its own."""

    words: str
    check: Callable
    base: str | None = None
    """In place of the use's words."""
    prepare: Callable | None = None
    """Is called first, with the project, the form and the command's `{out}`."""
    statuses: tuple = ()


@dataclass(frozen=True)
class Differs:
    """What `observe` returns is one thing with the words, and another without."""

    words: str
    observe: Callable
    base: str | None = None
    prepare: Callable | None = None


@dataclass(frozen=True)
class Refused:
    """Status 2, with nothing measured, and a message that names the flag or the kind."""

    words: str
    naming: str | None = None
    """A pattern for the message, where it names the option in other words."""
    base: str | None = None


class By:
    """Cells by the name of a form or, failing that, of its kind. `rest` is for the others."""

    def __init__(self, rest=(), **cells):
        self.rest, self.cells = rest, cells


@dataclass(frozen=True)
class Once:
    """An option that cannot depend on the kind is shown on one form alone."""

    cell: object
    form: str = "prebuilt"


def said(text):
    """Returns the check for an option that is accepted with a notice of what it leaves out."""
    return lambda done: text in done.stderr


@dataclass(frozen=True)
class Use:
    """A command, or one mode of it, with a statement for each of its options and arguments."""

    name: str
    words: str
    options: dict
    modes: tuple = ()
    """The options that turn it into another use, which states what they do."""
    forms: tuple = FORMS
    refuses: dict = field(default_factory=dict)
    """For the forms or kinds that it takes with no option at all, a pattern for the message."""
    statuses: tuple = (0,)
    """Those that a verdict may give, which no check looks at."""
    after_first_version: bool = False
    """Whether the shared command has run before, on other code."""
    runs_models: bool = True

    @property
    def command(self):
        return self.words.split()[0]

    def refusal_of(self, form):
        return self.refuses.get(form.name) or self.refuses.get(form.kind)

    def cells(self, flag, form):
        """Returns what is stated of an option on a form."""
        if not (pattern := self.refusal_of(form)):
            return _resolved(self.options[flag], form)
        # Each option is tried as it is on a form that is taken, and must not lift the refusal.
        taken = (each for each in self.forms if not self.refusal_of(each))
        cell = next(cell for each in taken for cell in _resolved(self.options[flag], each))
        return [Refused(cell.words, f"{pattern}|error: --")]


def _resolved(stated, form):
    if isinstance(stated, By):
        return _resolved(
            stated.cells.get(form.name, stated.cells.get(form.kind, stated.rest)), form
        )
    if isinstance(stated, Once):
        return _resolved(stated.cell, form) if form.name == stated.form else []
    if isinstance(stated, tuple):
        return [cell for each in stated for cell in _resolved(each, form)]
    return [stated]


def faults_of(project, use, form):
    """Tries all of a use's cells on a form, and returns what is wrong by the option's flag."""
    cells = [(flag, cell) for flag in use.options for cell in use.cells(flag, form)]
    shared = None
    if effects := [cell.words for _, cell in cells if isinstance(cell, Effect)]:
        words, out = " ".join([use.words, *effects]), project.new_folder()
        if use.after_first_version:
            with project.at_first_version():
                project.orch(words, form, out)
        shared = project.orch(words, form, out)
    faults = {}
    for flag, cell in cells:
        done = shared if isinstance(cell, Effect) else _run(project, use, form, cell, cell.words)
        if not _holds(project, use, flag, cell, done):
            faults[f"{flag}: {cell.words}"] = f"{done.status}\n{done.stderr}{done.stdout[:600]}"
    return faults


def _run(project, use, form, cell, words):
    out = project.new_folder()
    if prepare := getattr(cell, "prepare", None):
        prepare(project, form, out)
    return project.orch(f"{cell.base or use.words} {words}", form, out)


def _holds(project, use, flag, cell, done):
    if isinstance(cell, Refused):
        naming = cell.naming or f"{flag}|{done.form.kind}"
        message = done.stderr[done.stderr.find("error: ") :]
        return done.status == 2 and not done.series and re.search(naming, message)
    if done.status not in (getattr(cell, "statuses", ()) or use.statuses):
        return False
    if isinstance(cell, Differs):
        without = _run(project, use, done.form, cell, "")
        return without.status in use.statuses and cell.observe(done) != cell.observe(without)
    return cell.check(done)
