"""Create an input table by name. Each module is imported only if a report reads its table."""

from unspool.core.reports.context import ReportContext
lazy from unspool.core.reports.inputs.installed_skills import InstalledSkill, list_installed_skills
lazy from unspool.core.reports.inputs.item_content import ItemContent, load_item_content
lazy from unspool.core.reports.inputs.term_hits import TermHitCount, count_term_hits
lazy from unspool.core.reports.inputs.uncommitted_files import create_uncommitted_view


def create_input_table(context: ReportContext, name: str) -> None:
    """Create the input table `name` on `context.connection`. Do nothing for any other name."""
    match name:
        case "installed_skills":
            context.create_table(name, InstalledSkill, list_installed_skills(context))
        case "item_content":
            context.create_table(name, ItemContent, load_item_content(context))
        case "term_hits":
            context.create_table(name, TermHitCount, count_term_hits(context))
        case "uncommitted_files":
            create_uncommitted_view(context, name, include_unknown=True)
        case "dirty_files":
            create_uncommitted_view(context, name, include_unknown=False)
