import numpy as np

from midibert.emotion import CORNERS
from spaces_app.cards import emotion_point


def test_the_dot_lies_in_the_corner_of_the_first_emotion():
    for scores in np.random.default_rng(0).dirichlet(np.ones(4), 200):
        point = emotion_point([{"label": label, "score": score} for label, score in zip(CORNERS, scores, strict=True)])
        assert tuple(np.sign(point)) == list(CORNERS.values())[scores.argmax()]
