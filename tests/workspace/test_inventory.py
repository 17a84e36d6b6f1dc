import pytest

from orchestrator.schema.errors import InputError
from orchestrator.schema.inventory import THIS_MACHINE, Device, SshAddress
from orchestrator.system.files import bundled
from orchestrator.workspace.inventory.load import load_inventory


@pytest.fixture
def load(write):
    return lambda text, only=(): load_inventory(write("my lab/lab.yaml", text), only)


def test_without_a_file_the_only_device_is_this_machine():
    assert load_inventory(None) == THIS_MACHINE
    with pytest.raises(InputError, match="Without --hosts there is no device 'pi5'"):
        load_inventory(None, ["pi5"])


def test_the_shipped_inventory_names_no_host():
    inventory = load_inventory(bundled("inventory/lab.yaml"))
    assert [device.transport for device in inventory.devices] == ["local", "qemu"]
    assert inventory.skipped == {"pi5": "PI5_HOST is not set", "m5": "M5_HOST is not set"}


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("pi", ("pi", "bench", 22)),
        ("me@pi.invalid:2222", ("pi.invalid", "me", 2222)),
        ("ssh://me@corp@127.0.0.1", ("127.0.0.1", "me@corp", 22)),
        ("::1", ("::1", "bench", 22)),
        ("me@[fe80::1%eth0]:2222", ("fe80::1%eth0", "me", 2222)),
    ],
)
def test_a_hosts_own_user_and_port_beat_the_defaults(load, host, expected):
    ssh = load(f"defaults: {{user: bench, port: '22'}}\ndevices: {{a: '{host}'}}").devices[0].ssh
    assert (ssh.host, ssh.user, ssh.port) == expected


