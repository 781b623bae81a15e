"""Checks the files in userspace/deploy with their own tools. tests/live/daemon runs them."""

import configparser
import json
import os
import re
import shutil

import pytest
import yaml

from fleet_tools import DEPLOY, RECORDING_MIB, daemon_container, manifest, tool, unit_capabilities
from harness import ROOT, SANITIZED, STALLPLANE, run

RULES = DEPLOY / "alerts.yml"
ALERTS = [
    rule["alert"]
    for group in yaml.safe_load(RULES.read_text())["groups"]
    for rule in group["rules"]
]
JOB = 'job_name="train.py",rank="0"'
# For each case: the series, with a sample each minute, and the minutes in which each alert fires.
ALERT_CASES = {
    "a healthy job": (
        {
            f'stall_seconds_total{{{JOB},cause="input"}}': "0+2x60",
            f"step_duration_seconds_sum{{{JOB}}}": "0+60x60",
            f"gpu_idle_seconds_total{{{JOB}}}": "0+0.2x60",
            f"gpu_observed_seconds_total{{{JOB}}}": "0+1x60",
            f"jobs{{{JOB}}}": "1x60",
            f"hung_jobs{{{JOB}}}": "0x9 1x3 0x47",
            "watching": "1x60",
            "lost_events_total": "0x9 5000x50",
            "up": "1x9 0x2 1x48",
        },
        {},
    ),
    "a stall of 20 s": (
        {
            f'stall_seconds_total{{{JOB},cause="input"}}': "0x9 3x50",
            f'stall_seconds_total{{{JOB},cause="network"}}': "0x9 14x50",
            f"step_duration_seconds_sum{{{JOB}}}": "0+60x60",
        },
        {"JobStalled": (10, 11)},
    ),
    "a restart of the daemon": (
        {
            f'stall_seconds_total{{{JOB},cause="network"}}': "500x9 0x50",
            "failed_runs_total": "3x9 0x50",
        },
        {},
    ),
    "a job that stays slow": (
        {
            f'stall_seconds_total{{{JOB},cause="storage"}}': "0+20x60",
            f"step_duration_seconds_sum{{{JOB}}}": "0+60x60",
        },
        {"JobStalled": (1, 60), "JobSlow": (16, 60)},
    ),
    "a job that loses a little to each of three causes": (
        {
            **{
                f'stall_seconds_total{{{JOB},cause="{cause}"}}': "0+4.5x60"
                for cause in ("logging", "compile", "evaluation")
            },
            f"step_duration_seconds_sum{{{JOB}}}": "0+50x60",
            f"between_steps_seconds_total{{{JOB}}}": "0+10x60",
        },
        {"JobSlowInAll": (16, 60)},
    ),
    "a job that loses a third, all between its steps": (
        {
            f'stall_seconds_total{{{JOB},cause="between_steps"}}': "0+20x60",
            f"step_duration_seconds_sum{{{JOB}}}": "0+40x60",
            f"between_steps_seconds_total{{{JOB}}}": "0+20x60",
        },
        {"JobStalled": (1, 60), "JobSlow": (16, 60)},
    ),
    "a job whose marks cover little of it": (
        {
            f'stall_seconds_total{{{JOB},cause="logging"}}': "0+4x60",
            f"step_duration_seconds_sum{{{JOB}}}": "0+10x60",
            f"between_steps_seconds_total{{{JOB}}}": "0+50x60",
        },
        {},
    ),
    "a hang": ({f"hung_jobs{{{JOB}}}": "0x9 1x20 0x29"}, {"JobHung": (15, 30)}),
    "an idle GPU, until the job ends": (
        {
            f"gpu_idle_seconds_total{{{JOB}}}": "0+0.7x60",
            f"gpu_observed_seconds_total{{{JOB}}}": "0+1x60",
            f"jobs{{{JOB}}}": "1x45 0x14",
        },
        {"GpuIdle": (31, 45)},
    ),
    "a GPU at its power cap": ({'gpu_throttled{gpu="3",reason="power_cap"}': "1x60"}, {}),
    "a hot GPU": ({'gpu_throttled{gpu="3",reason="heat"}': "1x60"}, {"GpuThrottled": (10, 60)}),
    "an Xid error": ({'gpu_xid_errors_total{gpu="3"}': "0x9 1x50"}, {"GpuFault": (10, 24)}),
    "a lost GPU": ({'gpu_fault{gpu="3",fault="lost"}': "0x9 1x50"}, {"GpuFault": (10, 60)}),
    "a daemon that dies": ({"watching": "1x9 stale", "up": "1x9 0x50"}, {"Down": (15, 60)}),
    "another program that dies": ({"up": "1x9 0x50"}, {}),
    "no probes": ({"watching": "0x60"}, {"NotWatching": (5, 60)}),
    "a full disk": ({"history_write_errors_total": "0x9 7x50"}, {"CannotSave": (10, 24)}),
    "a run that failed": ({"failed_runs_total": "0x9 1x50"}, {"CannotSave": (10, 24)}),
    "losses": ({"lost_events_total": "0+6000x60"}, {"LosingEvents": (16, 60)}),
    "over the budget": ({"backing_off": "1x60"}, {"BackingOff": (30, 60)}),
    "bad settings": ({"config_stale": "1x60"}, {"ConfigStale": (5, 60)}),
}


