"""The inventory's keys for commands, Slurm, adb, labgrid and pools."""

import pytest

from orchestrator.schema.errors import InputError
from orchestrator.workspace.inventory.load import load_inventory


@pytest.fixture
def load(write):
    return lambda text, only=(): load_inventory(write("my lab/lab.yaml", text), only)


def test_each_kind_of_lab_takes_only_the_defaults_that_it_can_use(load, monkeypatch, tmp_path):
    monkeypatch.setenv("BOX", "a b; c")
    slurm, place, tagged, phone, boxed, own = load("""
        defaults: {user: bench, identity_file: key, workdir: ~/w, slurm_args: -A lab}
        devices:
          graviton: {transport: slurm}
          rack-pi: {labgrid: {place: pi5-3}}
          tagged: {labgrid: {tags: {board: "${KIND:-pi5}"}}, user: root, max_wait_s: 60}
          phone: {serial: 0123, pin: Little}
          boxed: {transport: command, command: "docker exec -i ${BOX} sh"}
          own: {command: [./enter.sh, -x], meter: no}
        """).devices
    assert (slurm.slurm_args, slurm.workdir, slurm.ssh) == (("-A", "lab"), "~/w", None)
    assert (place.labgrid, place.ssh.user) == ({"name": "pi5-3"}, None)
    assert place.ssh.identity_file == str(tmp_path / "my lab/key")
    assert (tagged.labgrid, tagged.ssh.user, tagged.max_wait_s) == ({"board": "pi5"}, "root", 60)
    assert (phone.transport, phone.serial, phone.pin, phone.libc) == (
        "adb",
        "0123",
        "little",
        "musl",
    )
    assert phone.workdir.startswith("/data/local/tmp/") and phone.lock.startswith(
        "/data/local/tmp/"
    )
    assert boxed.command == ("docker", "exec", "-i", "a b; c", "sh")
    assert (own.command, own.meter) == ((str(tmp_path / "my lab/enter.sh"), "-x"), False)


def test_a_pools_members_have_its_keys_and_a_name_each(load, monkeypatch):
    monkeypatch.setenv("SECRET", "hidden.invalid")
    monkeypatch.delenv("UNSET", raising=False)
    inventory = load("""
        defaults: {user: bench}
        devices:
          pi5:
            max_temp_c: 60
            pool:
              - a.invalid
              - {host: "b.invalid:22", max_temp_c: 70}
              - {name: shelf, labgrid: {place: p}}
              - {host: "${SECRET}"}
              - {host: "${UNSET}", optional: true}
              - {host: twice.invalid}
              - {host: twice.invalid}
          named: {pool: {left: {transport: local}, right: {transport: local}}}
        """)
    pool, named = (device.pool for device in inventory.devices)
    assert [each.member for each in pool] == ["a.invalid", "b.invalid:22", "shelf", "4", "6", "7"]
    assert [each.max_temp_c for each in pool[:3]] == [60, 70, 60]
    assert {each.name for each in pool} == {"pi5"} and pool[0].ssh.user == "bench"
    assert inventory.skipped == {"pi5/5": "UNSET is not set"}
    assert [each.label for each in named] == ["named/left", "named/right"]


def test_the_new_keys_can_still_be_the_names_of_devices(load):
    devices = load("devices: {pool: a.invalid, serial: b.invalid, meter: c.invalid}").devices
    assert [each.name for each in devices] == ["pool", "serial", "meter"]


@pytest.mark.parametrize(
    ("device", "words"),
    [
        ("{transport: command}", "'command' is missing"),
        ("{command: []}", "Give a command that gives a shell"),
        ("{transport: slurm, host: pi}", "a slurm device has no host"),
        ("{transport: adb, slurm_args: [-p, arm]}", "an adb device has no slurm_args"),
        ("{transport: slurm, partition: arm}", "Did you mean 'slurm_args'"),
        ("{labgrid: {place: p}, host: pi}", "labgrid gives the address"),
        ("{labgrid: {}}", "names no place"),
        ("{labgrid: {tags: [pi5]}}", "Give 'tag: value' pairs"),
        ("{labgrid: {plaice: p}}", "Did you mean 'place'"),
        ("{pool: []}", "it has no members"),
        ("{pool: [a], host: b}", "a pool has no host"),
        ("{pool: [{pool: [a]}]}", "a member cannot be a pool"),
        ("{pool: [{name: x, host: a}, {name: x, host: b}]}", "'x' names two members"),
        ("{pool: [" + "a, " * 1001 + "]}", "1001 is over the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_wrong_key_is_refused_with_its_line(load, device, words):
    with pytest.raises(InputError, match=rf"lab.yaml:[12]: .*{words}"):
        load(f"devices:\n  a: {device}")
