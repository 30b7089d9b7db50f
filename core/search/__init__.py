"""Full-text search: the Tantivy index, the query language, and hits with their snippets."""
