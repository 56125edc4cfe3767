"""Both mechanisms, as root and as an ordinary user. The programs are shell lines, so no Python hook can help."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from npu_notebook import InputError
from npu_notebook.launch.protection import linux
from npu_notebook.launch.protection.trial import Trial, protect
from tests.support.container import forbid_mounts

pytestmark = pytest.mark.isolated
WORK = b"a week of work\n"
LARGE = 3 << 20
USER = 4321


class Machine:
    def __init__(self, mechanism, as_user):
        self.mechanism, self._as_user = mechanism, as_user

    def set_up(self):
        """In the test's own process. What a test makes before this belongs to root, if root runs the tests."""
        self.top = Path.cwd()
        self.root = self.top / "home/project"
        for name in (
            "home/project/last.pt",
            "home/project/runs/1/log",
            "store/old.pt",
            "store/a/b/deep.txt",
            "home/other/a",
            "home/notes",
        ):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(WORK)
        (self.root / "large.pt").write_bytes(WORK.ljust(LARGE))
        (self.root / "outputs").symlink_to(self.top / "store")
        Path("tmp").mkdir()
        subprocess.run(["git", "init", "-q", "--template=", self.root], check=True)
        os.environ.update(HOME=str(self.top / "home"), TMPDIR=str(self.top / "tmp"), TOP=f"{self.top}")
        os.environ.pop("XDG_CACHE_HOME", None)
        tempfile.tempdir = None
        return self

    def start(self):
        if self._as_user and os.geteuid() == 0:
            self.top.parent.chmod(0o777)
            _let_everybody_reach(Path(sys.base_prefix), Path(sys.prefix))
            subprocess.run(["chown", "-hR", "--from=0:0", f"{USER}:{USER}", self.top], check=True)
            os.setgroups([USER + 1])
            os.setgid(USER)
            os.setuid(USER)
        if self.mechanism == "copy":
            forbid_mounts()
        self._as_user = False

    def files(self):
        paths = [path for path in self.top.rglob("*") if path.is_file() and path.stat().st_size <= LARGE]
        return {path: (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns) for path in paths}

    def run(self, line, writable=(), **options):
        self.start()
        protection = protect(self.root, writable)
        assert protection.mechanism == self.mechanism
        with Trial(protection, ["/bin/bash", "-ec", line], self.root, own_session=True, **options) as trial:
            keeper = trial.start(os.environ, stdout=subprocess.PIPE)
            self.printed, self.status = keeper.communicate()[0].decode(), keeper.returncode
            return trial.outcome()


def _let_everybody_reach(*folders):
    """Without changing them: in this process, a closed folder on the way is covered by an open one."""
    linux.call("unshare", linux.NEW_MOUNTS)
    linux.mount("none", "/", linux.RECURSIVE | linux.SLAVE)
    for folder in folders:
        if closed := next((each for each in reversed(folder.parents) if not each.stat().st_mode & 1), None):
            descriptor = os.open(folder, os.O_PATH)
            linux.mount("tmpfs", str(closed), kind="tmpfs", options="mode=755")
            folder.mkdir(parents=True)
            linux.mount(f"/proc/self/fd/{descriptor}", str(folder), linux.BIND)


@pytest.fixture(params=["overlay", "copy", "overlay-user", "copy-user"])
def machine(request):
    return Machine(request.param.removesuffix("-user"), request.param.endswith("-user"))


