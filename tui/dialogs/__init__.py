"""Modal screens: text prompts, menus, the page viewer and the help."""
