"""Project memory: the digest, context, issues and loops."""
