"""Prometheus, ClickHouse and the Kubernetes schemas, which scripts/install-fleet-tools fetches."""

import json
import os
import pathlib
import re
import shutil
import subprocess

import pytest
import yaml

from harness import ROOT, SANITIZED, run

TOOLS = pathlib.Path(
    os.environ.get("STALLPLANE_FLEET_TOOLS", pathlib.Path.home() / ".cache/stallplane/fleet")
)
DEPLOY = ROOT / "userspace/deploy"
# The memory that the daemon allows for each recording. test_daemon_tenants.py checks the figure.
RECORDING_MIB = 64
# Embedded ClickHouse, run by the tools' own Python. Each query and each reply is a line of JSON.
ENGINE = """
import json, sys
from chdb import session
database = session.Session(sys.argv[1])
for sql, params in map(json.loads, sys.stdin):
    try:
        answer = {"rows": database.query(sql, "JSONEachRow", params=params).bytes().decode()}
    except Exception as error:
        answer = {"error": str(error)}
    print(json.dumps(answer), flush=True)
"""


def tool(name):
    path = shutil.which(name, path=f"{TOOLS}/prometheus/usr/bin:{TOOLS}/venv/bin")
    path = path or (name != "python" and shutil.which(name))
    if not path:
        pytest.skip(f"needs {name} from scripts/install-fleet-tools, which `make test` runs")
    return path


def manifest(kind):
    documents = yaml.safe_load_all((DEPLOY / "daemonset.yaml").read_text())
    return next(document for document in documents if document["kind"] == kind)


def daemon_container():
    return manifest("DaemonSet")["spec"]["template"]["spec"]["containers"][0]


def unit_capabilities():
    unit = (DEPLOY / "stallplane.service").read_text()
    lines = re.findall(r"^CapabilityBoundingSet=(.*)", unit, re.MULTILINE)
    return [name.removeprefix("CAP_") for line in lines for name in line.split()]


def with_deployed_capabilities():
    granted = "".join(f",+{name.lower()}" for name in unit_capabilities())
    return "setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{granted}"


def rows_of(*arguments, binary=SANITIZED):
    text = run(binary, "export", *arguments, "--format", "rows", "-o", "-").stdout
    return [json.loads(line) for line in text.splitlines()]


def of_type(rows, wanted):
    return [row for row in rows if row["type"] == wanted]


class ClickHouseError(Exception):
    pass


class ClickHouse:
    def __init__(self, directory, tables=DEPLOY / "sql/tables.sql"):
        self.directory = directory
        command = [tool("python"), "-c", ENGINE, directory / "data"]
        pipe = subprocess.PIPE
        self.engine = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self.query("SET output_format_json_quote_64bit_integers = 0")
        # Make it an error for a row to have a column that the tables lack.
        self.query("SET input_format_skip_unknown_fields = 0")
        self.query(tables.read_text())

    def close(self):
        self.engine.communicate()

    def query(self, sql, **params):
        print(json.dumps([sql, params]), file=self.engine.stdin, flush=True)
        answer = json.loads(self.engine.stdout.readline())
        if "error" in answer:
            raise ClickHouseError(answer["error"])
        return [json.loads(line) for line in answer["rows"].split("\n") if line]

    def ask(self, name, days):
        return self.query((DEPLOY / f"sql/{name}.sql").read_text(), days=days)

    def load_file(self, path):
        self.query(f"INSERT INTO stallplane.incoming FROM INFILE '{path}' FORMAT JSONEachRow")

    def load(self, rows):
        path = self.directory / "rows.ndjson"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.load_file(path)
