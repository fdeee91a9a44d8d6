"""Chords and keys as people type them, turned into Harte's syntax and key names."""

import re
from collections.abc import Sequence

from .chord_symbols import PLAIN_NAMES, QUALITIES, key_signature, note_name, note_position, respell

MAX_CHART_LENGTH = 20_000  # characters
_SIGNS = str.maketrans(
    {"♯": "#", "＃": "#", "♭": "b", "♮": "", "\ufe0f": "", "\ufeff": "", "\u200b": "", "º": "°", "˚": "°", "Ø": "ø"}  # noqa: RUF001
    | dict.fromkeys("Δ∆△^", "maj7")
    | dict.fromkeys("–—−", "-")  # noqa: RUF001
    | dict.fromkeys("[]\"'“”‘’→", " ")  # noqa: RUF001
)
_NOTE = r"[A-Ha-h](?:##?|bb?)?"
_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi", "vii")
_NUMERAL = r"[#b]?(?:VII|VI|V|IV|III|II|I|vii|vi|v|iv|iii|ii|i)"
_CHORD = re.compile(
    rf"(?:(?P<numeral>{_NUMERAL})|(?P<root>{_NOTE})):?(?P<suffix>[^/]*)"
    rf"(?:/(?:(?P<degree>(?:#|bb?)?[1-7])|(?P<bass>{_NOTE})))?"
)
_KEY = re.compile(rf"(?:(?i:key of|in) )?({_NOTE}):?(?:(m|-|(?i:minor|min\.?|mi))|M|(?i:major|maj\.?|ma))?")
# The parts of what follows a root, by meaning. Only M and m differ by case.
_SUFFIX_PART = re.compile(
    r"(?P<hdim>ø|hdim)|(?P<major>major|maj|ma(?!dd)|(?-i:M)(?!i))|(?P<minor>minor|min|mi|m|^-)"
    r"|(?P<other>add[#b]?\d+|(?:no|omit)\d|alt|dom|[-+#b](?:9|11|13)|b6)|(?P<flat_five>[-b]5)|(?P<aug>aug|[#+]5|\+)"
    r"|(?P<dim>dim|°|o)|(?P<sus2>sus2|2)|(?P<sus4>sus4?|4)|(?P<fifth>5)|(?P<sixth>69?)|(?P<seventh>7|9|11|13)",
    re.IGNORECASE,
)
_HYPHEN_BETWEEN = re.compile(rf"-?>|(?<!\S)-+(?!\S)|-(?!add|b\d)(?={_NUMERAL}|{_NOTE})")
_DEGREES = ("1", "b2", "2", "b3", "3", "4", "b5", "5", "b6", "6", "b7", "7")  # by semitones above the root
_MAJOR_SCALE, _MINOR_SCALE = (0, 2, 4, -1, 1, 3, 5), (0, 2, -3, -1, 1, -4, -2)  # in fifths above the tonic
_NO_CHORD, _REPEATS = ("n", "nc", "n.c", "n.c.", "n/c", "x"), ("%", "/", ".")


def parse_key(text: str) -> str:
    """Return a name such as `F# minor` for `f#m`, `F sharp minor` or `F♯ min`. A note alone is a major key."""
    if not (match := _KEY.fullmatch(_tidy(text[:100]).strip())):
        raise ValueError(f"{text[:40]!r} is not a major or minor key such as C, Bb major or F# minor")
    return f"{note_name(respell(_note(match[1]), PLAIN_NAMES))} {'minor' if match[2] else 'major'}"


