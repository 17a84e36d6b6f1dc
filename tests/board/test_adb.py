"""The arm64 board through Debian's adbd, as a phone would be reached."""

from tests.board.conftest import BRIEF, PATIENT
from tests.support.labs.android import Adb
from tests.support.labs.user import User


def test_static_aarch64_executables_run_through_adb(board, tmp_path, tmp_path_factory):
    with Adb(tmp_path_factory.mktemp("adb")) as adb, User(tmp_path, adb.environment) as user:
        adbd = board.run("ADBD_PORT=5555 /usr/sbin/adbd </dev/null >/dev/null 2>&1 & echo $!")
        adb.callback(board.run, f"kill {adbd}; rm -rf /data")
        adb.wait_until(lambda: ":15B3 " in board.run("cat /proc/net/tcp*"), "adbd listens")
        user.has(phone={"serial": adb.attach(board.adb_port), "emulated": True})
        assert user.doctor(*PATIENT)["phone", "work folder"]["fact"].startswith("/data/local/tmp/")
        (row,) = user.json("run", "-k", "steady", *BRIEF, *PATIENT).rows
        assert (row["status"], row["checked"], row["built_for"]) == ("ok", True, "cortex-a76")
        target = user.stored().devices["phone"].target
        assert (target.arch, target.libc) == ("aarch64", "musl")
