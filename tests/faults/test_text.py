"""Names stay text, and secrets stay out of what is kept."""

import shutil

from orchestrator.devices.transport.framing import without_arguments
from tests.faults.rig import VARIANTS

HOSTILE = "-a 'b' \"c\" $(touch made) `touch made`; | \\ * 라즈베리"


def test_hostile_names_and_paths_stay_text(rig):
    device, variant = f"../{HOSTILE}", f"=../{HOSTILE}"
    awkward = rig.folder / "device-awkward" / HOSTILE
    awkward.mkdir(parents=True)
    rig.results = rig.folder / HOSTILE
    rig.kernels = [shutil.copytree(rig.kernels[1], rig.folder / "kernels" / HOSTILE)]
    with (rig.kernels[0] / "kernel.yaml").open("a") as manifest:
        manifest.write("function: moody\n")
    rig.inventory = {"variants": {variant: {"opt": ["-O3"], "llc": ["-O3"]}}}
    paths = {"workdir": str(awkward / "work"), "lock": str(awkward / "lock")}
    work = rig.add(device, "crash", launcher=["env", f"NOTE={HOSTILE}"], **paths)
    rig.start(variants=(VARIANTS[0], variant)).finish(1)
    rig.expect(device, ["crashed"] * 2, "SIGSEGV")
    (work / "crash").unlink()
    rows = rig.expect_resume().rows
    names = [(row["device"], row["kernel"], row["variant"]) for row in rows]
    assert names == [(device, HOSTILE, VARIANTS[0]), (device, HOSTILE, variant)]
    assert (awkward / "lock").exists()
    assert len(list(rig.results.glob("*/cases/*.json"))) == 2
    assert not [*rig.folder.rglob("made"), *rig.server.home.rglob("made")]


def test_no_secret_reaches_results_or_logs(rig):
    secrets = {"UNUSED": "sesame-in-the-environment", "TOKEN": "sesame-in-a-launcher"}
    rig.add("good", launcher=["env", "TOKEN=${TOKEN}", "PASSWORD=sesame-in-the-inventory"])
    rig.add("quotes-it", launcher=["env", "--token=${TOKEN}"])
    rig.add("quotes-half", launcher=["env", "--token=" + "sesame" * 200])
    rig.add("not-installed", launcher=["no-such-launcher", "${TOKEN}"])
    outcome = rig.start(**secrets).finish(1)
    rig.expect("good", ["ok"] * 4)
    rig.expect("quotes-it", ["crashed"] * 4, "***")
    rig.expect("quotes-half", ["crashed"] * 4, "***")
    rig.expect("not-installed", ["crashed"] * 4, "cannot start no-such-launcher")
    files = [path for path in rig.results.rglob("*") if path.is_file()]
    kept = b"".join([(outcome.stdout + outcome.stderr).encode(), *(f.read_bytes() for f in files)])
    key = rig.server.client_key.read_bytes().splitlines()[2:-2]
    assert key
    assert not [secret for secret in (b"sesame", *key) if secret in kept]


def test_a_launchers_short_words_do_not_garble_its_message():
    launcher = ["taskset", "-c", "3", "env", "KEY=sesame!"]
    said = "taskset: failed on pid 133: bad key sesame!"
    assert without_arguments(said, launcher) == "taskset: failed on pid 133: bad key ***"
