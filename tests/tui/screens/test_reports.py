"""The Reports tab."""

import csv

import pytest

from tests.support.explorer import run_explorer, wait_until_idle
from unspool.core.reports.definition import ReportFilters
from unspool.tui.navigation import Tab


async def open_report(ui, name):
    await ui.press(">", ">")
    ui.app.screen.select_report(name)
    await wait_until_idle(ui.pilot)


@pytest.mark.parametrize("size", [(130, 40), (80, 24)])
async def test_every_report_renders(demo, size):
    async with run_explorer(demo, size) as ui:
        await ui.press(">", ">")
        for definition in demo.reports.list_definitions():
            assert ui.app.screen.result.definition.name == definition.name
            assert definition.title in ui.get_text()
            await ui.press("j")


async def test_filtered_report_row_opens_its_sessions(demo):
    async with run_explorer(demo) as ui:
        await open_report(ui, "project-totals")
        assert len(ui.app.screen.result.table.rows) == 3
        await ui.press("p", "down", "enter")
        [row] = ui.app.screen.result.table.rows
        await ui.press("enter", "enter")
        listed_projects = {
            row.session.primary_thread.project for row in ui.session_list.rows if row.selectable
        }
        assert ui.app.screen is ui.tab
        assert listed_projects == {demo.stores.get_catalog().projects[0]} == {row[0]}


async def test_invalid_dates_stay_in_dialog_for_editing(demo):
    async with run_explorer(demo) as ui:
        await ui.press(">", ">", "w", *"soon", "enter")
        assert "'soon'" in ui.get_text()
        await ui.press("ctrl+u", *"2020-01-01", "enter")
        assert "2020-01-01" in ui.app.screen.result.scope


async def test_palette_opens_report(demo):
    async with run_explorer(demo) as ui:
        await ui.press("ctrl+p", *"cost by model")
        await ui.wait_until(lambda: "Report: " in ui.get_text())
        await ui.press("enter")
        await ui.wait_until(lambda: ui.app.current_mode == Tab.REPORTS and ui.app.screen.result)
        assert ui.app.screen.result.definition.name == "cost-by-model"


@pytest.mark.parametrize("dates", ["today", "this week", "this month"])
async def test_palette_opens_cost_of_period(demo, dates):
    async with run_explorer(demo) as ui:
        await ui.press("ctrl+p")
        await ui.type_text(f"cost {dates}")
        await ui.press("enter")
        result = ui.app.screen.result
        assert (
            result.table == demo.reports.run_report("cost-by-day", ReportFilters(since=dates)).table
        )
        assert result.table.rows


async def test_table_is_saved_without_overwriting_files(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with run_explorer(demo) as ui:
        await open_report(ui, "project-totals")
        save_as_csv = ["Y", "down", "down", "down", "enter", "enter"]
        await ui.press(*save_as_csv)
        saved = tmp_path / "project-totals.csv"
        rows = csv.DictReader(saved.read_text().splitlines())
        assert {row["project"] for row in rows} == set(demo.stores.get_catalog().projects)
        saved.write_text("mine")
        await ui.press(*save_as_csv)
        assert saved.read_text() == "mine"
        assert "cannot save" in ui.get_text()
        await ui.press("ctrl+u", *"other.csv", "enter")
        assert (tmp_path / "other.csv").read_text().startswith("project,")
