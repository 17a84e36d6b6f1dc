"""A schedule as each scheduler's own file, quoted by that scheduler's rules."""

import plistlib
import re
import shlex

from jinja2 import Environment, PackageLoader, StrictUndefined

from orchestrator.schema.errors import InputError
from orchestrator.system.macos import CAFFEINATE_FLAGS, LAUNCHD_LABEL, LOCAL_NETWORK_SETTINGS
from orchestrator.tracking.schedule.plan import Schedule, Workflow

JOB_NAME = "orch-nightly"
_LONGEST_CRON_COMMAND = 998
_PLAIN = re.compile(r"[\w@+=:,./-]+", re.ASCII)


def systemd_files(schedule: Schedule) -> dict[str, str]:
    command = schedule.command
    # systemd refuses a program whose path holds a quote or a backslash, and expands no $ in it.
    if re.search(r"""["'\\$]""", command[0]):
        command = ("/bin/sh", "-c", 'exec "$0" "$@"', *command)
    return {
        f"{JOB_NAME}.{unit}": _render(f"systemd.{unit}", schedule=schedule, command=command)
        for unit in ("service", "timer")
    }


def launchd_files(schedule: Schedule) -> dict[str, str]:
    log = f"{schedule.home}/Library/Logs/{JOB_NAME}.log"
    job = {
        "Label": LAUNCHD_LABEL,
        "ProgramArguments": ["/usr/bin/caffeinate", *CAFFEINATE_FLAGS, *_with_secrets(schedule)],
        "WorkingDirectory": schedule.folder,
        "EnvironmentVariables": schedule.variables,
        "StartCalendarInterval": {"Hour": schedule.at.hour, "Minute": schedule.at.minute},
        # Without it launchd limits the job's CPU, which would be measured too.
        "ProcessType": "Interactive",
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    if schedule.daemon_user:
        job["UserName"] = schedule.daemon_user
        job["EnvironmentVariables"] = {"HOME": schedule.home, **schedule.variables}
    return {f"{LAUNCHD_LABEL}.plist": plistlib.dumps(job, sort_keys=False).decode()}


def cron_files(schedule: Schedule) -> dict[str, str]:
    variables = [f"{name}={shlex.quote(value)}" for name, value in schedule.variables.items()]
    results = shlex.quote(schedule.results)
    line = (
        f"cd {shlex.quote(schedule.folder)} && mkdir -p {results} && {' '.join(variables)} "
        f"{shlex.join(_with_secrets(schedule))} >>{results}/nightly.log 2>&1"
    )
    # To cron a % ends the command. Crons differ on a backslash before another or before a %,
    # so each is parted from what follows by closing and opening the quotes around it.
    line = line.replace("\\", "\\''").replace("%", "\\%")
    if (length := len(line.encode())) > _LONGEST_CRON_COMMAND:
        raise InputError(
            f"The crontab line would have {length:,} bytes, and cron takes "
            f"{_LONGEST_CRON_COMMAND}. Try again with a shorter PATH, or use systemd or launchd."
        )
    return {f"{JOB_NAME}.crontab": f"{schedule.at.minute} {schedule.at.hour} * * * {line}\n"}


def github_files(workflow: Workflow) -> dict[str, str]:
    return {f"{JOB_NAME}.yml": _render("github.yml", workflow=workflow)}


def instructions(scheduler: str, plan: Schedule | Workflow, written: bool) -> str:
    values = {"scheduler": scheduler, "plan": plan, "written": written}
    return _render("install.txt", settings=LOCAL_NETWORK_SETTINGS, **values).strip()


def _with_secrets(schedule: Schedule) -> tuple[str, ...]:
    if not schedule.secrets:
        return schedule.command
    script = 'set -a; . "$0"; exec "$@"'
    return "/bin/sh", "-c", script, schedule.secrets_file, *schedule.command


def _render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("orchestrator.tracking.schedule"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # Workflows have ${{ }} of their own.
        variable_start_string="<<",
        variable_end_string=">>",
    )
    environment.filters |= {"unit_word": _unit_word, "step_word": _step_word}
    return environment.get_template(template).render(values, name=JOB_NAME, label=LAUNCHD_LABEL)


def _unit_word(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _step_word(text: str) -> str:
    """GitHub fills in ${{ }} before the shell sees any quotes."""
    return shlex.quote(text).replace("${{", "$''{{")
