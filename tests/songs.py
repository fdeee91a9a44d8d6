"""Made-up songs, each different, in two moods."""

import numpy as np
import symusic

MOODS = {"bright": ([0, 2, 4, 5, 7, 9, 11], 150, 95), "dark": ([0, 2, 3, 5, 7, 8, 11], 56, 45)}


def make_song(seed, mood="bright", bars=16):
    """A wandering tune in the track "Tune", over broken chords in the track "Left hand"."""
    rng, (scale, bpm, loudness) = np.random.default_rng(seed), MOODS[mood]
    score, key = symusic.Score(480), int(rng.integers(-3, 4))
    score.tempos.append(symusic.Tempo(0, bpm + int(rng.integers(-8, 9))))
    tune, backing = symusic.Track("Tune"), symusic.Track("Left hand")

    def play(track, tick, length, degree):
        pitch = 48 + key + 12 * (degree // 7) + scale[degree % 7]
        track.notes.append(symusic.Note(int(tick), int(length), int(pitch), loudness + int(rng.integers(-12, 13))))

    degree, tick = 16, 0
    while tick < bars * 1920:
        degree, length = int(np.clip(degree + rng.integers(-3, 4), 12, 22)), rng.choice([240, 240, 480, 960])
        play(tune, tick, length, degree)
        tick += length
    for bar in range(bars):
        root = rng.choice([0, 0, 0, 3, -3])
        for beat, step in enumerate([0, 4, 2, 4]):
            play(backing, bar * 1920 + beat * 480, 480, root + step)
    score.tracks.extend([tune, backing])
    return score


def write_classes(folder, count=12):
    for number, mood in enumerate(MOODS):
        (folder / mood).mkdir(parents=True)
        for index in range(count):
            make_song(100 * number + index, mood).dump_midi(folder / mood / f"song {index}.mid")
    return folder
