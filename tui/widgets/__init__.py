"""The widgets. They read the `ExplorerState` and post messages, and know no screen or dialog."""