def test_every_key_reaches_the_device(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    inventory = load("""
        devices:
          pi:
            Host: pi
            IdentityFile: ~/my keys/id
            known_hosts: ../hosts
            ssh_config: ssh/config
            profile: Raspberry-Pi-5
            workdir: ~/work dir
            lock: /tmp/a lock
            launcher: qemu-aarch64 -L '/a b'
            cpu: cortex-a76
            pin: 1
            libc: MUSL
            max_temp_c: 60
            governor: performance
    """)
    [device] = inventory.devices
    assert device.pin is not True
    assert device == Device(
        name="pi",
        transport="ssh",
        ssh=SshAddress(
            host="pi",
            identity_file=f"{tmp_path}/home/my keys/id",
            known_hosts=f"{tmp_path}/hosts",
            ssh_config=f"{tmp_path}/my lab/ssh/config",
        ),
        profile="raspberry-pi-5",
        workdir="~/work dir",
        lock="/tmp/a lock",
        launcher=("qemu-aarch64", "-L", "/a b"),
        cpu="cortex-a76",
        pin=1,
        libc="musl",
        max_temp_c=60.0,
        governor="performance",
    )


def test_home_in_a_path_is_the_home_folder_of_the_machine_that_has_the_path(
    load, write, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    kernel = write("home/mine/kernel.yaml", "").parent
    inventory = load("""
        kernels: [$HOME/mine]
        devices:
          a: {host: pi, workdir: $HOME/up, lock: $HOME/a$b, identity_file: $HOME/id}
    """)
    [device] = inventory.devices
    assert (device.workdir, device.lock) == ("~/up", "~/a$b")
    assert (device.ssh.identity_file, inventory.kernels) == (f"{tmp_path}/home/id", (str(kernel),))


def test_devices_can_be_a_list(load):
    inventory = load("""
        devices:
          - {name: no, host: a}
          - 01: {transport: local}
          - me@b:22
          - {name: "-$(x)|../=", transport: qemu}
    """)
    assert [device.name for device in inventory.devices] == ["no", "01", "b", "-$(x)|../="]
    assert inventory.devices[3].profile == "raspberry-pi-5"


def test_defaults_for_ssh_do_no_harm_to_other_transports(load):
    inventory = load("""
        defaults: {user: "${ORCH_TEST_UNSET}", port: 22, governor: performance}
        devices: {here: {transport: local}, emulated: {transport: qemu}}
    """)
    assert [(d.ssh, d.governor) for d in inventory.devices] == [(None, "performance"), (None, None)]


def test_a_variables_value_stays_one_piece_of_text(load, monkeypatch):
    value = "a: [b, 'c] #${HOME}"
    monkeypatch.setenv("VALUE", value)
    [device] = load("""
        devices:
          a: {host: "${ORCH_TEST_UNSET:-pi}", workdir: "$${x}${VALUE}", launcher: "run ${VALUE}"}
    """).devices
    assert device.ssh.host == "pi"
    assert (device.workdir, device.launcher) == ("${x}" + value, ("run", value))


def test_an_empty_variable_stops_only_a_chosen_device_that_is_not_optional(load, monkeypatch):
    monkeypatch.setenv("EMPTY", "")
    text = 'devices:\n  a: {host: "${EMPTY}"}\n  b: {host: "${EMPTY}", optional: true}\n  c: pi'
    with pytest.raises(InputError, match=r"lab\.yaml:2: host: EMPTY is not set"):
        load(text)
    inventory = load(text, ["b", "c"])
    assert [device.name for device in inventory.devices] == ["c"]
    assert inventory.skipped == {"b": "EMPTY is not set"}


def test_a_mistyped_choice_of_device_gets_a_suggestion(load):
    with pytest.raises(InputError, match="Did you mean 'pi5'"):
        load("devices: {pi5: pi}", ["pi"])


def test_kernels_are_found_from_the_inventorys_folder(load, write):
    own = write("my lab/mine/kernel.yaml", "").parent
    inventory = load("kernels: [vec_add, mine, ALL]\ndevices: {a: pi}")
    assert inventory.kernels == ("vec_add", str(own), "all")


def test_a_variant_is_at_o3_unless_it_says_otherwise(load):
    unroll, plain, clang = load("""
        devices: {a: pi}
        variants:
          unroll: {opt: -force-vector-interleave=4, cpu: cortex-a76}
          plain: {opt: [-passes=mem2reg], llc: -O1 -mattr=-neon}
          clang: {clang: [-Os]}
    """).variants
    assert (unroll.opt, unroll.llc) == (("-O3", "-force-vector-interleave=4"), ("-O3",))
    assert (plain.opt, plain.llc) == (("-passes=mem2reg",), ("-O1", "-mattr=-neon"))
    assert (unroll.cpu, clang.clang, clang.opt) == ("cortex-a76", ("-Os",), ())


@pytest.mark.parametrize(
    "text",
    [
        "devices: {a: {host: pi, password: hunter2}}",
        "devices: {a: {host: pi, password:hunter2}}",
        "devices: {a: {host: 'me:hunter2@pi'}}",
        "devices: ['me:hunter2@pi']",
        "defaults: {SSH_Password: hunter2}\ndevices: {a: pi}",
        "devices: {a: {host: pi, password: *hunter2}}",
        "devices: {a: {host: pi, password: !hunter2 }}",
        "devices: {a: {host: pi, password: 'hunter2}}",
    ],
)
def test_a_password_is_refused_and_not_repeated(load, text):
    with pytest.raises(InputError, match=r"lab\.yaml:1: ") as refusal:
        load(text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("second_line", "message"),
    [
        ("  a: {hostname: pi}", "Did you mean 'host'"),
        ("  a: {IP: pi}", "Did you mean 'host'"),
        ("  a: {host: pi, username: me}", "Did you mean 'user'"),
        ("  a: {host: pi, ssh_key: id}", "Did you mean 'identity_file'"),
        ("  a: {host: pi, workdir: /scratch/$USER/up}", r"\$USER is not read.* from ~/"),
        ("  a: {host: pi, lock: $TMPDIR/lock}", r"\$TMPDIR is not read"),
        ("  a: {host: pi, pin: first}", "Give true, false, big, middle, little or a core's number"),
        ("  a: {host: '${ORCH_TEST_UNSET}', optional: true, port: ssh}", "a whole number"),
        ("  a: {host: '${PI'}", "no closing }"),
        ("  a: {hots: pi}", "Did you mean 'host'"),
        ("  a: {host: pi, profile: rasberry-pi-5}", "Did you mean 'raspberry-pi-5'"),
        ("  a: {host: '${ORCH_TEST_UNSET}', optional: true, profile: m55}", "no profile"),
        ("  a: {host: -oProxyCommand=x}", "not an ssh alias"),
        ("  a: {host: 'pi$(x)'}", "not an ssh alias"),
        ("  a: {host: pi, user: -x}", "not a user name"),
        ("  a: {host: 'pi:99999'}", "no port 99999"),
        ("  a: {host: me@pi, user: you}", "Keep one of them"),
        ("  a: {host: '${1}'}", "write a variable as"),
        ("  a: {transport: local, host: pi}", "a local device has no host"),
        ("  a: {host: pi, pin: -1}", "cores count from 0"),
        ('  a: {host: pi, launcher: "a \'b"}', "no closing quotation"),
        ("  a:", "'host' is missing"),
        ("  host: pi", "belongs to a device"),
        ('  "a\\nb": pi', "cannot be a name"),
        ("  [{name: a, host: pi}, {name: a, host: pi}]", "given twice"),
        ("  [{transport: local}]", "has no name"),
    ],
)
def test_a_wrong_device_is_refused_with_its_line(load, second_line, message):
    with pytest.raises(InputError, match=rf"lab\.yaml:2: .*{message}"):
        load(f"devices:\n{second_line}")


@pytest.mark.parametrize(
    ("second_line", "message"),
    [
        ("kernels: [vecadd]", "Did you mean 'vec_add'"),
        ("variants: {opt3_llc3: {opt: [-O2]}}", "a standard variant has this name"),
        ("variants: {v: {opt: [-O2], clang: [-O2]}}", "clang alone"),
    ],
)
def test_a_wrong_kernel_or_variant_is_refused_with_its_line(load, second_line, message):
    with pytest.raises(InputError, match=rf"lab\.yaml:2: .*{message}"):
        load(f"devices: {{a: pi}}\n{second_line}")


def test_the_number_of_devices_has_a_limit(load):
    with pytest.raises(InputError, match="1001 is over the limit"):
        load(f"devices: [{', '.join(f'pi{n}' for n in range(1001))}]")
