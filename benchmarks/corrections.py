"""Measure the accuracy of the correction detector on a file of labelled prompts.

Each line of the file is a JSON object with `text`, `after` and `correction`. A hash of the text
assigns a prompt to the tuning set or the held-out set. Held-out texts are never printed.
"""

import argparse
import hashlib
import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from unspool.core.extractors.corrections import detect_correction_signal
from unspool.core.model.thread import PrecedingEvent

_TUNING_PERCENT = 60


class LabelledPrompt(NamedTuple):
    """A prompt, the event that preceded it, and its label."""

    text: str
    preceding_event: PrecedingEvent
    is_correction: bool

    @property
    def signal(self) -> str | None:
        """The detector's result: the name of the signal, or None if it detects no correction."""
        return detect_correction_signal(self.text, self.preceding_event)


class DetectorScore(NamedTuple):
    """The confusion counts of the detector on `prompt_count` prompts."""

    prompt_count: int
    true_positives: int
    false_positives: int
    false_negatives: int

    @property
    def precision(self) -> float:
        return self.true_positives / max(1, self.true_positives + self.false_positives)

    @property
    def recall(self) -> float:
        return self.true_positives / max(1, self.true_positives + self.false_negatives)

    @property
    def f1(self) -> float:
        error_count = self.false_positives + self.false_negatives
        return 2 * self.true_positives / max(1, 2 * self.true_positives + error_count)

    def __str__(self) -> str:
        return (
            f"precision {self.precision:.2f}  recall {self.recall:.2f}  F1 {self.f1:.2f}  "
            f"({self.prompt_count} prompts: {self.true_positives} true positives, "
            f"{self.false_negatives} false negatives, {self.false_positives} false positives)"
        )


def load_prompt_sets(path: Path) -> tuple[list[LabelledPrompt], list[LabelledPrompt]]:
    """Read the file at `path`, and return its tuning set and its held-out set."""
    tuning_set: list[LabelledPrompt] = []
    test_set: list[LabelledPrompt] = []
    for line in path.read_bytes().splitlines():
        row = json.loads(line)
        prompt = LabelledPrompt(row["text"], PrecedingEvent(row["after"]), row["correction"])
        bucket = int.from_bytes(hashlib.sha256(prompt.text.encode()).digest()[:4]) % 100
        if bucket < _TUNING_PERCENT:
            tuning_set.append(prompt)
        else:
            test_set.append(prompt)
    return tuning_set, test_set


def score_prompts(prompts: list[LabelledPrompt]) -> DetectorScore:
    """Run the detector on `prompts`, and compare its results with their labels."""
    counts = Counter((prompt.signal is not None, prompt.is_correction) for prompt in prompts)
    return DetectorScore(
        prompt_count=len(prompts),
        true_positives=counts[True, True],
        false_positives=counts[True, False],
        false_negatives=counts[False, True],
    )


def main() -> None:
    """Print the score of each set, or with --tune the tuning set's errors and score."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument(
        "--tune", action="store_true", help="list the tuning set's errors, and score only that set"
    )
    arguments = parser.parse_args()
    tuning_set, test_set = load_prompt_sets(arguments.path)
    if arguments.tune:
        for prompt in tuning_set:
            if (prompt.signal is not None) != prompt.is_correction:
                signal = prompt.signal or "MISSED"
                print(f"{signal} (after {prompt.preceding_event}): {prompt.text!r}")
    print(f"tuning    {score_prompts(tuning_set)}")
    if not arguments.tune:
        print(f"held out  {score_prompts(test_set)}")


if __name__ == "__main__":
    main()
