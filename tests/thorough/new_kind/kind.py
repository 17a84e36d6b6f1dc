"""A kind for the tests: a script that prints the synthetic time in its `canned.yaml`."""

import hashlib
import json
from dataclasses import dataclass

from orchestrator.kinds.canned.manifest import time_in

from orchestrator.devices.jobs import Contender, Outcome
from orchestrator.kinds.benchmark import Benchmark, Built, Recipe
from orchestrator.kinds.kind import Definition, Kind
from orchestrator.results.store.objects import put_bytes
from orchestrator.schema.build import Build, Code
from orchestrator.schema.results import Artifacts, Launch
from orchestrator.schema.variant import STANDARD_VARIANTS
from orchestrator.system.files import cache_dir, write_atomically
from orchestrator.workspace.params.space import Space
from orchestrator.workspace.yaml.node import Node


@dataclass(frozen=True)
class Variants:
    name: str
    standard_variants = STANDARD_VARIANTS[:1]
    variants = ()

    def lacks(self, variant):
        return None


def read(record, token):
    batch_ns = tuple(json.loads(record)["batch_ns"])
    return Outcome("ok", launches=(Launch(round=0, calls=1, batch_ns=batch_ns),))


def contender_of(script):
    path = cache_dir() / "canned" / hashlib.sha256(script).hexdigest()
    write_atomically(path, script)
    return Contender(path, read)


class Canned(Benchmark):
    def build(self, target, variant, llvm):
        contender = contender_of(self.definition)
        sha256 = contender.executable.name
        build = Build(
            triple="any",
            cpu="any",
            convention="program",
            flags={},
            source_sha256=sha256,
            object_sha256=sha256,
            vectorized=None,
        )
        return Built(Recipe(self, variant, llvm), contender, build, Code(sha256), {})

    def keep(self, built, results):
        sha256 = put_bytes(results, self.definition)
        return Artifacts(executable=sha256, kernel=sha256, layout=sha256, assembly=None)

    def write_out(self, built, path):
        write_atomically(path, self.definition)
        return path


class CannedKind(Kind):
    name = "canned"
    options = frozenset()

    def define(self, found, reading):
        name = found.path.parent.name
        record = {"format_version": 1, "calls": 1, "batch_ns": [time_in(found.path)]}
        script = f"#!/bin/sh\necho '{json.dumps(record, separators=(',', ':'))}'\n".encode()

        def benchmark(params, dtype, threads):
            return Canned(
                kind=self,
                name=name,
                origin=found.origin,
                subject=Variants(name),
                definition=script,
                params=params,
            )

        return Definition(self, name, {}, Space(Node("", found.path, 1)), benchmark)

    def restore(self, stored, target, parts):
        return contender_of(stored.path(stored.artifacts.executable).read_bytes())

    def objects(self, stored, read):
        return [stored.artifacts.executable]


KIND = CannedKind()
