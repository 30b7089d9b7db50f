"""The write path: discover logs, archive them, parse them and commit the cache.

`plan` compares the sources with the manifest, `pool` runs one `ingest` job for each changed log,
and `runner` passes the results to `cache_writer`.
"""
