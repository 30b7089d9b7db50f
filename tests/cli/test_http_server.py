"""The HTTP server, on the loopback interface."""

from tests.support.servers import start_http_server


def test_list_routes_page_filter_and_search(project_sessions, shop):
    current, other = project_sessions.current, project_sessions.other
    with start_http_server() as http:
        page = http.get("/api/sessions?limit=1").json()
        assert [session["id"] for session in page["sessions"]] == [other.id]
        assert page["total"] == 2
        (row,) = http.get("/api/sessions", params={"project_path": str(shop)}).json()["sessions"]
        assert row["id"] == current.id
        assert (row["prompts"], row["tool_calls"], row["commits"]) == (2, 4, 1)
        assert http.get("/api/search?q=exporter").json()["hits"][0]["thread_id"] == other.id


def test_session_routes_return_content_and_summary(project_sessions, shop):
    thread_id = project_sessions.current.id
    with start_http_server() as http:
        detail = http.get(f"/api/sessions/{thread_id}").json()
        assert [message["role"] for message in detail["messages"]] == ["user", "assistant", "user"]
        call = detail["tool_calls"][0]
        assert (call["input"], call["exit_code"]) == ("pytest", 1)
        assert [change["path"] for change in detail["file_changes"]] == [str(shop / "load.py")]
        summary = http.get(f"/api/sessions/{thread_id}/summary?max_tokens=100").json()["summary"]
        assert thread_id in summary
        assert len(summary) <= 400


def test_invalid_requests_get_status_and_json_error(project_sessions):
    expected_statuses = {
        "/api/sessions/zzz": 404,
        "/api/other": 404,
        "/api/search": 400,
        "/api/sessions?limit=many": 400,
        "/api/sessions?limit=1001": 400,
        "/api/sessions?offset=-1": 400,
        "/api/sessions?limt=1": 400,
        "/api/sessions/latest/summary?max_tokens=1": 400,
    }
    with start_http_server() as http:
        for path, status in expected_statuses.items():
            response = http.get(path)
            assert response.status_code == status, path
            assert "error" in response.json()
        assert "'limit'" in http.get("/api/sessions?limit=many").json()["error"]
        assert http.post("/api/sessions").status_code == 405


def test_server_rejects_foreign_host_and_invalid_token(project_sessions, monkeypatch):
    monkeypatch.setenv("UNSPOOL_TOKEN", "open sesame")
    with start_http_server() as http:
        assert http.base_url.host == "127.0.0.1"
        assert http.get("/api/sessions", headers={"Host": "localhost:1"}).status_code == 200
        for headers, status in (
            ({"Host": "rebound.example"}, 400),
            ({"Host": "127.0.0.1.rebound.example"}, 400),
            ({"Authorization": "Bearer open"}, 401),
            ({"Authorization": "Basic open sesame"}, 401),
        ):
            response = http.get("/api/sessions", headers=headers)
            assert response.status_code == status
            assert "importer" not in response.text
        del http.headers["Authorization"]
        assert http.get("/api/sessions").status_code == 401