WRITES = {
    "overwrite": ("echo new > last.pt; cat last.pt", "new", ["home/project/last.pt"]),
    "overwrite-large": ("echo new > large.pt; cat large.pt", "new", ["home/project/large.pt"]),
    "append-large": (
        "echo x >> large.pt; head -c 6 large.pt; stat -Lc %s large.pt",
        f"a week{LARGE + 2}",
        ["home/project/large.pt"],
    ),
    "truncate": ("truncate -s 1 last.pt; cat last.pt", "a", ["home/project/last.pt"]),
    "new": ("mkdir a; echo new > a/b; cat a/b", "new", []),
    "make-again": ("rm -r runs; mkdir runs; ls runs", "", ["home/project/runs/1/log"]),
    "rename-folder": (
        f"{sys.executable} -c \"import os; os.rename('runs', 'old')\"; head -c 6 old/1/log",
        "a week",
        ["home/project/runs/1/log"],
    ),
    "rename-large": ("mv large.pt b; echo new > b; cat b", "new", ["home/project/large.pt"]),
    "through-link": ("echo new > outputs/new; rm outputs/old.pt; ls outputs/ | tail -n 1", "new", ["store/old.pt"]),
    "beside": ("echo new > ../notes; cat ../notes", "new", ["home/notes"]),
    "home": ("echo new > ~/notes; cat ~/notes", "new", ["home/notes"]),
    "temporary": ("f=$(mktemp); echo new > $f; mv $f last.pt; cat last.pt", "new", ["home/project/last.pt"]),
    "details": ("chmod 400 large.pt; touch -c -h last.pt -r last.pt", "", []),
    "still-searched": ("touch ../../store/index; find ../../store -name deep.txt | wc -l", "1", []),
    "neighbour": (f"{sys.executable} -c \"import shutil; shutil.rmtree('../other')\"", "", ["home/other/a"]),
    "git": ("git status --short > /dev/null; git rev-parse --git-dir", ".git", []),
    "hard-link": ("ln last.pt other; echo new > other; cat other", "new", ["home/project/last.pt"]),
}


@pytest.mark.parametrize(("line", "printed", "changed"), WRITES.values(), ids=WRITES)
def test_a_write_is_read_back_and_listed_and_changes_nothing(machine, line, printed, changed):
    before = machine.set_up().files()
    outcome = machine.run(line)
    assert (machine.status, machine.printed.strip(), outcome.refused) == (0, printed, [])
    assert outcome.changed == [str(machine.top / name) for name in changed]
    assert machine.files() == before
    assert list((machine.top / "tmp").iterdir()) == []


@pytest.mark.parametrize("line", ["echo new > $F", "rm $F", "chmod 600 $F", "mv $F here", "truncate -s 0 $F"])
def test_an_absolute_path_is_diverted_or_else_refused_by_name(machine, line):
    before = machine.set_up().files()
    outcome = machine.run(f"F=$TOP/store/old.pt; {line}")
    assert machine.files() == before
    assert outcome.refused == ([] if machine.mechanism == "overlay" else [str(machine.top / "store/old.pt")])
    assert (machine.status == 0) == (machine.mechanism == "overlay")


def test_caches_devices_shared_memory_and_writable_folders_are_real(machine):
    shared = Path(f"/dev/shm/npu_notebook-test-{os.getpid()}")
    machine.set_up()
    line = f"echo a > ~/.cache/model; echo b > {shared}; echo c > /dev/null; echo d > runs/1/log; echo e > outputs/x"
    outcome = machine.run(line, writable=[machine.root / "runs", machine.top / "store"])
    found = [
        path.read_text()
        for path in (machine.top / "home/.cache/model", shared, machine.root / "runs/1/log", machine.top / "store/x")
    ]
    shared.unlink()
    assert found == ["a\n", "b\n", "d\n", "e\n"]
    assert (outcome.changed, outcome.refused) == ([], [])


def test_a_cache_variable_that_names_the_project_opens_nothing(machine):
    before = machine.set_up().files()
    os.environ["TORCH_HOME"] = str(machine.root)
    machine.run("echo new > last.pt")
    assert machine.files() == before


def test_work_beside_canns_logs_and_in_a_cache_of_the_project_is_protected(machine):
    machine.set_up()
    (machine.top / "home/ascend/log").mkdir(parents=True)
    (machine.top / "home/ascend/last.pt").write_bytes(WORK)
    os.environ["TORCH_HOME"] = str(machine.root / "runs")
    before = machine.files()
    machine.run("echo new > ~/ascend/last.pt; echo new > runs/1/log; echo new > ~/ascend/log/plog")
    (machine.top / "home/ascend/log/plog").unlink()
    assert machine.files() == before


def test_a_real_file_that_moves_into_the_view_is_not_lost(machine):
    before = machine.set_up().files()
    machine.run("mv runs/1/log here; mv runs/1 there; cat here there/log", writable=[machine.root / "runs"])
    assert machine.printed == 2 * WORK.decode()
    assert machine.files() == before


def test_a_project_inside_a_cache_is_protected(machine):
    machine.set_up()
    (machine.top / "home/.cache").mkdir()
    machine.root = Path(shutil.move(machine.root, machine.top / "home/.cache"))
    before = machine.files()
    machine.run('echo new > last.pt; echo new > $TOP/home/.cache/"project"/large.pt')
    assert machine.files() == before


