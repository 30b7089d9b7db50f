"""What the keys do to the thread, turn or item under the cursor, in any pane.

Most actions are coroutines that take the app, the `ExplorerState` and a `CursorContext`.
`ExplorerScreen` runs them as background tasks, so they can await dialogs and raise `UnspoolError`.
"""
