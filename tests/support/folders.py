"""Kernels and programs of several files, written on the spot and run in this process."""

from dataclasses import replace
from textwrap import dedent

from orchestrator.devices.jobs import Sampling
from orchestrator.results.rows import rows_of
from orchestrator.runner.plan import make_plan
from orchestrator.runner.run import run_plan
from orchestrator.schema.events import ignore
from orchestrator.schema.request import Request

BEST = ("opt3_llc3",)
QEMU = "devices: {pi: {transport: qemu}}"


def write_folder(parent, name, files):
    folder = parent / name
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode()
        (folder / path).write_bytes(content)
    return folder


def script(parent, name, body, manifest=""):
    """A prebuilt program that needs no compiler."""
    files = {
        "run.sh": f"#!/bin/sh\n{dedent(body)}\n",
        "program.yaml": f"prebuilt: run.sh\n{dedent(manifest)}",
    }
    return write_folder(parent, name, files)


def measured(*folders, inventory=None, rounds=1, **request):
    """The rows of a run of so many rounds. It is stored beside the first folder."""
    home = folders[0].parent
    if inventory:
        (home / "hosts.yaml").write_text(inventory)
        request["hosts"] = str(home / "hosts.yaml")
    request = {"kernels": tuple(map(str, folders)), "results": home / "results", **request}
    plan = make_plan(Request(**request))
    sampling = Sampling(min_rounds=rounds, max_rounds=rounds)
    return rows_of([run_plan(replace(plan, sampling=sampling), ignore)])


def faults(rows):
    """Of the rows that are not both right and checked."""
    return {
        row.label: row.message or row.warnings
        for row in rows
        if not (row.status == "ok" and row.checked)
    }