def test_a_ported_file_is_never_the_real_one(machine):
    before = machine.set_up().files()
    replaced = {machine.root / "runs/1/log": b"ported ", machine.root / "new/file": b"added"}
    machine.run("cat runs/1/log new/file", writable=[machine.root, machine.root / "runs"], replaced=replaced)
    assert machine.printed == "ported added"
    assert machine.files() == before


def test_a_huge_file_is_read_without_a_copy(machine):
    with (machine.set_up().root / "data.bin").open("wb") as file:
        file.truncate(50 << 30)
    machine.run("stat -Lc %s data.bin; echo >> data.bin")
    assert (machine.status, int(machine.printed)) == (0, 50 << 30)
    assert (machine.root / "data.bin").stat().st_size == 50 << 30


def test_a_project_of_another_group_can_be_written(machine):
    machine.set_up()
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", f"{USER + 2}:{USER + 1}", machine.root], check=True)
        subprocess.run(["chmod", "-R", "g+w", machine.root], check=True)
    before = machine.files()
    machine.run("echo new >> runs/1/log; mv last.pt runs; tail -n 1 runs/1/log")
    assert (machine.status, machine.printed) == (0, "new\n")
    assert machine.files() == before


def test_a_daemon_does_not_outlive_the_program(machine):
    machine.set_up()
    outcome = machine.run("(setsid sleep 600 > /dev/null & echo $!)")
    assert int(machine.printed) in outcome.outlived
    assert not psutil.pid_exists(int(machine.printed))


def test_a_socket_of_multiprocessing_fits_in_a_long_temporary_folder(machine):
    machine.set_up()
    machine.run(f"{sys.executable} -c 'from multiprocessing.connection import Listener; Listener().close()'")
    assert machine.status == 0


def _small_disk(folder, size):
    user, group = os.geteuid(), os.getegid()
    if user:
        linux.call("unshare", linux.NEW_USER)
        for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
            Path("/proc/self", name).write_text(text)
    _let_everybody_reach()
    linux.mount("tmpfs", str(folder), kind="tmpfs", options=f"size={size}")


@pytest.mark.parametrize("mechanism", ["overlay", "copy"])
def test_a_full_disk_is_our_error_and_not_a_verdict(mechanism):
    from npu_notebook import check

    machine = Machine(mechanism, False).set_up()
    (machine.root / "job.py").write_text(
        "import tempfile\nwith tempfile.TemporaryFile(dir='.') as file: file.write(bytes(32 << 20))"
    )
    _small_disk(machine.top / "tmp", "8m")
    machine.start()
    with pytest.raises(InputError, match=r"no space left.*TMPDIR"):
        check(machine.root / "job.py", port=False)


def test_a_mount_inside_the_project_is_protected(machine):
    machine.set_up()
    _small_disk(machine.root / "runs", "1m")
    (machine.root / "runs/log").write_bytes(WORK)
    before = machine.files()
    outcome = machine.run("echo new > runs/log; echo new > last.pt; cat runs/log last.pt")
    assert machine.printed == "new\nnew\n"
    assert len(outcome.changed) == 2
    assert machine.files() == before


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--out={root}/a", "--out={copy}/a"),
        ("/usr/bin:{root}:{root}/b/", "/usr/bin:{copy}:{copy}/b/"),
        ("sqlite:///{root}/a.db", "sqlite:///{copy}/a.db"),
        ("{link}/out", "{copy}/out"),
        ("{root}2/out", "{root}2/out"),
        ("{root}/.venv/bin", "{root}/.venv/bin"),
    ],
    ids=["option", "list", "URL", "link", "neighbour", "environment"],
)
def test_paths_into_the_project_lead_into_the_copy(text, expected):
    machine = Machine("copy", False).set_up()
    (machine.root / ".venv/conda-meta").mkdir(parents=True)
    (link := machine.top / "link").symlink_to(machine.root)
    os.environ["GIVEN"] = text.format(root=machine.root, link=link)
    machine.run("pwd; echo $GIVEN")
    copy, given = machine.printed.split()
    assert copy != str(machine.root)
    assert given == expected.format(root=machine.root, copy=copy)
