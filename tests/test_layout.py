import re
from collections import Counter
from pathlib import Path

import orchestrator


def test_no_folder_holds_more_than_15_source_files():
    files = Path(orchestrator.__file__).parent.rglob("*")
    counts = Counter(path.parent for path in files if path.suffix in (".py", ".c", ".h", ".sh"))
    assert counts and {folder: count for folder, count in counts.items() if count > 15} == {}


def test_the_manuals_links_lead_somewhere_and_reach_every_page():
    root = Path(__file__).parents[1]
    pages = {root / "README.md", *(root / "docs").rglob("*.md")}
    reached = {root / "README.md"}
    for page in pages:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = (page.parent / name).resolve() if name else page
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in ("", *anchors), (page, name)
            reached.add(target)
    assert pages <= reached
