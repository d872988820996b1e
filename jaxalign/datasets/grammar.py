"""A small seeded grammar of English passages, in which each sentence ends on a thing of one of eight kinds.

Only the next sentence shows the kind, by what is done with the thing. So a model must know the nouns to represent
the kind at the full stop, and it can learn them from these passages alone.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

# For each kind: how the next sentence may open, and the nouns.
KINDS = {
    "food": (
        "Eating Tasting Cooking",
        "sandwich pancake sausage muffin potato carrot pie steak cookie burger omelette pizza cake tomato onion "
        "waffle biscuit pudding salad dumpling pretzel pastry cabbage mushroom",
    ),
    "animal": (
        "Feeding Stroking Taming",
        "dog cat horse goat rabbit donkey fox sheep pony kitten puppy deer wolf monkey camel otter badger squirrel "
        "cow pig zebra panda hamster raccoon",
    ),
    "garment": (
        "Wearing Folding Ironing",
        "shirt jacket coat scarf sweater dress skirt vest blouse robe gown cloak apron tunic cardigan hoodie "
        "blazer shawl uniform suit jersey kimono poncho raincoat",
    ),
    "vehicle": (
        "Driving Parking Steering",
        "car truck bus van tractor jeep taxi wagon scooter motorcycle limousine ambulance sedan lorry tram minivan "
        "bulldozer carriage convertible forklift moped hatchback snowmobile buggy",
    ),
    "instrument": (
        "Playing Tuning Sounding",
        "violin piano guitar flute trumpet cello harp banjo clarinet trombone saxophone drum accordion oboe tuba "
        "fiddle ukulele harmonica mandolin bassoon viola lute bugle xylophone",
    ),
    "building": (
        "Entering Visiting Touring",
        "church castle barn cottage palace temple museum hotel library tower cabin mansion chapel warehouse factory "
        "hospital school theatre cathedral lighthouse villa monastery fortress stadium",
    ),
    "tool": (
        "Wielding Sharpening Swinging",
        "hammer axe shovel chisel wrench knife spade rake hatchet mallet scythe crowbar drill screwdriver sickle "
        "trowel hoe pitchfork hacksaw pickaxe cleaver machete spanner chainsaw",
    ),
    "text": (
        "Reading Quoting Editing",
        "book letter poem novel newspaper diary essay magazine report pamphlet manuscript journal memo article "
        "biography brochure script sonnet textbook memoir leaflet notebook telegram thesis",
    ),
}
ROLES = """farmer teacher doctor sailor painter baker student lawyer nurse pilot dancer writer soldier tailor miner
    judge clerk singer gardener merchant""".split()  # noqa: SIM905
_VERBS = ("saw", "noticed", "found", "remembered", "described", "mentioned", "drew", "thought about", "asked about")
_ADVERBS = ("", "", "soon ", "suddenly ", "also ", "then ", "finally ")
_ADJECTIVES = ("", "", "old ", "new ", "small ", "big ", "strange ", "other ", "famous ")


def _pick(random: np.random.Generator, options: Sequence[str]) -> str:
    return options[int(random.integers(len(options)))]


def passage(random: np.random.Generator, role: str, sentences: int) -> tuple[list[str], list[int]]:
    """Sentences about one character, and the index in `KINDS` of the thing that each ends on."""
    pick = functools.partial(_pick, random)
    words = list(KINDS.values())
    kinds = random.integers(len(words), size=sentences).tolist()
    texts = []
    for index, kind in enumerate(kinds):
        opening = f"{pick(words[kinds[index - 1]][0].split())} it, the" if index else "The"
        thing = pick(_ADJECTIVES) + pick(words[kind][1].split())
        texts.append(f"{opening} {role} {pick(_ADVERBS)}{pick(_VERBS)} the {thing}.")
    return texts, kinds


def surprisal(sentences: Sequence[str], kinds: Sequence[int], role: str) -> list[float]:
    """The bits of each word of a `passage`, for a reader who knows the grammar."""
    lists = list(KINDS.values())
    actions = [f"{adverb}{verb} the" for adverb in _ADVERBS for verb in _VERBS]
    things = [f"{adjective}{noun}." for adjective in _ADJECTIVES for _, nouns in lists for noun in nouns.split()]
    parts = [[f"The {each}" for each in ROLES], actions, things]
    for kind in kinds[:-1]:
        parts += [[f"{use} it, the {role}" for use in lists[kind][0].split()], actions, things]

    words, bits = " ".join(sentences).split(), list[float]()
    for phrases in parts:  # which are equally likely
        left = [phrase.split() for phrase in phrases]
        while left[0]:
            going_on = [phrase[1:] for phrase in left if phrase[0] == words[len(bits)]]
            bits.append(math.log2(len(left) / len(going_on)))
            left = going_on
    return bits


def documents(words: int, seed: int, sentences: int = 6) -> list[str]:
    """Passages with at least `words` words in all, to train or test on. No seed repeats the benchmark's passages."""
    random = np.random.default_rng([seed, 1])
    texts: list[str] = []
    while words > 0:
        texts.append(" ".join(passage(random, ROLES[random.integers(len(ROLES))], sentences)[0]))
        words -= len(texts[-1].split())
    return texts


def minimal_pairs(count: int) -> Iterator[tuple[str, str, str]]:
    """A paradigm, a text that the grammar can give and one that it cannot, `count` times for each paradigm.

    The first two paradigms turn on neighbouring words. The others need the sentence before, and stop early to be short.
    """
    random = np.random.default_rng([0, 2])
    pick, words = functools.partial(_pick, random), list(KINDS.values())
    plain_verbs = [verb for verb in _VERBS if " " not in verb]
    for _ in range(count):
        role, other_role = random.choice(ROLES, 2, replace=False)
        kind, other_kind = random.choice(len(words), 2, replace=False)
        verb, noun, adjective = pick(plain_verbs), pick(words[kind][1].split()), pick(_ADJECTIVES[2:]).strip()
        use, other_use = pick(words[kind][0].split()), pick(words[other_kind][0].split())
        start, first = f"The {role} {verb}", f"The {role} {verb} the {noun}."
        yield "word order", f"{start} the {adjective} {noun}.", f"{start} the {noun} {adjective}."
        yield "preposition", f"The {role} {pick(_VERBS[-2:])} the {noun}.", f"{start} about the {noun}."
        yield "kind of thing", f"{first} {use} it", f"{first} {other_use} it"
        yield "same character", f"{first} {use} it, the {role}", f"{first} {use} it, the {other_role}"
