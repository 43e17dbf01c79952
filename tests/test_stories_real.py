"""Other people's nightly digests and recorded answers, run through Citewell."""

from benchmarks.series import TOPICS, folded, from_labels, is_sentence, letters, pairs_of, recorded_night, replay


def test_a_reader_that_knows_the_labels_folds_the_repeats_and_nothing_else(world, samples):
    pairs = pairs_of(samples / "news")
    for series in TOPICS:
        world.wait(replay(world.simulator, samples / "news" / series, world.folder, from_labels(pairs)))
    claims = world.sql("SELECT run_id, text, novelty FROM claims")
    outcome = folded(claims, pairs)
    repeats = [pair for pair in pairs if pair.label == "repeat"]
    assert sum(outcome[pair] for pair in repeats) >= 0.8 * len(repeats)
    assert not any(outcome[pair] for pair in pairs if pair.label == "update")
    for run_id, text, _ in (claim for claim in claims if claim[2] == "repeat"):
        is_labelled = any(run_id.endswith(pair.later_date) and is_sentence(text, pair.later) for pair in repeats)
        assert is_labelled or any(earlier < run_id and letters(words) == letters(text) for earlier, words, _ in claims)


def test_readings_add_at_most_15_percent_to_a_night_of_12_recorded_answers(world, samples):
    answers, readings = world.wait(recorded_night(world.simulator, samples / "recordings" / "gemini", world.folder))
    assert 0 < readings <= 0.15 * answers
