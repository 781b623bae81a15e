"""`doctor DIR` and awkward paths, checked against real XProf and TensorBoard servers."""

import contextlib
import json
import os
import pathlib
import pwd
import shutil
import subprocess
import sys
import tempfile

import pytest

from harness import ROOT, SANITIZED, STALLPLANE, has_begun, needs_root, run, wait_until
from viewer_servers import Viewer, Viewers, started

CAPTURE = ROOT / "tests/offline/captures/format-1.stallplane"
USER = pwd.getpwnam("nobody")
AS_USER = ["setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups"]
# These tests need no probes, and loading them takes most of a short recording's time.
NO_PROBES = ["setpriv", "--bounding-set=-sys_admin,-bpf,-perfmon"] if os.geteuid() == 0 else []
TENSORFLOW_JOB = """
import sys, tensorflow as tf
with tf.summary.create_file_writer(sys.argv[1] + "/train").as_default():
    tf.summary.scalar("loss", 1, step=0)
with tf.profiler.experimental.Profile(sys.argv[1]):
    tf.ones([8, 8]) @ tf.ones([8, 8])
"""


@pytest.fixture(scope="module")
def viewers(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Viewers(stack, tmp_path_factory.mktemp("viewers") / "logs")


@pytest.fixture(scope="module")
def xspace(tmp_path_factory):
    path = tmp_path_factory.mktemp("xspace") / "h.xplane.pb"
    run(STALLPLANE, "export", CAPTURE, "--format", "xspace", "-o", path)
    return path.read_bytes()


def session(logdir, name="s", xspace=None, capture=None):
    path = logdir / "plugins/profile" / name
    path.mkdir(parents=True)
    for suffix, content in ("xplane.pb", xspace), ("stallplane", capture):
        if content is not None:
            (path / f"h.{suffix}").write_bytes(content)
    return path


def doctor(path, *options, prefix=(), binary=SANITIZED, **run_options):
    """Returns doctor's JSON, with `problems` added: the checks that are not ok, by id."""
    command = [str(word) for word in (*prefix, binary, "doctor", path, *options)]
    done = subprocess.run([*command, "--json"], capture_output=True, **run_options)
    answer = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (not answer["ready"], b"")
    answer["problems"] = {c["id"]: c for c in answer["checks"] if c["status"] != "ok"}
    assert all(check["lost"] and check["remedy"] for check in answer["problems"].values())
    text = run(*command, status=done.returncode, **run_options).stdout
    assert text.isascii() and "(null)" not in text
    assert ("Open: " in text) == bool(answer["viewer_command"])
    return answer


def files_of(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {(path, path.stat().st_ino, path.stat().st_ctime_ns) for path in paths}


def fix(directory, **options):
    before = files_of(directory)
    answer = doctor(directory, "--fix", **options)
    after = files_of(directory)
    assert before <= after and len(answer["checks"][0]["paths"]) == len(after - before)
    assert doctor(directory, "--fix", **options)["checks"][0]["paths"] == []
    assert files_of(directory) == after
    return answer


def record(logdir, *job, prefix=(), binary=STALLPLANE):
    return *prefix, *NO_PROBES, binary, "record", "--no-sudo", "-o", logdir, "--", *job


@pytest.mark.thorough
def test_tensorflows_own_log_directory_is_diagnosed_correctly(viewers, tmp_path):
    run(sys.executable, "-c", TENSORFLOW_JOB, tmp_path / "logs")
    logs = tmp_path / "logs"
    assert list(viewers.runs(logs).values()) == [True]
    assert doctor(logs)["ready"] and not fix(logs)["problems"]
    assert list(viewers.runs(logs).values()) == [True]

    assert viewers.runs(logs / "train") == {}
    assert doctor(logs / "train")["viewer_command"] == f"xprof --logdir {logs}"
    shutil.rmtree(logs / "plugins")
    assert "only training events" in fix(logs)["problems"]["profiles"]["found"]


def test_a_path_that_is_no_log_directory_is_explained(tmp_path):
    assert "is empty" in fix(tmp_path)["problems"]["profiles"]["found"]
    (tmp_path / "notes").touch()
    assert "no plugins/profile" in fix(tmp_path)["problems"]["profiles"]["found"]
    for name, cause in ("absent", "No such file"), ("notes", "not a directory"):
        assert cause in doctor(tmp_path / name, "--fix")["problems"]["directory"]["found"]
    assert os.listdir(tmp_path) == ["notes"]
    assert "path is empty" in doctor("")["problems"]["directory"]["found"]
    assert "needs a log directory" in run(SANITIZED, "doctor", "--fix", status=2).stderr
    run(SANITIZED, "doctor", "one", "two", status=2)


@pytest.mark.parametrize("depth", range(1, 5))
def test_a_path_that_is_too_deep_gets_the_right_directory(viewers, tmp_path, xspace, depth):
    session(tmp_path, xspace=xspace)
    path = tmp_path.joinpath(*["plugins", "profile", "s", "h.xplane.pb"][:depth])
    answers = [doctor(path)]
    if path.is_dir():
        assert viewers.runs(path) == {}
        answers.append(doctor(".", cwd=path))
    for answer in answers:
        assert not answer["ready"] and "too deep" in answer["problems"]["directory"]["found"]
        assert answer["problems"]["directory"]["commands"] == f"xprof --logdir {tmp_path}"
    assert viewers.runs(tmp_path) == {"s": True}


@pytest.mark.parametrize("has_empty_one", [False, True])
def test_fix_adds_a_missing_event_file(viewers, tmp_path, xspace, has_empty_one):
    name = f"run{has_empty_one}"
    session(tmp_path / name, xspace=xspace)
    if has_empty_one:
        (tmp_path / name / "events.out.tfevents.1.h").touch()
    assert viewers.runs(tmp_path) == {f"{name}/s": True}
    assert doctor(tmp_path)["problems"]["event_file"]["paths"] == [str(tmp_path / name)]
    assert not fix(tmp_path)["problems"]
    with viewers.showing(tmp_path):
        wait_until(lambda: name in viewers.tensorboard.get("runs"))


def test_fix_exports_a_capture_that_has_no_xspace(viewers, tmp_path):
    session(tmp_path, capture=CAPTURE.read_bytes())
    assert viewers.runs(tmp_path) == {"s": False}
    assert doctor(tmp_path)["problems"]["captures"]["status"] == "failed"
    assert not fix(tmp_path)["problems"]
    assert viewers.runs(tmp_path) == {"s": True}

    session(tmp_path, "bad", capture=b"junk")
    assert set(fix(tmp_path)["problems"]) == {"not_added", "captures"}


def test_fix_leaves_a_recording_in_progress_alone(tmp_path):
    with started(*record(tmp_path, "cat"), stdin=subprocess.PIPE) as tracer:
        wait_until(lambda: has_begun(tmp_path))
        assert "recording" in doctor(tmp_path, "--fix")["problems"]
        assert not list(tmp_path.rglob("*.xplane.pb"))
        tracer.communicate()
    assert not doctor(tmp_path)["problems"]


def test_empty_sessions_and_damaged_xspaces_are_reported(viewers, tmp_path, xspace):
    session(tmp_path, "cut", xspace[: len(xspace) // 2], CAPTURE.read_bytes())
    session(tmp_path, "empty")
    session(tmp_path, "page", b"<html>Not found</html>")
    session(tmp_path, "zero", b"")
    broken = dict.fromkeys(["cut", "empty", "page", "zero"], False)
    assert viewers.runs(tmp_path) == broken
    answer = doctor(tmp_path)
    assert not answer["ready"] and len(answer["problems"]["sessions"]["paths"]) == 1
    reasons = [path.split(": ")[1] for path in answer["problems"]["xspaces"]["paths"]]
    assert reasons == ["cut short", "not an XSpace", "zero bytes"]
    assert fix(tmp_path)["ready"]
    assert viewers.runs(tmp_path) == {**broken, "cut_fixed": True}


def test_the_suggested_command_copies_a_stray_xspace_into_a_session(viewers, tmp_path, xspace):
    (tmp_path / "h.xplane.pb").write_bytes(xspace)
    assert viewers.runs(tmp_path) == {}
    run("sh", "-c", doctor(tmp_path)["problems"]["layout"]["commands"])
    assert viewers.runs(tmp_path) == {"copied": True} and doctor(tmp_path)["ready"]


@pytest.mark.parametrize("part", ["", "plugins", "plugins/profile", "plugins/profile/s"])
def test_links_that_lead_out_of_the_directory_are_reported(viewers, tmp_path, xspace, part):
    session(tmp_path / "real", xspace=xspace)
    link = tmp_path / "logs" / (part or "run")
    link.parent.mkdir(parents=True)
    link.symlink_to(tmp_path / "real" / part)
    assert viewers.runs(tmp_path / "logs") == {}
    links = doctor(tmp_path / "logs")["problems"]["links"]
    assert links["status"] == "failed" and links["paths"] == [str(link)]
    assert links["commands"] == f"xprof --logdir {tmp_path}/real"


def test_harmless_links_are_not_reported(viewers, tmp_path, xspace):
    logs = tmp_path / "logs"
    session(logs / "run", xspace=xspace).with_name("t").symlink_to("s")
    for name, target in (
        ("latest", "run"),
        ("loop", "loop"),
        ("self", "."),
        ("data", CAPTURE.parent),
    ):
        (logs / name).symlink_to(target)
    (tmp_path / "link").symlink_to("logs")
    assert viewers.runs(logs) == {"run/s": True, "run/t": True}
    assert not fix(logs)["problems"] and not doctor(tmp_path / "link")["problems"]


def test_doctor_agrees_with_the_viewers_on_an_xspace_that_is_a_link(viewers, tmp_path, xspace):
    (tmp_path / "stored").write_bytes(xspace)
    (session(tmp_path / "logs") / "h.xplane.pb").symlink_to(tmp_path / "stored")
    assert viewers.runs(tmp_path / "logs") == {"s": doctor(tmp_path / "logs")["ready"]}


@pytest.mark.parametrize(
    "name", ["a b", "é日本", "lr[1]", "a*?", "a,b#%20", "a**b", "bad\udcff", "a\\b", "C:x"]
)
def test_doctor_agrees_with_the_viewers_on_awkward_run_names(viewers, tmp_path, xspace, name):
    session(tmp_path / name, xspace=xspace)
    session(tmp_path / "plain", xspace=xspace)
    runs = viewers.runs(tmp_path)
    answer = doctor(tmp_path)
    assert answer["ready"] == runs.get("plain/s", False)
    assert ("names" not in answer["problems"]) == runs.get(f"{name}/s", False)


@pytest.mark.thorough
def test_the_printed_command_works(tmp_path, xspace):
    """Without a leading ./, xprof would parse this name as a Python tuple."""
    session(tmp_path / "1e-3, é", xspace=xspace)
    stderr = run(*record("1e-3, é", "true"), cwd=tmp_path).stderr
    assert "xprof --logdir './1e-3, é'" in stderr
    command = doctor("1e-3, é", cwd=tmp_path)["viewer_command"]
    words = run("bash", "-c", f"printf '%s\\n' {command}").stdout.splitlines()
    with contextlib.ExitStack() as stack:
        runs = Viewer(stack, words, cwd=tmp_path).runs()
    assert len(runs) == 2 and runs["s"]


@pytest.mark.parametrize(
    ("name", "cause"), [("lr[1]", "glob"), ("a**", "glob"), ("\udcff", "UTF-8")]
)
def test_a_name_that_the_viewer_cannot_open_is_still_recorded_to(tmp_path, name, cause):
    run(*record(tmp_path / name, "true"))
    assert cause in run(SANITIZED, "report", tmp_path / name).stderr
    answer = doctor(".", cwd=tmp_path / name)
    assert not answer["ready"] and cause in answer["problems"]["directory"]["found"]


def test_every_spelling_of_a_path_gives_the_same_directory(tmp_path):
    options = {"env": {**os.environ, "HOME": f"{tmp_path}/"}, "cwd": tmp_path}
    logs = tmp_path / "my é/logs"
    for spelling in "~/my é/logs", "~//my é//logs/", f"/{tmp_path}//my é/logs//":
        stderr = run(*record(spelling, "true"), **options).stderr
        assert f"xprof --logdir '{logs}'" in stderr
        assert f"xprof --logdir '{logs}'" in run(SANITIZED, "report", spelling, **options).stdout
        run(SANITIZED, "export", spelling, "--format", "text", "-o", "~/out", **options)
        answer = doctor(spelling, **options)
        assert answer["logdir"] == str(logs) and not answer["problems"]
    assert sorted(os.listdir(tmp_path)) == ["my é", "out"]
    assert len(list(logs.glob("*.profile-empty"))) == 1


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("gs://bucket/logs", "is a URL"),
        ("s3://bucket/logs", "is a URL"),
        (pathlib.Path("gs://bucket/logs"), "is a URL"),
        ("~no-such-user/logs", "home directory ~no-such-user"),
    ],
)
def test_urls_and_unknown_home_directories_are_refused(tmp_path, path, cause):
    assert cause in run(*record(path, "true"), status=125, cwd=tmp_path).stderr
    for arguments in ["report", path], ["export", CAPTURE, "--format", "text", "-o", path]:
        assert cause in run(SANITIZED, *arguments, status=1, cwd=tmp_path).stderr
    assert cause in doctor(path, "--fix", cwd=tmp_path)["problems"]["directory"]["found"]
    assert not os.listdir(tmp_path)


@needs_root
def test_a_tilde_is_the_invoking_users_under_sudo():
    sudo = {**os.environ, "SUDO_UID": str(USER.pw_uid), "SUDO_GID": str(USER.pw_gid)}
    for path, environment in ("~/absent", sudo), ("~nobody/absent", None):
        stderr = run(SANITIZED, "report", path, status=1, env=environment).stderr
        assert f"cannot open {USER.pw_dir}/absent" in stderr


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as name:
        shutil.chown(name, USER.pw_uid)
        shutil.copy(STALLPLANE, name)
        yield pathlib.Path(name)


@needs_root
def test_another_users_unreadable_files_are_reported_with_a_working_remedy(home, xspace):
    logs = home / "logs"
    (session(logs, "private", xspace) / "h.xplane.pb").chmod(0o600)
    session(logs, "closed", xspace).chmod(0o700)
    session(logs, "read-only", xspace)
    as_user = {"prefix": AS_USER, "binary": home / "stallplane"}
    problems = fix(logs, **as_user)["problems"]
    assert [len(problems[id]["paths"]) for id in ("readable", "writable")] == [2, 2]
    assert "Permission denied" in problems["not_added"]["paths"][0]
    for id in "readable", "writable":
        run("sh", "-ec", problems[id]["commands"].replace("sudo ", ""))
    assert doctor(logs, **as_user)["checks"][1]["found"].startswith("3 of 3")


@needs_root
@pytest.mark.parametrize("sudo", [{}, {"SUDO_UID": str(USER.pw_uid), "SUDO_GID": "0"}])
def test_files_that_root_adds_belong_to_the_user(home, sudo):
    session(home / "logs", capture=CAPTURE.read_bytes())
    run("chown", "-R", USER.pw_uid, home / "logs")
    assert not fix(home / "logs", binary=STALLPLANE, env={**os.environ, **sudo})["problems"]
    assert {path.stat().st_uid for path in (home / "logs").rglob("*")} == {USER.pw_uid}