def rule_test(name, series, firing, owner=""):
    def selector(text):
        metric, _, labels = text.rstrip("}").partition("{")
        prefix = "" if metric == "up" else "stallplane_"
        return f'{prefix}{metric}{{job="any",instance="gpu7:19464",{labels}}}'

    def check(minute):
        wanted = [alert for alert, (first, last) in firing.items() if first <= minute <= last]
        samples = [{"labels": f'{{alertname="Stallplane{alert}"}}', "value": 1} for alert in wanted]
        query = f'count by (alertname) (ALERTS{{alertstate="firing",{owner}}})'
        return {"expr": query, "eval_time": f"{minute}m", "exp_samples": samples}

    # Whether a window holds the sample at its very start depends on Prometheus's release.
    unsure = {last for _, last in firing.values()}
    return {
        "name": name,
        "interval": "1m",
        "input_series": [{"series": selector(key), "values": series[key]} for key in series],
        "promql_expr_test": [check(minute) for minute in range(61) if minute not in unsure],
    }


def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    assert {f"Stallplane{alert}" for _, firing in ALERT_CASES.values() for alert in firing} == {
        *ALERTS
    }
    run(tool("promtool"), "check", "rules", "--lint-fatal", RULES)
    tests = [rule_test(name, *case) for name, case in ALERT_CASES.items()]
    path = tmp_path / "tests.yml"
    path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    run(tool("promtool"), "test", "rules", path)


def test_every_alert_of_a_job_keeps_its_owners_labels(tmp_path):
    owner = 'user="alice",slurm_job="7",k8s_namespace="vision",k8s_pod="w-0"'
    tests = []
    for name, (series, firing) in ALERT_CASES.items():
        if firing and all(JOB in key for key in series):
            owned = {key.replace(JOB, f"{JOB},{owner}"): value for key, value in series.items()}
            tests.append(rule_test(name, owned, firing, owner))
    tests.append(rule_test("a hang", {f"hung_jobs{{{JOB},{owner}}}": "1x9"}, {}))
    labels = dict(re.findall(r'(\w+)="(.*?)"', f"{JOB},{owner}"))
    labels |= {"job": "any", "instance": "gpu7:19464", "severity": "critical"}
    words = {
        "summary": "train.py on gpu7:19464 has made no step for 5 minutes",
        "description": "The run that was saved when it stopped says which thread waits, "
        "and for what.",
        "owner": "user alice, Slurm job 7, pod vision/w-0",
    }
    alerts = [{"exp_labels": labels, "exp_annotations": words}]
    tests[-1]["promql_expr_test"] = []
    tests[-1]["alert_rule_test"] = [
        {"eval_time": "8m", "alertname": "StallplaneJobHung", "exp_alerts": alerts}
    ]
    path = tmp_path / "tests.yml"
    path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    run(tool("promtool"), "test", "rules", path)


def test_promtool_accepts_every_metric_and_the_rules_and_docs_name_real_ones(tmp_path):
    path = tmp_path / "metrics.txt"
    run(SANITIZED.parent / "tests/unit/test_metrics", env=os.environ | {"METRICS_TEXT_PATH": path})
    text = path.read_text()
    run(tool("promtool"), "check", "metrics", input=text)
    served = set(re.findall(r"^stallplane_\w+", text, re.MULTILINE))
    assert set(re.findall(r"stallplane_\w+", RULES.read_text())) <= served
    manual = (ROOT / "docs/reference/fleet.md").read_text()
    for name in *re.findall(r"^# TYPE stallplane_(\w+)", text, re.MULTILINE), *ALERTS:
        assert f"`{name}`" in manual


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "stallplane.service"
    text = (DEPLOY / unit.name).read_text()
    unit.write_text(text.replace("ExecStart=stallplane", f'ExecStart="{STALLPLANE}"'))
    assert unit.name not in run("systemd-analyze", "verify", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=44", unit)


def test_the_daemonset_fits_the_schemas_and_the_unit():
    done = run(tool("kubernetes-validate"), "--strict", DEPLOY / "daemonset.yaml")
    assert done.stdout.count(" passed for resource ") == 3
    capabilities = daemon_container()["securityContext"]["capabilities"]
    assert capabilities == {"drop": ["ALL"], "add": unit_capabilities()}


def mebibytes(text):
    number, unit = re.fullmatch(r"(\d+)([MG])i?", text).groups()
    return int(number) * {"M": 1, "G": 1024}[unit]


def test_the_memory_limits_cover_the_worst_case_of_the_settings():
    """tests/unit/test_settings.c checks that daemon.ini shows the real defaults."""
    settings = configparser.ConfigParser(interpolation=None)
    settings.read_string(re.sub(r"(?m)^#(?=[a-z])", "", (DEPLOY / "daemon.ini").read_text()))
    daemon, collector, analysis = 64, RECORDING_MIB, 500

    def worst():
        remote = collector + 2 * mebibytes(settings["grpc"]["max_size"])
        return (
            daemon
            + settings.getint("users", "max_recordings") * collector
            + 2 * mebibytes(settings["policy"]["max_look_size"])
            + analysis
            + settings.getint("grpc", "max_captures") * remote
        )

    unit = (DEPLOY / "stallplane.service").read_text()
    assert worst() <= mebibytes(re.search(r"(?m)^MemoryMax=(.*)", unit)[1])
    settings.read_string(manifest("ConfigMap")["data"]["daemon.ini"])
    assert worst() <= mebibytes(daemon_container()["resources"]["limits"]["memory"])


def test_a_check_refuses_a_server_whose_user_is_missing(tmp_path):
    (path := tmp_path / "daemon.ini").write_text("[daemon]\nuser = nosuchuser\n")
    check = STALLPLANE, "daemon", "--check", "--config", path
    run(*check)
    assert '"nosuchuser"' in run(*check, "--metrics", 9464, status=1).stderr
