"""Programs whose reported time is a known function of their params, so a search is exact."""

from tests.support.folders import script

TIMED = r"""
timing: {pattern: 'took (?P<value>\d+)', unit: us}
"""


def bowl(parent, body="", keys="", space="{X: {low: 0, high: 5}, Y: {low: 0, high: 2}}"):
    """Synthetic: it says that it took 100 µs at X=4 Y=1, and 270 at its defaults."""
    took = "echo took $((100 + 10 * (($1 - 4) * ($1 - 4) + ($2 - 1) * ($2 - 1))))"
    manifest = f"params: {{X: 0, Y: 0}}\nargv: ['${{X}}', '${{Y}}']\nspace: {space}{TIMED}{keys}"
    return script(parent, "bowl", f"{body}\n{took}", manifest)