def parse_chart(chart: str | Sequence[str], key: str | None = None) -> list[list[str]]:
    """Return the Harte labels of each bar. A bar's labels share it evenly.

    Each chord is a bar, unless `|` parts the bars or they come as a list. `%` and `/` repeat the chord before them.
    Roman numerals need the `key`. A chord outside `QUALITIES` becomes the nearest one, such as C7 for C13.
    """
    text = chart if isinstance(chart, str) else "|".join(map(str, chart)) + "|"
    if len(text) > MAX_CHART_LENGTH:
        raise ValueError(f"the chords are longer than {MAX_CHART_LENGTH:,} characters, which is the limit")
    text = re.sub(r"\([^()]*\)", lambda match: re.sub(r"[(), ]", "", match[0]), text)
    text = re.sub(r"[,;]", " ", _HYPHEN_BETWEEN.sub(" ", _tidy(text))).replace("6/9", "69")
    if "|" in text:
        bars = [words for bar in re.split(r":?\|:?|\n", text) if (words := bar.split())]
    elif re.search(r"/\s*(/|$)", text):
        raise ValueError("slashes that count beats need bar lines, as in C / / G | Am / F /")
    else:
        bars = [[word] for word in text.split() if word != "/"]
    if not bars:
        raise ValueError('name at least one chord, as in "C Am F G7"')
    labels: list[list[str]] = []
    for words in bars:
        if words == ["%"] and labels:
            labels.append(labels[-1])
            continue
        bar: list[str] = []
        for word in words:
            before = bar or (labels[-1] if labels else [])
            bar.append(before[-1] if word in _REPEATS and before else _label(word, key))
        labels.append(bar)
    return labels


def _tidy(text: str) -> str:
    """Replace musical signs and words, and join a chord's words: `B flat minor` becomes `Bbminor`."""
    text = re.sub(r"[^\S\n]+", " ", text.translate(_SIGNS))
    text = re.sub(r"(?i)[ -]?(?:(sharp)|flat)", lambda match: "#" if match[1] else "b", text)
    return re.sub(r"(?i)(?<=[\w#])(?:[ -](?=major|minor)| (?=m|dim|aug|sus|add|\d|#(?![iv])))", "", text)


def _note(name: str) -> int:
    return note_position(name[0].upper().replace("H", "B") + name[1:])


def _label(word: str, key: str | None) -> str:
    if word.lower() in _NO_CHORD:
        return "N"
    match = _CHORD.fullmatch(word) or _CHORD.fullmatch(word.removesuffix("."))
    found = [*_SUFFIX_PART.finditer(suffix := match["suffix"].removesuffix("."))] if match else []
    if not match or "".join(part[0] for part in found) != suffix:
        raise ValueError(f"{word[:40]!r} is not a chord such as C, F#m, Bb7, Gsus4 or Dm7/F")
    parts = {str(part.lastgroup) for part in found}
    if numeral := match["numeral"]:
        if key is None:
            raise ValueError(f"a Roman numeral such as {word} needs a key")
        parts |= {"minor"} if numeral.islower() else set()
        root = _numeral_root(numeral, key, "dim" in parts)
    else:
        root = _note(match["root"])
    quality = _quality(parts, root, key)
    semitones = 7 * (_note(match["bass"]) - root) % 12 if match["bass"] else 0
    degree = match["degree"] or _DEGREES[semitones]
    return f"{note_name(respell(root, PLAIN_NAMES))}:{quality}" + f"/{degree}" * (degree != "1")


def _numeral_root(numeral: str, key: str, diminished: bool) -> int:
    """In minor, a plain numeral counts in the natural scale. A flat one, and the diminished vii, count in major."""
    tonic, mode = key.split()
    degree = _NUMERALS.index(numeral.lstrip("#b").lower())
    as_major = mode == "major" or numeral[0] == "b" or (diminished and degree == 6 and numeral[0] != "#")
    alteration = 7 * ((numeral[0] == "#") - (numeral[0] == "b"))
    return _note(tonic) + (_MAJOR_SCALE if as_major else _MINOR_SCALE)[degree] + alteration


def _quality(parts: set[str], root: int, key: str | None) -> str:
    seventh = "seventh" in parts
    if "hdim" in parts or ({"minor", "flat_five"} <= parts and seventh):
        return "hdim7"
    if "dim" in parts or {"minor", "flat_five"} <= parts:
        return "dim7" if seventh else "dim"
    if other := next((quality for quality in ("sus2", "sus4", "aug") if quality in parts), None):
        return other
    if "minor" in parts:
        return "min7" if seventh and "major" not in parts else "min"
    if parts == {"fifth"} and key:  # A power chord has no third, so it takes the key's.
        minor_third = root + QUALITIES["min"].tones[1]
        return "min" if (minor_third - key_signature(key)[0] + 1) % 12 < 7 else "maj"
    return "maj" if not seventh else "maj7" if "major" in parts else "7"
