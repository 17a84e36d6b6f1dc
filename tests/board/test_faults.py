"""What goes wrong on a real Linux, and how a run comes back from it."""

import subprocess

from tests.faults.rig import eventually
from tests.support.booted.machine import MEMORY_MIB


def statuses(outcome):
    return [row["status"] for row in outcome.rows]


def test_two_logins_take_turns_on_the_lock(desk, guests_desk):
    desk.board.run("rm -f /tmp/orch.lock")
    desk.ask_for("hold")
    first = desk.start("restless")
    desk.wait_until_held(first)
    assert desk.board.run("stat -c %U /tmp/orch.lock") == "bench"
    holder = f"run {desk.stored().info.run_id}"
    assert holder in guests_desk.findings()["lock"]["fact"]
    second = guests_desk.start("steady")
    second.wait_for(lambda: holder in second.stderr, "the queue")
    assert "waiting for the lock" in second.stderr and "measuring" not in second.stderr
    desk.shell("rm hold")
    assert statuses(first.finish(0)) == statuses(second.finish(0)) == ["ok"]


def test_a_noexec_tmp_holds_the_lock_but_no_work_folder(desk):
    desk.as_root("mount -o remount,noexec /tmp", undo="mount -o remount,exec /tmp")
    desk.run("steady")
    desk.configure(workdir="/tmp/work")
    assert "noexec" in desk.findings(status=1)["work folder"]["fact"]
    (row,) = desk.run("steady", status=1).rows
    assert "noexec" in row["message"] and "workdir" in row["message"]


def test_a_full_disk_is_named_and_the_run_resumes(desk):
    desk.configure(workdir="~/fresh")
    desk.shell("mkdir ~/fresh")
    fill = "for size in 64M 1M 16K; do while fallocate -l $size $(mktemp -p $0); do :; done; done"
    for disk in ("/home", "/tmp"):
        script = f"mkdir {disk}/ballast && sh -c '{fill}' {disk}/ballast"
        if disk == "/tmp":
            script = "mount -o remount,size=4m /tmp && rm -f /tmp/orch.lock && " + script
        desk.as_root(script, undo=f"rm -rf {disk}/ballast")
    assert "is full" in desk.findings(status=1)["work folder"]["fact"]
    (row,) = desk.run("steady", status=1).rows
    assert "The disk that holds /home/bench/fresh is full" in row["message"]
    assert desk.shell("ls -A ~/fresh") == ""
    # A full /tmp has no room for the holder's name, but the lock itself needs none.
    desk.board.run("rm -r /home/ballast")
    assert statuses(desk.resume()) == ["ok"]


def test_the_out_of_memory_killer_takes_the_kernel_and_spares_a_larger_neighbour(desk):
    hoard = (
        f"dd if=/dev/zero bs={MEMORY_MIB // 2}M count=1 | {{ head -c 1; read -r _ <&3; wc -c; }}"
    )
    command = [*desk.board.ssh("guest"), f"exec 3<&0; {hoard}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as neighbour:
        assert neighbour.stdout.read(1)
        desk.ask_for("devour")
        ran = desk.run("restless", "steady", status=1)
        rest, _ = neighbour.communicate(b"\n")
    assert statuses(ran) == ["crashed", "ok"]
    assert "out of memory" in ran.rows[0]["message"]
    assert "Out of memory: Killed process" in desk.board.run("dmesg")
    assert int(rest) == (MEMORY_MIB << 19) - 1


def test_a_reboot_in_mid_run_costs_only_the_unfinished_cases(desk):
    # The power cut would bring back what other tests removed, such as the file "devour".
    desk.board.run("busybox sync")
    desk.ask_for("hold")
    running = desk.start("steady", "restless")
    desk.wait_until_held(running)
    eventually(lambda: desk.stored().results[0].status == "ok", "the first case")
    before = desk.stored().results[0]
    # Without a sync, as in a power cut, the newest uploads may be lost or empty.
    subprocess.run([*desk.board.ssh(), "busybox reboot -nf"], capture_output=True)
    assert desk.board.wait()
    # A board that is back in time would be reached again, and leave nothing to resume.
    try:
        cut = running.finish(1)
    finally:
        desk.board.boot()
    assert statuses(cut) == ["ok", "unreachable"]
    desk.shell("rm -f hold")
    resumed = desk.resume()
    assert statuses(resumed) == ["ok", "ok"] and " 1 cases to do" in resumed.stderr
    assert desk.stored().results[0] == before
