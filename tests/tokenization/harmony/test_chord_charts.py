import pytest

from modeling_midibert.analysis.analysis_labels import CHORDS, KEYS, QUALITIES
from tokenization.harmony.chord_charts import parse_chart, parse_key
from tokenization.harmony.chord_symbols import chord_symbol

POP = [["C:maj"], ["A:min"], ["F:maj"], ["G:7"]]


@pytest.mark.parametrize(
    "text",
    [
        "C Am F G7",
        "  c am f g7\r\n",
        "C, Am, F, G7.",
        "C-Am-F-G7",
        "c-am-f-g7",
        "C - Am \N{EN DASH} F — G7",
        "C -> Am → F > G7",
        "C / Am / F / G7",
        "| C | Am | F | G7 |",
        "|: C | Am |\n| F | G7 :|",
        "[C] [Am] [F] [G7]",
        "“C\xa0Am\tF G7”",
        "C major, A minor, F major, G 7",
        "CM A- Fmaj Gdom7",
        "Cmaj Amin F G9",
        "C:maj A:min F:maj G:7",
        "I vi IV V7",
        "I-vi-IV-V7",
        ["C", "Am", "F", "G7"],
    ],
    ids=ascii,
)
def test_one_progression_however_it_is_typed(text):
    assert parse_chart(text, "C major") == POP


@pytest.mark.parametrize(
    ("label", "symbols"),
    {
        "Bb:maj": "Bb,bb,B♭,B flat,B-flat major,Bb6,Bb6/9,Bbadd9,Bb(add9),Bb5",
        "B:min": "Bm,bm,Hm,B-,Bmi,BMIN,Bm6,Bmadd9,BmM7,Bm(maj7)",
        "F#:min7": "F#m7,F♯-7,f sharp minor 7,F#m9,F#min11",
        "C:maj7": "Cmaj7,CM7,CΔ,CΔ7,C△9,CMaj7,Cma7,C7M,Cmaj7#11",
        "C:7": "C7,C13,C7b9,C7(#9),C7alt,C7-9,C7b5",
        "B:hdim7": "Bm7b5,Bm7(b5),Bø,Bø7,B-7b5,Bm7-5",
        "D:dim": "Ddim,D°,Do,ddim,Dmb5",
        "D:dim7": "Ddim7,D°7,Do7",
        "A:aug": "Aaug,A+,A+7,A7#5,aaug",
        "E:sus4": "Esus,Esus4,E7sus4,E sus4,E4",
        "E:sus2": "Esus2,E2",
        "D:min7/b3": "Dm7/F,dm7/f,D:min7/b3",
        "C:maj/b7": "C/Bb,c/bb,C/A#",
        "C:maj/7": "C/B,c/b",
        "N": "N.C.,NC,N",
    }.items(),
)
def test_chord_symbols(label, symbols):
    assert {symbol: parse_chart(symbol) for symbol in symbols.split(",")} == {
        symbol: [[label]] for symbol in symbols.split(",")
    }


def test_every_chord_and_key_that_analysis_prints_is_read_back():
    for chord in CHORDS:
        for label in (chord, *(f"{chord}/{degree}" for degree in QUALITIES[chord.split(":")[1]])):
            assert parse_chart(label) == [[label]]
        assert parse_chart(chord_symbol(chord)) == [[chord]]
    assert [parse_key(key) for key in KEYS] == [*KEYS]


def test_bar_lines_and_repeats():
    both = ["A:min", "F:maj"]
    assert parse_chart("C / / G | Am F | % | / C7(b9, #11)") == [
        ["C:maj"] * 3 + ["G:maj"],
        both,
        both,
        ["F:maj", "C:7"],
    ]
    assert parse_chart("C % Am") == [["C:maj"], ["C:maj"], ["A:min"]]
    assert parse_chart(["Am F"]) == [both]


def test_numerals_and_power_chords_follow_the_key():
    assert parse_chart(["i VI bVII V7 vii°7 iiø"], "A minor") == parse_chart(["Am F G E7 G#dim7 Bm7b5"])
    assert parse_chart(["I bVII #iv° ii7"], "Eb major") == parse_chart(["Eb Db Adim Fm7"])
    assert parse_chart(["E5 G5 A5 C5"], "E minor") == parse_chart(["Em G Am C"])


@pytest.mark.parametrize(
    ("key", "texts"),
    {
        "F# minor": "F# minor,f#m,F♯ min,F sharp minor,F-sharp Minor,F#:min,F#-,F# m, in F# MINOR ",
        "Bb major": "Bb,bb,B♭ major,b flat,BbM,Bb maj,key of Bb",
        "B minor": "Bm,b minor,Hm",
    }.items(),
)
def test_keys(key, texts):
    assert {parse_key(text) for text in texts.split(",")} == {key}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("C Xm F", "'Xm' is not a chord"),
        ("CAmFG", "'CAmFG' is not a chord"),
        ("% C", "'%' is not a chord"),
        (" | ", "at least one chord"),
        ("I IV V", "needs a key"),
        ("C / / / G / / /", "need bar lines"),
        ("C " * 10_001, "20,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals_name_their_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_chart(text)


@pytest.mark.parametrize("text", ["D dorian", "", "C7", "minor"])
def test_only_major_and_minor_keys(text):
    with pytest.raises(ValueError, match="not a major or minor key"):
        parse_key(text)
