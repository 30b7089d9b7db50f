"""Tests of the discovery of a project's logs."""

from unspool.core.readers.discovery import SourceScan
from unspool.core.readers.project.discovery import discover_project_logs


def test_loop_file_with_uppercase_name_does_not_fail_discovery(tmp_path):
    run_directory = tmp_path / ".loops/.history/run-1"
    run_directory.mkdir(parents=True)
    (run_directory / "STATE.JSON").write_text("{}")
    scan = SourceScan(root=str(tmp_path), source_id="source", log_names={}, listings={})
    assert [log.path for log in discover_project_logs(scan)] == [".loops/.history/run-1"]
