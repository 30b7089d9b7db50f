"""Fingerprints, and the grouping of near-duplicate texts."""

from unspool.core.facts.correction_groups import compute_fingerprint, group_similar_texts


def test_fingerprint_ignores_case_spacing_and_punctuation():
    fingerprint = compute_fingerprint("dont mock the database")
    assert compute_fingerprint("Don’t  mock the database!") == fingerprint
    assert compute_fingerprint("don't mock the database") == fingerprint
    assert compute_fingerprint("mock the database") != fingerprint
    assert compute_fingerprint("👎") != compute_fingerprint("🛑")


def test_fingerprint_is_stable_across_versions():
    # Retired groups are stored by fingerprint.
    assert compute_fingerprint("Stop.") == "6c45cb72a36e63d5"


def test_grouping_joins_paraphrases():
    texts = [
        "No, don't mock the database",
        "No, use pnpm in this repo, not npm",
        "don't mock the DB here!",
        "don't mock the clock",
        "No, don't mock the database. Use the real test db.",
        "Stop mocking the database",
        "No, use pnpm in this repo, not npm. And do we even need a library for this?",
        "No, don't mock the database. The primary key is the whole point",
        "No, don't mock the database. Use storetest.New",
        "no",
        "No!",
        "ok",
    ]
    assert group_similar_texts(texts) == [[0, 2, 4, 5, 7, 8], [1, 6], [3], [9, 10], [11]]
    assert group_similar_texts([]) == []


def test_grouping_is_not_transitive():
    words = ["red", "green", "blue", "cyan", "pink", "grey", "teal", "gold"]
    texts = [" ".join(words[start : start + 4]) for start in range(5)]
    assert group_similar_texts(texts) == [[0, 1], [2, 3], [4]]


def test_grouping_finds_paraphrase_among_many_texts():
    others = [f"don't mock service{n} with stub{n}" for n in range(3000)]
    groups = group_similar_texts(["don't mock the database", *others, "never mock the db layer"])
    assert (groups[0], len(groups)) == ([0, 3001], 3001)


def test_grouping_compares_first_sentence():
    texts = [
        "No, don't mock the database. Use the fixture in conftest.",
        "Don't mock the clock. Use the fixture in conftest.",
        "don't mock the DB! The unique index is the whole point of this test",
    ]
    assert group_similar_texts(texts) == [[0, 2], [1]]
