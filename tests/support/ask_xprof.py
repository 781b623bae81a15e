"""ask_xprof.py FILE.xplane.pb TOOL...: prints the output of XProf's tools for the file, as JSON.

It runs in its own process because the converter can crash. It works on a copy of the file because
XProf writes a cache beside it.
"""

import json
import shutil
import sys
import tempfile

from xprof.convert import raw_to_tool_data


def rows(table):
    ids = [column["id"] for column in table.get("cols", [])]
    return [
        dict(zip(ids, (cell.get("v") for cell in row["c"]), strict=False))
        for row in table.get("rows", [])
    ]


def rows_with(tables, column):
    return next(rows(t) for t in tables if any(c["id"] == column for c in t.get("cols", [])))


def overview(tables):
    settings = next(table["p"] for table in tables if "is_training" in table.get("p", {}))
    return {
        "steps": rows_with(tables, "stepTimeMs"),
        "warnings": [row["message"] for row in rows_with(tables, "severity")],
        "shows_step_graph": settings["is_training"] == "true",
        "device": settings["device_type"],
    }


def timeline(trace):
    """Returns every span, with the names of its process and its row."""
    events = trace["traceEvents"]
    names = {
        (event["pid"], event.get("tid")): event["args"]["name"]
        for event in events
        if event.get("name") in ("process_name", "thread_name") and event["ph"] == "M"
    }
    return [
        {
            "args": {},
            **event,
            "process": names[event["pid"], None],
            "row": names[event["pid"], event["tid"]],
        }
        for event in events
        if event.get("ph") == "X"
    ]


def memory(profile):
    """Returns a digest of each allocator, in the menu's order. 64-bit numbers come as strings."""

    def digest(name):
        allocator = profile["memoryProfilePerAllocator"][name]
        summary = allocator["profileSummary"]
        return {
            "name": name,
            "peak": int(summary["peakStats"]["peakBytesInUse"]),
            "lifetime_peak": int(summary["peakBytesUsageLifetime"]),
            "points": [
                (
                    int(point["activityMetadata"].get("stepId", 0)),
                    int(point["aggregationStats"]["heapAllocatedBytes"]),
                )
                for point in allocator["sampledTimelineSnapshots"]
            ],
        }

    return [digest(name) for name in profile.get("memoryIds", [])]


TOOLS = {
    "overview": ("overview_page", overview),
    "input": ("input_pipeline_analyzer", lambda tables: rows_with(tables, "stepTimeMs")),
    "kernels": ("kernel_stats", rows),
    "ops": ("framework_op_stats", lambda tables: rows(tables[0])),
    "memory": ("memory_profile", memory),
    "timeline": ("trace_viewer@", timeline),
    # "timeline" has flow arrows but omits the events' arguments. This tool has the arguments.
    "details": ("trace_viewer", timeline),
}


def main():
    answers = {}
    with tempfile.TemporaryDirectory() as scratch:
        path = shutil.copyfile(sys.argv[1], f"{scratch}/host.xplane.pb")
        for name in sys.argv[2:]:
            tool, digest = TOOLS[name]
            data, _ = raw_to_tool_data.xspace_to_tool_data([path], tool, {})
            if data is None:
                sys.exit(f"XProf's {tool} refused the file")
            answers[name] = digest(json.loads(data))
    json.dump(answers, sys.stdout)


if __name__ == "__main__":
    main()
