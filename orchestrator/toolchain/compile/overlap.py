"""Whether a run-time test of the pointers guards a vector loop, read from the optimised IR."""

import re
from collections.abc import Sequence

# The block's name is lost when it is merged into another, but its values keep theirs.
_CHECK = re.compile(r"vector\.memcheck|%(found\.conflict|diff\.check)")
_BLOCK = re.compile(r"^([\w.$-]+):(.*)\n((?:  .*\n)*)", re.MULTILINE)
_VALUE = re.compile(r"%[\w.$-]+")


def checks_overlap(ir: str, function: str, blocks: Sequence[str] = ()) -> bool:
    """Whether the function's vector loop runs only after a test that its arrays do not overlap.

    `blocks` may hold the name of the loop's header, to tell it from other vector loops.
    """
    name = re.escape(function)
    found = re.search(rf'^define [^@]*@"?{name}"?\(.*?^}}', ir, re.MULTILINE | re.DOTALL)
    body = found[0] if found else ir
    header = next((block for block in blocks if block.startswith("vector.body")), "")
    conditions = _conditions_before(body, header)
    return bool(_CHECK.search(body if conditions is None else " ".join(conditions)))


def _conditions_before(body: str, block: str) -> set[str] | None:
    """Returns what the branches into this loop test. None unless it is one of several."""
    blocks = {found[1]: (found[2], found[3]) for found in _BLOCK.finditer(body)}
    loops = [name for name in blocks if re.fullmatch(r"vector\.body\d*(\.i\d*)*", name)]
    if block not in loops or len(loops) < 2:
        return None
    tested: list[str] = []
    seen = {block}
    # Up to where paths join, as those of an earlier loop and its scalar fallback do.
    while len(before := {name[1:] for name in _VALUE.findall(blocks[block][0])} - seen) == 1:
        block = before.pop()
        seen.add(block)
        # The entry block may have no label.
        code = blocks[block][1] if block in blocks else body.partition("\n\n")[0]
        tested += re.findall(r"br i1 (%[\w.$-]+)", code)
        if block not in blocks:
            break
    operands = dict(re.findall(r"^  (%\S+) = (?:and|or|xor|select|freeze) i1 (.*)", body, re.M))
    conditions: set[str] = set()
    while tested:
        if (value := tested.pop()) not in conditions:
            conditions.add(value)
            tested += _VALUE.findall(operands.get(value, ""))
    return conditions
