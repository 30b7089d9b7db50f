"""The benchmarks reproduce the figures that the manual publishes."""

from benchmarks.corrections import DetectorScore, load_prompt_sets, score_prompts


def test_correction_detector_matches_published_accuracy(recordings_directory):
    tuning_set, test_set = load_prompt_sets(recordings_directory / "corrections.jsonl")
    assert score_prompts(tuning_set) == DetectorScore(
        prompt_count=268, true_positives=51, false_positives=1, false_negatives=7
    )
    test_score = score_prompts(test_set)
    assert test_score == DetectorScore(
        prompt_count=156, true_positives=16, false_positives=3, false_negatives=12
    )
    assert test_score.precision >= 0.75
    assert test_score.f1 >= 0.65
